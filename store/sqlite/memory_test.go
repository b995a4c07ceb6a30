package sqlite

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/resume"
	st "github.com/retrywise-go/retrywise/store/internal/storetest"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

var savedReplies = flag.Int("replies", 20, "how many replies of 200 KB to save")

func heap() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // pools are emptied in two steps
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc) //nolint:gosec // it is far below the limit
}

func TestSavedRepliesAreNotKeptInMemory(t *testing.T) {
	const size = 200_000
	text := strings.Repeat("x", size)
	p := llmtest.New(llmtest.Config{NoLog: true, Answer: func(llmtest.Request) llmtest.Answer {
		return llmtest.Answer{Text: text, Usage: llmtest.Usage{Input: 1, Output: 1}}
	}})
	model := st.Model{Transport: transport.New(transport.Config{Base: p}), BaseURL: "http://llm.test/v1", Name: "model", MaxTokens: size}
	s := openAt(t, newPath(t))
	for _, run := range []string{"the first run", "a rerun"} {
		before := heap()
		_, err := task.Run(t.Context(), task.Spec{ID: "job", Store: s}, func(ctx context.Context) error {
			for range *savedReplies {
				reply, err := model.Ask(ctx, "hello", false)
				st.Is(t, true)(len(reply) > size, err)
			}
			held := heap() - before
			if t.Logf("%s holds %d KB", run, held/1000); held > *savedReplies*size/4 {
				t.Error("that is over a quarter of what it has saved")
			}
			return nil
		})
		st.Is(t, *savedReplies)(p.Requests(), err)
	}
}

// A counted store notes how much each read of outputs has given.
type counted struct {
	*Store
	reads []int
}

func (c *counted) Is(s resume.Store) bool { return s == resume.Store(c) }

func (c *counted) Outputs(ctx context.Context, id string, keys []string) (map[string][]byte, error) {
	outputs, err := c.Store.Outputs(ctx, id, keys)
	size := 0
	for _, output := range outputs {
		size += len(output)
	}
	c.reads = append(c.reads, size)
	return outputs, err
}

func TestOutputsAreReadInBoundedPages(t *testing.T) {
	const steps, size = 120, 50_000
	s := &counted{Store: openAt(t, newPath(t))}
	run := func(order func(int) int) (replays, read int) {
		s.reads = nil
		r, err := task.Run(t.Context(), task.Spec{ID: "job", Store: s}, func(ctx context.Context) error {
			for i := range steps {
				result := strings.Repeat(fmt.Sprintf("%4d\n", order(i)), size/6)
				got, err := task.Do(ctx, task.Step{Name: "read", Input: order(i), Effect: task.ReadOnly}, func(context.Context) (string, error) { return result, nil })
				st.Is(t, true)(got == result, err)
			}
			return nil
		})
		st.OK(t, err)
		for _, n := range s.reads {
			st.Is(t, true)(n <= 256<<10, nil)
			read += n
		}
		return r.Replays, read
	}
	inOrder, scattered := func(i int) int { return i }, func(i int) int { return i * 7 % steps }
	run(inOrder)
	if replays, read := run(inOrder); replays != steps || len(s.reads) != steps/5 || read > steps*size {
		t.Errorf("in order: %d replays, in %d reads of %d bytes", replays, len(s.reads), read)
	}
	// Pages are dropped before all of them is taken, and none is read twice.
	if replays, read := run(scattered); replays != steps || read <= steps*size || read > 2*steps*size {
		t.Errorf("scattered: %d replays, in %d reads of %d bytes", replays, len(s.reads), read)
	}
}

// A mirrored store changes what it saves, as one that encrypts does, and knows nothing of paging.
type mirrored struct{ *Store }

func (m mirrored) Put(ctx context.Context, id, owner string, r resume.Record) error {
	r.Output = slices.Clone(r.Output)
	slices.Reverse(r.Output)
	return m.Store.Put(ctx, id, owner, r)
}

func (m mirrored) Load(ctx context.Context, id string) ([]resume.Record, error) {
	records, err := m.Store.Load(ctx, id)
	for _, r := range records {
		slices.Reverse(r.Output)
	}
	return records, err
}

func TestAStoreThatEmbedsOursIsReadThroughItsLoad(t *testing.T) {
	s, made := mirrored{openAt(t, newPath(t))}, 0
	for range 2 {
		_, err := task.Run(t.Context(), task.Spec{ID: "job", Store: s}, func(ctx context.Context) error {
			_, err := task.Do(ctx, task.Step{Name: "write"}, func(context.Context) (string, error) { made++; return strings.Repeat("ab", 500), nil })
			return err
		})
		st.Is(t, 1)(made, err)
	}
}
