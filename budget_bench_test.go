//go:build unix

package retrywise_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// BenchmarkLargeUnderBudget sets a call of 1 MB with no cap, under an ample budget, against a plain one.
func BenchmarkLargeUnderBudget(b *testing.B) {
	for _, shape := range shapes {
		b.Run(shape.name, func(b *testing.B) {
			body := bytes.Replace(shape.request(1<<20), []byte(`"max_tokens"`), []byte(`"seed"`), 1)
			rt := ours(answering(plainReply), transport.Config{})
			calls := func(ctx context.Context) func() { return repeated(func() { call(ctx, b, rt, body) }) }
			compare(b, calls(context.Background()), func() {
				inTask(b, task.Spec{Budget: roomy}, func(ctx context.Context) error {
					calls(ctx)()
					return nil
				})
			})
		})
	}
}
