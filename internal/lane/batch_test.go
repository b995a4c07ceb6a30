package lane_test

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

var seeds = flag.Uint64("seeds", 1, "seeds for each variation of a batch")

// A trial is a batch of 500 calls against one provider, and the worst outcome that passes.
type trial struct {
	name     string
	provider func() *provider
	limits   pace.Limits
	workers  int
	// outputShare and cap shape the calls.
	outputShare float64
	cap         int64
	// ideal returns the seconds that a client with perfect knowledge would take.
	ideal            func([]job) float64
	failed, rejected int
	slowdown         float64
}

func takes(seconds float64) func([]job) float64 { return func([]job) float64 { return seconds } }

func requestBucket() limiter { return &leakyBucket{perMinute: 300, size: 5} }
func tokenBucket() limiter   { return &leakyBucket{perMinute: 100_000, size: 100_000} }

func tokenIdeal(c charging) func([]job) float64 {
	return func(all []job) float64 {
		var sum int64
		for _, j := range all {
			if sum += j.input + j.output; c == estimateKept {
				sum += j.cap - j.output
			}
		}
		return float64(sum-100_000)/100_000*60 + 2
	}
}

// run tries the provider with rejections that take no time or some, and replies that take
// exactly two seconds or about that.
func (tr trial) run(t *testing.T) {
	t.Run(tr.name, func(t *testing.T) {
		var worst struct{ failed, rejected int }
		var slowdowns []float64
		for seed := range 4 * *seeds {
			synctest.Test(t, func(*testing.T) {
				p := tr.provider()
				p.seed, p.latency = seed, 2*time.Second
				p.rejectLatency = time.Duration(seed%2) * 50 * time.Millisecond
				p.spread = time.Duration(seed/2%2) * 500 * time.Millisecond
				all := jobs(500, seed, tr.outputShare, tr.cap)
				failed, took := batch(lane.New(lane.Config{Limits: tr.limits}), p, cmp.Or(tr.workers, 64), all)
				worst.failed = max(worst.failed, failed)
				worst.rejected = max(worst.rejected, p.rejected)
				slowdowns = append(slowdowns, took.Seconds()/tr.ideal(all))
			})
		}
		// No seed fixes the jitter or the order of goroutines, so one run in four may be a little slower.
		const unlucky = 1.25
		slices.Sort(slowdowns)
		usual, slowest := slowdowns[len(slowdowns)*3/4-1], slices.Max(slowdowns)
		t.Logf("at worst %d failed, %d rejected, %.2f of the ideal time (upper quartile %.2f)", worst.failed, worst.rejected, slowest, usual)
		if worst.failed > tr.failed || worst.rejected > tr.rejected || usual > tr.slowdown || slowest > unlucky*tr.slowdown {
			t.Errorf("want at most %d failed, %d rejected, %.2f of the ideal time (upper quartile %.2f)", tr.failed, tr.rejected, unlucky*tr.slowdown, tr.slowdown)
		}
	})
}

var hintNames = map[hints]string{noHints: "no hint", exactHints: "exact hint", roundedHints: "rounded hint"}

func TestBatchUnderRequestLimit(t *testing.T) {
	for _, counts := range []bool{false, true} {
		for h := range roundedHints + 1 {
			with := func(hd headers, names policy.Limit) func() *provider {
				return func() *provider {
					return &provider{requests: requestBucket(), hints: h, headers: hd, names: names, countsRejections: counts}
				}
			}
			name := fmt.Sprintf("%s, rejections count %t, ", hintNames[h], counts)
			named := policy.Limit{Unit: policy.Requests, Amount: 300, Window: time.Minute}
			if h == noHints {
				named.Window = time.Second // or each throttled call would sleep for a minute
				named.Amount = 5
			}
			for _, tr := range []trial{
				{name: "set", provider: with(noHeaders, policy.Limit{}), limits: pace.Limits{RequestsPerMinute: 300}, rejected: 5, slowdown: 1.15},
				{name: "OpenAI headers", provider: with(openAIHeaders, named), rejected: 74, slowdown: 1.10},
				{name: "Anthropic headers", provider: with(anthropicHeaders, named), rejected: 74, slowdown: 1.10},
				{name: "named", provider: with(noHeaders, named), rejected: 164, slowdown: 1.35},
				{name: "unstated", provider: with(noHeaders, policy.Limit{}), rejected: 164, slowdown: 1.35},
			} {
				tr.name, tr.ideal = name+tr.name, takes(101)
				tr.run(t)
			}
		}
	}
}

