// Batch summarises 40 tickets under one money budget. The provider's quota runs out half way, and the
// batch pauses until it is back. One ticket is too long for the model, and the last few do not fit outside
// the budget's repair share. A repair pass then finishes them all.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/openai"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

const (
	model   = "small"
	longest = 2000 // bytes that the fake model can take
	quota   = 20   // requests that it answers before its quota runs out
)

type ticket struct {
	ID   int
	Text string
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	// A call would itself sit out a wait as short as the fake's, if it were allowed to.
	impatient := policy.Table{MaxWait: time.Second}
	client := &http.Client{Transport: transport.New(transport.Config{Base: fakeProvider(), Policy: impatient})}
	llm, err := openai.New(openai.WithHTTPClient(client), openai.WithToken("fake-key"), openai.WithModel(model))
	if err != nil {
		return err
	}
	summarise := func(ctx context.Context, t ticket) error {
		_, err := llms.GenerateFromSinglePrompt(ctx, llm, "Summarise this ticket: "+t.Text, llms.WithMaxTokens(100))
		return err
	}

	spec := task.Spec{Name: "summaries", Timeout: time.Minute, Budget: budget.Limits{
		USD:    0.016,
		Prices: budget.Prices{model: {Input: 1, Output: 4}}, // dollars for a million tokens
	}}
	receipt, err := task.Run(ctx, spec, func(ctx context.Context) error {
		tickets := inbox()
		batch := task.Batch{Concurrency: 4, MaxPause: 25 * time.Hour, OnProgress: showProgress(out, len(tickets))}
		outcomes, _ := task.Each(ctx, batch, tickets, summarise) // each outcome has its own error
		var again []ticket
		for i, outcome := range outcomes {
			b, stopped := policy.AsBlocker(outcome.Err)
			if !stopped {
				continue
			}
			t := tickets[i]
			fmt.Fprintf(out, "  ticket %d: %s\n", t.ID, b.Reason)
			if b.Class == policy.TooLarge {
				t.Text = t.Text[:longest/10] // the same input would be refused unsent
			}
			again = append(again, t)
		}
		fmt.Fprintf(out, "first pass: %d of %d done for %v\n", len(tickets)-len(again), len(tickets), task.From(ctx).Receipt().Cost)

		task.Repair(ctx)
		_, err := task.Each(ctx, task.Batch{Concurrency: 4}, again, summarise)
		if err == nil {
			fmt.Fprintf(out, "repair pass: %d more done\n", len(again))
		}
		return err
	})
	fmt.Fprintf(out, "%s: %d attempts, %d tokens, %v of %v\n", receipt.Outcome, receipt.Attempts, receipt.Tokens, receipt.Cost, receipt.Ceiling.Cost)
	return err
}

func inbox() []ticket {
	tickets := make([]ticket, 40)
	for i := range tickets {
		tickets[i] = ticket{i + 1, fmt.Sprintf("Order %d arrived late, and the box was open.", 1000+i)}
	}
	tickets[6].Text += strings.Repeat(" Please see the thread below.", 100)
	return tickets
}

func fakeProvider() *llmtest.Provider {
	// The fake's day is short: it ends five seconds after its quota has run out.
	reset := sync.OnceValue(func() time.Time { return time.Now().Add(5 * time.Second) })
	return llmtest.New(llmtest.Config{
		Latency: 20 * time.Millisecond,
		Answer: func(llmtest.Request) llmtest.Answer {
			return llmtest.Answer{Text: "A late and damaged delivery.", Usage: llmtest.Usage{Output: 85}}
		},
		Fault: func(r llmtest.Request) llmtest.Fault {
			if r.Seq > quota && time.Now().Before(reset()) {
				return llmtest.DailyQuota(time.Until(reset()))
			}
			if len(r.Prompt) > longest {
				return llmtest.ContextOverflow()
			}
			return llmtest.Fault{}
		},
	})
}
