package sqlite

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
	st "github.com/retrywise-go/retrywise/store/internal/storetest"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

var fixturePath = flag.String("fixture", "", "write a fixture in the current format to this new file")

// An order is the task in each file of testdata, which was made at the start of a synctest bubble. If a
// test of it fails, users' files would no longer resume: mend the code, and keep the file.
type order struct {
	provider *llmtest.Provider
	ran      []string // the steps that were not replayed
	invoice  string
	reply    string
}

func (o *order) run(t *testing.T, s *Store) (*task.Receipt, error) {
	model := st.Model{Transport: transport.New(transport.Config{Base: o.provider}), BaseURL: "http://llm.test/v1", Key: "fake", Name: "model", MaxTokens: 16}
	do := func(ctx context.Context, name string, effect task.Effect) string {
		step := task.Step{Name: name, Input: map[string]any{"order": 42, "items": []string{"tea"}}, Effect: effect}
		result, err := task.Do(ctx, step, func(ctx context.Context) (string, error) {
			o.ran = append(o.ran, name)
			return task.IdempotencyKey(ctx), nil
		})
		st.OK(t, err)
		return result
	}
	return task.Run(t.Context(), task.Spec{ID: "order-42", Store: s}, func(ctx context.Context) (err error) {
		do(ctx, "look up", task.ReadOnly)
		o.reply, err = model.Ask(ctx, "Draft the invoice.", false)
		st.OK(t, err)
		o.invoice = do(ctx, "invoice", task.Write)
		_, err = task.Each(ctx, task.Batch{}, []string{"mail"}, func(ctx context.Context, name string) error {
			do(ctx, name, task.Keyed)
			return nil
		})
		st.OK(t, err)
		_, err = model.Ask(ctx, "Thank the customer.", false)
		return err
	})
}

func TestWriteFixture(t *testing.T) {
	if *fixturePath == "" {
		t.Skip("needs -fixture")
	}
	synctest.Test(t, func(t *testing.T) {
		o := order{provider: llmtest.New(llmtest.Config{
			Answer: func(llmtest.Request) llmtest.Answer {
				return llmtest.Answer{Text: "One tea.", Usage: llmtest.Usage{Input: 20, Output: 3}}
			},
			Script: []llmtest.Fault{{}, llmtest.DailyQuota(5 * time.Hour)},
		})}
		receipt, _ := o.run(t, openAt(t, *fixturePath))
		st.Is(t, policy.Quota)(receipt.Blocker.Class, receipt.StoreError)
	})
}

func TestVersion1Resumes(t *testing.T) { resumes(t, "v1.db") }
func TestVersion2Resumes(t *testing.T) { resumes(t, "v2.db") }

func resumes(t *testing.T, file string) {
	const invoice = "2dc113808acb91cd6e666fdd586abf73" // its idempotency key
	stored := func(t *testing.T) (*Store, *order) {
		return openAt(t, filepath.Join(directory(t, contents(t, "testdata")), file)), &order{provider: llmtest.New(llmtest.Config{})}
	}
	synctest.Test(t, func(t *testing.T) {
		s, o := stored(t)
		readyAt := time.Now().Add(5 * time.Hour)
		tasks, err := s.Tasks(t.Context())
		st.Is(t, true)(len(tasks) == 1 && tasks[0].Ending.ReadyAt.Equal(readyAt), err)
		st.Is(t, budget.Balance{Spent: budget.Amount{Tokens: 23}})(s.Balance(t.Context(), resume.Ledger("order-42")))

		_, err = o.run(t, s)
		if b, ok := policy.AsBlocker(err); !ok || !b.ReadyAt.Equal(readyAt) || o.provider.Requests() > 0 {
			t.Fatalf("with the lane closed, got %v after %d requests", err, o.provider.Requests())
		}
		time.Sleep(5 * time.Hour)
		receipt, err := o.run(t, s)
		if err != nil || receipt.Replays != 4 || o.provider.Requests() != 1 || o.ran != nil || o.invoice != invoice || !strings.Contains(o.reply, "One tea.") {
			t.Errorf("got %v, with %d replays, %d requests and %+v", err, receipt.Replays, o.provider.Requests(), o)
		}
	})

	// By today's clock, only its writes are left.
	s, o := stored(t)
	_, err := o.run(t, s)
	st.Is(t, "[look up] 2 "+invoice)(fmt.Sprint(o.ran, o.provider.Requests(), " ", o.invoice), err)
}
