package task_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/internal/journal"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

const journalKey, journalPrompt = "fake-key-0123456789", "the launch code is swordfish"

// journalTask makes one model call that meets the faults, in a task that o observes.
func journalTask(ctx context.Context, o task.Observer, faults ...llmtest.Fault) error {
	rt := transport.New(transport.Config{Base: llmtest.New(llmtest.Config{Script: faults}), Observers: []task.Observer{o}})
	_, err := task.Run(ctx, task.Spec{ID: "job", Observers: []task.Observer{o}}, func(ctx context.Context) error {
		body := strings.NewReader(`{"model":"m","messages":[{"role":"user","content":"` + journalPrompt + `"}]}`)
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "https://llm.example/v1/chat/completions?key="+journalKey, body)
		req.Header.Set("Authorization", "Bearer "+journalKey)
		resp, err := rt.RoundTrip(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if text, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
			return fmt.Errorf("status %d: %s", resp.StatusCode, text)
		}
		return nil
	})
	return err
}

type journalWriter func([]byte) (int, error)

func (w journalWriter) Write(p []byte) (int, error) { return w(p) }

func ExampleJournal() {
	var file bytes.Buffer
	spec := task.Spec{ID: "order-17", Observers: []task.Observer{task.NewJournal(&file)}}
	_, _ = task.Run(context.Background(), spec, func(ctx context.Context) error {
		_, err := task.Do(ctx, task.Step{Name: "look up", Effect: task.ReadOnly}, func(context.Context) (int, error) { return 1, nil })
		return err
	})
	for text := range bytes.Lines(file.Bytes()) {
		var line struct {
			Version     int
			Event, Task string
		}
		_ = json.Unmarshal(text, &line)
		fmt.Println(line.Version, line.Event, line.Task)
	}
	// Output:
	// 1 task_start order-17
	// 1 attempt order-17
	// 1 task order-17
}

func TestJournalRecordsEachAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lines []journal.Line
		j := task.NewJournal(journalWriter(func(p []byte) (int, error) {
			s, err := journal.Read(bytes.NewReader(p), func(l *journal.Line) { lines = append(lines, *l) })
			if s != (journal.Summary{Events: 1}) || err != nil || !bytes.HasSuffix(p, []byte("}\n")) {
				t.Errorf("a Write of %q is not one line", p)
			}
			return len(p), nil
		}))
		if err := errors.Join(journalTask(t.Context(), j, llmtest.Throttle(5*time.Second), llmtest.Throttle(5*time.Second), llmtest.LostReply()), j.Err()); err != nil {
			t.Fatal(err)
		}
		var events []string
		for _, l := range lines {
			events = append(events, l.Event)
		}
		if got := strings.Join(events, " "); got != "task_start attempt wait hold attempt wait attempt wait attempt task" {
			t.Fatal(got)
		}
		throttled, lost, answered := lines[4], lines[6], lines[8]
		if throttled.Charge != "free" || throttled.Cost != "0" || throttled.ReadyAt.Sub(throttled.Time) != 5*time.Second {
			t.Errorf("the throttled attempt is %+v", throttled)
		}
		if lost.Charge != "unknown" || lost.Reason != "backoff" || lost.Waited < 5000 || lost.Fingerprint == throttled.Fingerprint {
			t.Errorf("the lost attempt is %+v", lost)
		}
		if answered.Charge != "reported" || answered.Usage.Output == 0 || answered.Cost != "unknown" || answered.Fingerprint != "" ||
			answered.Signature != lost.Signature || answered.Call != lost.Call || answered.Attempt == lost.Attempt {
			t.Errorf("the last attempt is %+v", answered)
		}
	})
}

