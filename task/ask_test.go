package task_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

func ExampleAsk() {
	replies := []string{"eight", "8"}
	model := func(_ context.Context, prompt string) (reply string, _ error) {
		fmt.Printf("%q\n", prompt)
		reply, replies = replies[0], replies[1:]
		return reply, nil
	}
	fmt.Println(task.Ask(context.Background(), "How many legs has a spider?", model, strconv.Atoi))
	// Output:
	// "How many legs has a spider?"
	// "How many legs has a spider?\n\nYour last reply was rejected: strconv.Atoi: parsing \"eight\": invalid syntax"
	// 8 <nil>
}

func TestAskGivesUpAndReplays(t *testing.T) {
	j, asked, reply := newJob(t), 0, "many"
	work := func(ctx context.Context) error {
		n, err := task.Ask(ctx, "count", func(context.Context, string) (string, error) { asked++; return reply, nil }, strconv.Atoi)
		if err == nil {
			want(t, "result", n, 8)
		}
		return err
	}
	_, err := j.run(work)
	if wantStop(t, err, policy.StopAttempts); !errors.Is(err, strconv.ErrSyntax) {
		t.Errorf("got %v, want the parser's error", err)
	}
	reply = "8"
	for range 2 {
		_, err = j.run(work)
		want(t, "error", err, nil)
	}
	want(t, "requests", asked, 4)
}

func TestWriteThatAsksForAnotherTryIsToldOfReadOnly(t *testing.T) {
	_, err := task.Do(t.Context(), task.Step{Name: "extract"}, func(context.Context) (int, error) {
		return 0, task.Retry(task.Regeneration, errors.New("no total"))
	})
	if err == nil || !strings.Contains(err.Error(), "task.ReadOnly") || strings.Contains(err.Error(), "task.Changed") {
		t.Errorf("got %v", err)
	}
}
