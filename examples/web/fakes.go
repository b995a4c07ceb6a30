package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	_ "time/tzdata"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/transport"
)

// A scenario is what the two fake providers do.
type scenario struct {
	Name  string `json:"name"`
	Label string `json:"label"`

	atlas, birch behaviour
	// then names the scenario that is left once Birch, or else Atlas, has recovered.
	then string
	// spent is set if the demo's own budget is used up.
	spent bool
}

// A behaviour gives a provider's fault at present, in a scenario whose first request came at start.
// It returns false if the provider is healthy, as a nil behaviour always is.
type behaviour func(start time.Time) (llmtest.Fault, bool)

var scenarios = []scenario{
	{Name: "healthy", Label: "Both are healthy"},
	{Name: "short", Label: "Atlas is busy for 15 seconds", atlas: busy(15 * time.Second), then: "healthy"},
	{Name: "daily", Label: "Atlas is out for the day", atlas: outForTheDay, then: "healthy"},
	{Name: "both", Label: "Both are limited", atlas: outForTheDay, birch: busy(90 * time.Second), then: "daily"},
	{Name: "unknown", Label: "Atlas gives no reset time", atlas: always(llmtest.EmptyBalance())},
	{Name: "outage", Label: "Atlas is down", atlas: always(llmtest.Overload())},
	{Name: "key", Label: "Atlas refuses our key", atlas: always(llmtest.BadKey())},
	{Name: "budget", Label: "The demo’s budget is spent", spent: true, then: "healthy"},
}

func scenarioNamed(name string) (scenario, bool) {
	i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.Name == name })
	return scenarios[max(i, 0)], i >= 0
}

func always(f llmtest.Fault) behaviour {
	return func(time.Time) (llmtest.Fault, bool) { return f, true }
}

func busy(d time.Duration) behaviour {
	return func(start time.Time) (llmtest.Fault, bool) {
		left := d - time.Since(start)
		return llmtest.Throttle(left), left > 0
	}
}

// dailyRefusal has the form of Gemini's. Its hint is a few seconds, although the quota that it names
// lasts until midnight Pacific.
const dailyRefusal = `[{"error":{"code":429,"status":"RESOURCE_EXHAUSTED",
"message":"You exceeded your current quota. Please retry in 2s.","details":[
{"@type":"type.googleapis.com/google.rpc.QuotaFailure","violations":[{"quotaId":"GenerateRequestsPerDayPerProjectPerModel"}]},
{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"2s"}]}}]`

var pacific, _ = time.LoadLocation("America/Los_Angeles") // time/tzdata has it

func outForTheDay(start time.Time) (llmtest.Fault, bool) {
	refusal := llmtest.Raw(http.StatusTooManyRequests, http.Header{"Content-Type": {"application/json"}}, dailyRefusal)
	return refusal, sameDay(start, pacific)
}

func sameDay(start time.Time, zone *time.Location) bool {
	y, m, d := start.In(zone).Date()
	return time.Now().Before(time.Date(y, m, d+1, 0, 0, 0, 0, zone))
}

// A simulation is one run of a scenario, which begins with its first request.
type simulation struct {
	scenario
	id    string
	start atomic.Pointer[time.Time]
}

// backend returns new fakes behind a new transport, which has learned nothing yet.
func (s scenario) backend() *backend {
	run := &simulation{scenario: s, id: rand.Text()}
	b := newBackend([]provider{
		{"atlas", "Atlas", "https://atlas.test/v1", "atlas-large", "fake"},
		{"birch", "Birch", "https://birch.test/v1", "birch-medium", "fake"},
	}, fakeHosts{"atlas.test": run.fake(s.atlas), "birch.test": run.fake(s.birch)})
	if b.simulation = run; s.spent {
		run.start.Store(new(time.Now()))
		b.spendBudget()
	}
	return b
}

// spendBudget stands for the day's earlier visitors, with one call that is billed the whole budget.
func (b *backend) spendBudget() {
	costly := llmtest.New(llmtest.Config{Answer: func(llmtest.Request) llmtest.Answer {
		return llmtest.Answer{Text: "{}", Usage: llmtest.Usage{Input: dailyTokens}}
	}})
	client := &http.Client{Transport: transport.New(transport.Config{Base: costly, Budget: b.daily})}
	if err := b.providers[0].ask(context.Background(), client, "Summarise.", "Hello.", &triage{}, "summary"); err != nil {
		log.Printf("spending the budget: %q", err)
	}
}

func (s *simulation) fake(b behaviour) *llmtest.Provider {
	return llmtest.New(llmtest.Config{
		Latency: 350 * time.Millisecond, Answer: fakeAnswer, NoLog: true,
		Fault: func(llmtest.Request) llmtest.Fault {
			if s.start.CompareAndSwap(nil, new(time.Now())); b != nil {
				if fault, failing := b(*s.start.Load()); failing {
					return fault
				}
			}
			return llmtest.Fault{}
		},
	})
}

// current returns the name of the scenario that is in force.
func (s *simulation) current() string {
	now, start := s.scenario, s.start.Load()
	for start != nil && now.ended(*start) {
		now, _ = scenarioNamed(now.then)
	}
	return now.Name
}

func (s scenario) ended(start time.Time) bool {
	failing := true
	switch {
	case s.spent:
		failing = sameDay(start, time.UTC)
	case s.birch != nil:
		_, failing = s.birch(start)
	case s.atlas != nil:
		_, failing = s.atlas(start)
	}
	return !failing
}

// fakeHosts answers each request in memory, with the fake of its host.
type fakeHosts map[string]*llmtest.Provider

func (h fakeHosts) RoundTrip(req *http.Request) (*http.Response, error) {
	return h[req.URL.Host].RoundTrip(req)
}

// fakeAnswer fills in the fields that the request's schema asks for. Its summary is the message's
// first sentence, so whatever a visitor types comes back as a model's output.
func fakeAnswer(r llmtest.Request) llmtest.Answer {
	message := gjson.GetBytes(r.Body, "messages.1.content").Str
	sentence, _, _ := strings.Cut(message, ". ")
	canned := map[string]string{
		"summary": fmt.Sprintf("%.200s.", strings.TrimSuffix(sentence, ".")),
		"topic":   "Late delivery", "mood": "Worried", "urgency": "High",
		"reply": "Thank you for letting us know, and I am sorry for the worry. " +
			"I am asking the carrier where your parcel is, and will write again as soon as I hear back.",
	}
	answer := map[string]string{}
	for _, field := range gjson.GetBytes(r.Body, "response_format.json_schema.schema.required").Array() {
		answer[field.Str] = canned[field.Str]
	}
	text, _ := json.Marshal(answer) // a map of strings always encodes
	return llmtest.Answer{Text: string(text)}
}
