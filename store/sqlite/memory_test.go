package sqlite

import (
	"context"
	"flag"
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
