package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/llmtest"
)

// fakeProviders gives each key 30 requests a minute. Say "quota" to spend the pool's keys for a minute, or
// "cut" to have the answer break off.
func fakeProviders() *llmtest.Provider {
	return llmtest.New(llmtest.Config{
		Latency: 100 * time.Millisecond, Gap: 30 * time.Millisecond, NoLog: true,
		Limits: llmtest.Limits{RequestsPerMinute: 30, RequestBurst: 2},
		Answer: func(r llmtest.Request) llmtest.Answer {
			return llmtest.Answer{Text: fmt.Sprintf("Hello from %s at %s.", r.Model, r.URL.Host), Usage: llmtest.Usage{Output: 100}}
		},
		Fault: func(r llmtest.Request) llmtest.Fault {
			switch {
			case strings.Contains(r.Prompt, "quota") && r.URL.Host == "llm.example":
				return llmtest.DailyQuota(time.Minute)
			case strings.Contains(r.Prompt, "cut"):
				return llmtest.CutBetweenEvents()
			}
			return llmtest.Fault{}
		},
	})
}