func TestBatchUnderTokenLimit(t *testing.T) {
	for _, c := range []struct {
		name        string
		charging    charging
		outputShare float64
		cap         int64
	}{
		{"actual, no cap", actualOnArrival, 0.1, 0},
		{"actual, no cap, half output", actualOnArrival, 0.5, 0},
		{"actual, mostly output", actualOnArrival, 0.9, 0},
		{"actual, large cap", actualOnArrival, 0.2, 4096},
		{"actual, small cap", actualOnArrival, 0.2, 400},
		{"estimate kept", estimateKept, 0.2, 400},
		{"estimate kept, no cap", estimateKept, 0.2, 0},
		{"estimate corrected", estimateCorrected, 0.2, 400},
		{"estimate corrected, large cap", estimateCorrected, 0.5, 900},
		{"estimate corrected, no cap", estimateCorrected, 0.2, 0},
	} {
		with := func(h hints, hd headers) func() *provider {
			return func() *provider {
				return &provider{
					requests: &leakyBucket{perMinute: 500, size: 500}, tokens: tokenBucket(),
					hints: h, headers: hd, charging: c.charging,
				}
			}
		}
		naming := func() *provider {
			p := with(roundedHints, noHeaders)()
			p.names = policy.Limit{Unit: policy.Tokens, Amount: 100_000, Window: time.Minute}
			return p
		}
		for _, tr := range []trial{
			{name: "OpenAI headers", provider: with(roundedHints, openAIHeaders), rejected: 10, slowdown: 1.10},
			{name: "Anthropic headers", provider: with(roundedHints, anthropicHeaders), rejected: 10, slowdown: 1.10},
			{name: "exact hint", provider: with(exactHints, noHeaders), rejected: 164, slowdown: 1.35},
			{name: "rounded hint", provider: with(roundedHints, noHeaders), rejected: 164, slowdown: 1.35},
			{name: "no hint", provider: with(noHints, noHeaders), rejected: 164, slowdown: 1.35},
			{name: "named", provider: naming, rejected: 164, slowdown: 1.35},
		} {
			if tr.name == "Anthropic headers" && c.charging == estimateCorrected {
				tr.rejected = 40 // such a provider charges the cap, although its headers imply not
			}
			if tr.name == "no hint" {
				tr.failed = 1 // nothing says when a large request will fit
			}
			tr.name, tr.ideal, tr.outputShare, tr.cap = c.name+", "+tr.name, tokenIdeal(c.charging), c.outputShare, c.cap
			tr.run(t)
		}
	}
}

// doubling returns a provider whose request limit doubles after 50 seconds.
func doubling(h hints, hd headers) *provider {
	bucket, start := &leakyBucket{perMinute: 300, size: 5}, time.Now()
	return &provider{requests: bucket, hints: h, headers: hd, fault: func(_ job, now time.Time) policy.Failure {
		if now.Sub(start) > 50*time.Second {
			bucket.perMinute = 600
		}
		return policy.Failure{}
	}}
}