func journalSecrets(t *testing.T, observe func(io.Writer) task.Observer) {
	t.Helper()
	var out strings.Builder
	echo := llmtest.Raw(400, nil, `{"error":{"message":"bad: `+journalPrompt+`","code":"swordfish"}}`)
	for _, fault := range []llmtest.Fault{{}, llmtest.BadKey(), echo} {
		_ = journalTask(t.Context(), observe(&out), fault)
	}
	for _, secret := range []string{journalKey, "swordfish", llmtest.DefaultText} {
		if strings.Contains(out.String(), secret) || !strings.Contains(out.String(), "auth") {
			t.Errorf("want the failures without %q, and got %s", secret, &out)
		}
	}
}

func TestJournalHoldsNoSecret(t *testing.T) {
	journalSecrets(t, func(w io.Writer) task.Observer { return task.NewJournal(w) })
}

func TestJournalGivesAnEventOneID(t *testing.T) {
	var a, b strings.Builder
	first, second := task.NewJournal(&a), task.NewJournal(&b)
	err := journalTask(t.Context(), task.Hook(func(e task.Event) {
		first.Observe(t.Context(), e)
		second.Observe(t.Context(), e)
	}))
	ids := map[uint64]bool{}
	_, _ = journal.Read(strings.NewReader(a.String()+b.String()), func(l *journal.Line) { ids[l.ID] = true })
	if err != nil || len(ids) != 3 {
		t.Errorf("%v: three events have %d IDs", err, len(ids))
	}
}

func TestJournalFailureIsReportedAndFailsNoCall(t *testing.T) {
	for want, w := range map[string]io.Writer{
		"disk full":   journalWriter(func([]byte) (int, error) { return 0, errors.New("disk full") }),
		"short write": journalWriter(func([]byte) (int, error) { return 1, nil }),
		"panicked":    (*bytes.Buffer)(nil),
		"is nil":      nil,
	} {
		synctest.Test(t, func(t *testing.T) {
			var logged strings.Builder
			defer log.SetOutput(log.Writer())
			log.SetOutput(&logged)
			j := task.NewJournal(w)
			if err := journalTask(t.Context(), j); err != nil {
				t.Fatal(err)
			}
			if err := j.Err(); err == nil || !strings.Contains(err.Error(), "lost 3 lines") || strings.Count(logged.String(), want) != 1 {
				t.Errorf("%s: Err is %v, and the log has %q", want, err, &logged)
			}

			var told []error
			j.OnError = func(err error) { told = append(told, err) }
			time.Sleep(time.Minute)
			if err := journalTask(t.Context(), j); err != nil || len(told) != 1 || strings.Count(logged.String(), want) != 1 {
				t.Errorf("%s: a minute later the call gives %v, and OnError is told %v", want, err, told)
			}
		})
	}
}

func TestJournalShortWriteSparesTheNextLine(t *testing.T) {
	var out bytes.Buffer
	takes := []int{40, 0, 1, 0} // the later ones are failures to end the torn line, and its end alone
	j := task.NewJournal(journalWriter(func(p []byte) (int, error) {
		if len(takes) > 0 {
			p, takes = p[:takes[0]], takes[1:]
		}
		return out.Write(p)
	}))
	j.OnError = func(error) {}
	for range 2 {
		_ = journalTask(t.Context(), j)
	}
	lines := strings.Split(out.String(), "\n")
	if len(lines) != 4 || len(lines[0]) != 40 || !json.Valid([]byte(lines[1])) || !json.Valid([]byte(lines[2])) || !errors.Is(j.Err(), io.ErrShortWrite) {
		t.Errorf("%v: %q", j.Err(), lines)
	}
}

func TestJournalIsSafeForConcurrentUse(t *testing.T) {
	var out bytes.Buffer
	j := task.NewJournal(&out)
	var wg sync.WaitGroup
	for range 50 {
		wg.Go(func() { _ = journalTask(t.Context(), j) })
	}
	wg.Wait()
	if s, err := journal.Read(&out, func(*journal.Line) {}); err != nil || s != (journal.Summary{Events: 150}) {
		t.Errorf("%+v, %v", s, err)
	}
}