func TestBatchUnderOtherLimits(t *testing.T) {
	for _, c := range []struct {
		name    string
		hints   hints
		headers headers
	}{
		{"exact hint", exactHints, noHeaders},
		{"rounded hint", roundedHints, noHeaders},
		{"headers", roundedHints, openAIHeaders},
		{"no hint", noHints, noHeaders},
	} {
		with := func(l func() limiter) func() *provider {
			return func() *provider { return &provider{requests: l(), hints: c.hints, headers: c.headers} }
		}
		window := func(limit int, fixed bool) func() *provider {
			return with(func() limiter { return &minuteWindow{limit: limit, fixed: fixed} })
		}
		bucket := func(perMinute, size float64) func() *provider {
			return with(func() limiter { return &leakyBucket{perMinute: perMinute, size: size} })
		}
		for _, tr := range []trial{
			{name: "fixed 15", provider: window(15, true), ideal: takes(33*60 + 2)},
			{name: "fixed 100", provider: window(100, true), ideal: takes(4*60 + 4)},
			{name: "sliding 15", provider: window(15, false), ideal: takes(33*60 + 2)},
			{name: "sliding 60", provider: window(60, false), ideal: takes(8*60 + 2)},
			{name: "sliding 100", provider: window(100, false), ideal: takes(4*60 + 4)},
			{name: "sliding 300", provider: window(300, false), ideal: takes(68)},
			{name: "doubling", provider: func() *provider { return doubling(c.hints, c.headers) }, ideal: takes(76.5)},
			{name: "one a second", provider: bucket(60, 1), ideal: takes(501)},
			{name: "6 a minute", provider: bucket(6, 6), ideal: takes(4942)},
			{name: "1200 a minute", provider: bucket(1200, 20), ideal: takes(26)},
			{name: "30 a minute, 3 workers", provider: bucket(30, 2), workers: 3, ideal: takes(998)},
			{name: "30 a minute, 8 workers", provider: bucket(30, 2), workers: 8, ideal: takes(998)},
			{name: "300 a minute, 16 workers", provider: bucket(300, 5), workers: 16, ideal: takes(101)},
		} {
			tr.name, tr.rejected, tr.slowdown = c.name+", "+tr.name, 164, 1.35
			if c.hints == noHints { // only trial and error can find when a window reopens
				tr.failed, tr.rejected, tr.slowdown = 5, 400, 2.5
			}
			tr.run(t)
		}
	}
}

func TestBatchWithStrayThrottles(t *testing.T) {
	for _, hint := range []time.Duration{0, 100 * time.Millisecond, time.Second} {
		strays := func(share float64, l func() limiter) func() *provider {
			return func() *provider { return &provider{requests: l(), strays: share, strayHint: hint, hints: roundedHints} }
		}
		unlimited := func() limiter { return nil }
		for _, tr := range []trial{
			{name: "2%", provider: strays(0.02, unlimited), ideal: takes(30), rejected: 30},
			{name: "10%", provider: strays(0.10, unlimited), ideal: takes(60), rejected: 100, failed: 3},
			{name: "2% and a limit", provider: strays(0.02, requestBucket), ideal: takes(220), rejected: 164, failed: 2},
		} {
			tr.name, tr.slowdown = fmt.Sprintf("%s, hint %v", tr.name, hint), 1
			tr.run(t)
		}
	}
}

// Only the first replies to arrive on a full bucket show that the cap is not charged, and they
// may be heard last, after the others seemed to be owed a refund.
func TestBatchWhoseRepliesComeInReverse(t *testing.T) {
	trial{
		name: "large cap", outputShare: 0.1, cap: 4096, ideal: tokenIdeal(actualOnArrival), rejected: 10, slowdown: 1.10,
		provider: func() *provider {
			return &provider{tokens: tokenBucket(), hints: exactHints, headers: openAIHeaders, overtake: time.Microsecond}
		},
	}.run(t)
}

func TestBatchUnderABucketOfOne(t *testing.T) {
	trial{
		name: "headers", ideal: takes(501), rejected: 74, slowdown: 1.10,
		provider: func() *provider {
			return &provider{requests: &leakyBucket{perMinute: 60, size: 1}, hints: roundedHints, headers: anthropicHeaders, journey: 10 * time.Millisecond}
		},
	}.run(t)
}

// Two workers are refused so often that a limit looks like strays, and may be refused twice before their lane has a pace.
func TestBatchesOfTwoWorkers(t *testing.T) {
	const batches, mostWithALoss = 50, 1
	for name, limited := range map[string]func() *provider{
		"a bucket of one": func() *provider { return &provider{requests: &leakyBucket{perMinute: 60, size: 1}} },
		"tokens":          func() *provider { return &provider{tokens: &leakyBucket{perMinute: 10_000, size: 10_000}} },
	} {
		withALoss := 0
		for seed := range uint64(batches) {
			synctest.Test(t, func(*testing.T) {
				p := limited()
				p.seed, p.hints, p.latency, p.spread = seed, exactHints, 300*time.Millisecond, 75*time.Millisecond
				p.rejectLatency = time.Duration(seed%2) * 50 * time.Millisecond
				if failed, _ := batch(lane.New(lane.Config{}), p, 2, jobs(150, seed, 0.2, 0)); failed > 0 {
					withALoss++
				}
			})
		}
		if t.Logf("%s: %d of %d batches lost a call", name, withALoss, batches); withALoss > mostWithALoss {
			t.Errorf("%s: want at most %d", name, mostWithALoss)
		}
	}
}
