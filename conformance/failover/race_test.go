package failover_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

type faults = func(llmtest.Request) llmtest.Fault

var (
	silent = llmtest.Always(llmtest.Silence())

	hedged   = transport.Config{HedgeAfter: 5 * time.Second}
	onOutage = transport.Config{FallbackOnOutage: true}
)

func slow(d time.Duration) faults { return llmtest.Always(llmtest.SlowStart(d)) }

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func TestRaces(t *testing.T) {
	const s = time.Second
	for _, tt := range []struct {
		name           string
		config         transport.Config
		primary, spare faults
		answers        string // or the call fails
		requests       [2]int
		unknown        int
		took           time.Duration // in whole seconds
	}{
		{"a quick answer is not raced", hedged, slow(4 * s), nil, primary, [2]int{1, 0}, 0, 4 * s},
		{"silence", hedged, silent, nil, spare, [2]int{1, 1}, 1, 5 * s},
		{"a slow first token", hedged, slow(20 * s), nil, spare, [2]int{1, 1}, 1, 5 * s},
		{"the first attempt wins", hedged, slow(7 * s), slow(7 * s), primary, [2]int{1, 1}, 1, 7 * s},
		{"the rival is retried", hedged, silent, once(llmtest.Throttle(3 * s)), spare, [2]int{1, 2}, 1, 9 * s},
		{"the rival's refusal stops nothing", hedged, slow(20 * s), llmtest.Always(llmtest.BadKey()), primary, [2]int{1, 1}, 0, 20 * s},
		{"nor does its redirect", hedged, slow(20 * s), llmtest.Always(llmtest.Raw(307, http.Header{"Location": {"/"}}, "")), primary, [2]int{1, 1}, 0, 20 * s},
		{"the rival hangs too", hedged, silent, once(llmtest.Silence()), spare, [2]int{1, 2}, 2, 63 * s},
		{"the first times out while the rival works", transport.Config{HedgeAfter: 5 * s, FirstOutputTimeout: 6 * s}, silent, slow(3 * s), spare, [2]int{1, 1}, 1, 8 * s},
		{"a share of the deadline", onOutage, silent, nil, spare, [2]int{1, 1}, 1, 40 * s},
		{"a held stream is not silent", transport.Config{HedgeAfter: 200 * time.Millisecond, WholeStreams: true}, nil, nil, primary, [2]int{1, 0}, 0, 0},
		{"a held rival that is cut is retried", transport.Config{HedgeAfter: 5 * s, WholeStreams: true}, silent, once(llmtest.CutBetweenEvents()), spare, [2]int{1, 2}, 2, 5 * s},
		{"nobody asked for another provider", transport.Config{}, slow(90 * s), nil, primary, [2]int{1, 0}, 0, 90 * s},
		{"races are off", transport.Config{FallbackOnOutage: true, HedgeAfter: -1}, slow(90 * s), nil, primary, [2]int{1, 0}, 0, 90 * s},
		{"all are silent", hedged, silent, silent, "", [2]int{1, 2}, 3, 119 * s},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := rigWith(tt.config, tt.primary, tt.spare)
				o := r.stream(within(t, 2*time.Minute))
				if b, _ := policy.AsBlocker(o.err); tt.answers != "" {
					o.wantComplete(t)
				} else if b == nil || b.Stop != policy.StopDeadline {
					t.Errorf("got %v", o.err)
				}
				sent, late := [2]int{r.primary.Requests(), r.spare.Requests()}, o.receipt.Took-tt.took
				if o.err == nil && o.provider != tt.answers || sent != tt.requests || late < -s/2 || late > s+s/2 {
					t.Errorf("%s answered after %v requests:\n%v", o.provider, sent, o.receipt)
				}
				if n := sent[0] + sent[1]; o.receipt.Attempts != n || len(o.receipt.Log) != n || o.receipt.UnknownAttempts != tt.unknown {
					t.Errorf("want %d attempts, and %d unknown:\n%v", n, tt.unknown, o.receipt)
				}
			})
		})
	}
}

// events keeps what observers are told.
type events struct {
	mu  sync.Mutex
	all []task.Event
}

func (e *events) Observe(ctx context.Context, event task.Event) context.Context {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.all = append(e.all, event)
	return ctx
}

func (e *events) count(kind task.EventKind) (n int) {
	for _, event := range e.all {
		if event.Kind == kind {
			n++
		}
	}
	return n
}

func TestARaceIsOnRecord(t *testing.T) {
	for winner, delay := range map[string]time.Duration{primary: 6 * time.Second, spare: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			var seen events
			r := rigWith(transport.Config{HedgeAfter: 5 * time.Second, Observers: []task.Observer{&seen}}, slow(delay), slow(2*time.Second))
			o := r.stream(t.Context())
			o.wantComplete(t)
			for _, line := range o.receipt.Log {
				lost := line.Rule == "lost a race" && line.Charge == task.Unknown && line.Tokens > 0
				if lost == (line.Provider == winner) || (line.Reason == task.Race) != (line.Provider == spare) {
					t.Errorf("%s won, and a line is %+v", winner, line)
				}
			}
			for _, kind := range []task.EventKind{task.CallStarted, task.CallEnded, task.AttemptStarted, task.AttemptEnded} {
				if n := seen.count(kind); n != 2 {
					t.Errorf("%s won, with %d events of kind %s", winner, n, kind)
				}
			}
		})
	}
}

func TestWhatIsNeverRaced(t *testing.T) {
	for name, params := range map[string]responses.ResponseNewParams{
		"a write":      {Background: openai.Bool(true)},
		"stored state": {PreviousResponseID: openai.String("resp_1")},
		"a pin":        {},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, ctx := rigWith(hedged, slow(time.Minute), nil), t.Context()
			if name == "a pin" {
				ctx = fallback.Pinned(ctx)
			}
			params.Model, params.Input.OfString = "big", openai.String("Hello")
			if _, err := r.client.Responses.New(ctx, params); err != nil || r.primary.Requests() != 1 || r.spare.Requests() != 0 {
				t.Errorf("%s: %d and %d requests, and %v", name, r.primary.Requests(), r.spare.Requests(), err)
			}
		})
	}
}

// Both sides of a race are billed, so a rival starts only if the budget has room for both.
func TestARaceKeepsTheCeiling(t *testing.T) {
	var raced, alone int
	for limit := int64(200); limit < 800; limit += 40 {
		synctest.Test(t, func(t *testing.T) {
			c := hedged
			c.Budget, c.OutputCap = budget.New(budget.Config{Limits: budget.Limits{Tokens: limit}}), 100
			r := rigWith(c, slow(20*time.Second), nil)
			r.stream(t.Context()).wantComplete(t)
			billed := r.primary.Billed().Total() + r.spare.Billed().Total()
			if b, _ := c.Budget.Balance(t.Context()); b.Charged().Tokens < billed || b.Charged().Tokens > limit || b.Reserved.Tokens != 0 {
				t.Errorf("%d tokens were billed under a limit of %d, and the ledger has %+v", billed, limit, b)
			}
			raced, alone = raced+r.spare.Requests(), alone+1-r.spare.Requests()
		})
	}
	if raced == 0 || alone == 0 {
		t.Errorf("%d calls were raced, and %d were not", raced, alone)
	}
}

func TestAnAnswerThatTheBudgetCutsDoesNotWin(t *testing.T) {
	cut := 0
	for limit := int64(50_000); limit <= 200_000; limit += 50_000 {
		synctest.Test(t, func(t *testing.T) {
			c := hedged
			c.Budget = budget.New(budget.Config{Limits: budget.Limits{Tokens: limit}})
			r := rigWith(c, slow(20*time.Second), nil)
			r.spare = llmtest.New(llmtest.Config{Reasoning: 200_000})
			if text, err := r.ask(t.Context(), "Count"); err != nil || text != answerOf("big") {
				t.Errorf("under %d: %q, %v", limit, text, err)
			}
			cut += r.spare.Requests()
		})
	}
	if cut == 0 {
		t.Error("no rival was sent")
	}
}

func TestAPoolOfTwoOutlastsTwoSilences(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := transport.Config{Pools: []transport.Pool{{Host: primary, Members: []transport.Member{{APIKey: "one"}, {APIKey: "two"}}}}}
		r := rigWith(c, func(req llmtest.Request) (f llmtest.Fault) {
			if req.Seq <= 2 {
				f = llmtest.Silence()
			}
			return f
		}, nil)
		o := r.stream(within(t, 2*time.Minute))
		if o.wantComplete(t); o.receipt.Calls != 1 || o.receipt.Attempts != 3 || r.spare.Requests() != 0 {
			t.Errorf("want one call in three attempts:\n%v", o.receipt)
		}
	})
}

// outage has the primary hang after so many answers, and returns how long each of the next calls took.
func outage(t *testing.T, c transport.Config, answers int, call func(context.Context, *rig) error) (took []time.Duration, failed int) {
	r := rigWith(c, func(req llmtest.Request) (f llmtest.Fault) {
		if req.Seq > answers {
			f = llmtest.Silence()
		}
		return f
	}, nil)
	for range answers + 10 {
		start := time.Now()
		if err := call(within(t, 2*time.Minute), r); err != nil {
			failed++
		}
		took = append(took, time.Since(start))
	}
	return took[answers:], failed
}

func poolOf(members int) []transport.Pool {
	p := transport.Pool{Host: primary}
	for i := range members {
		p.Members = append(p.Members, transport.Member{APIKey: fmt.Sprint("key-", i)})
	}
	return []transport.Pool{p}
}

func TestASilentPoolIsLeftForItsRoute(t *testing.T) {
	for _, members := range []int{2, 3, 8} {
		for answers, longest := range map[int]time.Duration{0: 90 * time.Second, 12: 15 * time.Second} {
			synctest.Test(t, func(t *testing.T) {
				c := transport.Config{FallbackOnOutage: true, Pools: poolOf(members)}
				took, failed := outage(t, c, answers, func(ctx context.Context, r *rig) error { return r.stream(ctx).err })
				if failed > 0 || slices.Max(took) > longest || took[9] > 15*time.Second {
					t.Errorf("with %d members and %d answers, %d calls failed, and they took %v", members, answers, failed, took)
				}
			})
		}
	}
}

// onPlan asks the primary, with no route, and then has another provider answer at once.
func onPlan(plan fallback.Plan) func(context.Context, *rig) error {
	plan.Providers = []fallback.Provider{{Name: primary}, {Name: "other"}}
	return func(ctx context.Context, r *rig) error {
		_, err := fallback.Run(ctx, plan, func(ctx context.Context, p fallback.Provider) (string, error) {
			if p.Name == primary {
				return "", r.stream(ctx).err
			}
			return "", nil
		})
		return err
	}
}

func TestAPipelineLeavesASilentProvider(t *testing.T) {
	for _, tt := range []struct {
		name            string
		config          transport.Config
		plan            fallback.Plan
		answers, failed int
	}{
		{"its usual silence is known", transport.Config{}, fallback.Plan{OnOutage: true}, 12, 0},
		{"it has never answered", transport.Config{}, fallback.Plan{OnOutage: true}, 0, 2},
		{"a pool", transport.Config{Pools: poolOf(4)}, fallback.Plan{OnOutage: true}, 12, 0},
		{"a pool that has never answered", transport.Config{Pools: poolOf(4)}, fallback.Plan{OnOutage: true}, 0, 2},
		{"nobody asked", transport.Config{}, fallback.Plan{}, 12, 10},
		{"a pin", transport.Config{}, fallback.Plan{OnOutage: true, Pin: primary}, 12, 10},
		{"races are off", transport.Config{HedgeAfter: -1}, fallback.Plan{OnOutage: true}, 12, 10},
	} {
		synctest.Test(t, func(t *testing.T) {
			took, failed := outage(t, tt.config, tt.answers, onPlan(tt.plan))
			if failed != tt.failed || failed < 10 && took[9] > 15*time.Second {
				t.Errorf("%s: %d calls failed, and they took %v", tt.name, failed, took)
			}
		})
	}
}

func TestAPipelineWaitsForAProviderThatIsOnlySlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigWith(transport.Config{}, slow(100*time.Second), nil)
		for range 6 {
			start := time.Now()
			if err := onPlan(fallback.Plan{OnOutage: true})(within(t, 2*time.Minute), r); err != nil || time.Since(start) < 100*time.Second {
				t.Errorf("got %v after %v", err, time.Since(start))
			}
		}
	})
}

func TestSilenceIsRacedWithNoDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigWith(onOutage, silent, nil)
		for _, longest := range []time.Duration{4 * time.Minute, 4 * time.Minute, 6 * time.Second} {
			o := r.stream(t.Context())
			if o.wantComplete(t); o.receipt.Took > longest {
				t.Errorf("want an answer within %v:\n%v", longest, o.receipt)
			}
		}
	})
}

func TestTheWinnerIsCheckpointed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, spec := rigWith(hedged, silent, nil), task.Spec{ID: "report", Store: memory.New()}
		for range 2 {
			_, _ = task.Run(t.Context(), spec, func(ctx context.Context) error {
				if text, err := r.ask(ctx, "Count"); err != nil || text != answerOf("small") {
					t.Errorf("got %q, %v", text, err)
				}
				return &policy.Blocker{Stop: policy.StopDeadline} // which keeps the checkpoint
			})
		}
		if r.primary.Requests() != 1 || r.spare.Requests() != 1 {
			t.Errorf("%d and %d requests", r.primary.Requests(), r.spare.Requests())
		}
	})
}

func TestCancellingARace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigWith(hedged, silent, silent)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(7*time.Second, cancel)
		if o := r.stream(ctx); !errors.Is(o.err, context.Canceled) || o.receipt.Took != 7*time.Second || len(o.receipt.Log) != 2 {
			t.Errorf("got %v\n%v", o.err, o.receipt)
		}
	})
}

func TestARivalsPanicIsTheCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := hedged
		c.Budget = budget.New(budget.Config{})
		r := rigWith(c, silent, func(llmtest.Request) llmtest.Fault { panic("in the base") })
		defer func() {
			b, _ := c.Budget.Balance(t.Context())
			if p := recover(); p != "in the base" || b.Reserved.Tokens != 0 {
				t.Errorf("recovered %v, with %+v", p, b)
			}
		}()
		_, _ = r.ask(t.Context(), "Count")
	})
}

func TestOptionsForOneCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigWith(transport.Config{FirstOutputTimeout: 10 * time.Second, FallbackOnOutage: true}, slow(time.Minute), nil)
		summary := transport.With(t.Context(), transport.Options{FirstOutputTimeout: 5 * time.Minute})
		for _, tt := range []struct {
			ctx     context.Context
			answers string
			took    time.Duration
		}{
			{t.Context(), spare, 10 * time.Second},
			{summary, primary, time.Minute},
			{transport.With(summary, transport.Options{HedgeAfter: 30 * time.Second}), spare, 30 * time.Second},
		} {
			o := r.stream(tt.ctx)
			if o.wantComplete(t); o.provider != tt.answers || o.receipt.Took.Truncate(2*time.Second) != tt.took {
				t.Errorf("want %s after %v:\n%v", tt.answers, tt.took, o.receipt)
			}
		}

		r = rigWith(transport.Config{}, once(llmtest.Stall()), nil)
		o := r.stream(transport.With(t.Context(), transport.Options{WholeStreams: true, IdleTimeout: time.Second}))
		if o.wantComplete(t); o.receipt.Took > 2*time.Second {
			t.Errorf("a stall was waited for:\n%v", o.receipt)
		}
		o = r.stream(transport.With(t.Context(), transport.Options{IdleTimeout: -1}))
		if o.err == nil || !strings.Contains(o.err.Error(), "Options.IdleTimeout") {
			t.Errorf("got %v", o.err)
		}
	})
}

// A load is calls from some workers, each in a task of 2 minutes, to providers that answer in 1 to 3 s.
type load struct {
	workers, calls int
	// hang is the share of attempts that do, on the primary and on the route.
	hang   [2]float64
	config transport.Config
}

func (l load) run(t *testing.T, seed uint64) (p99 time.Duration, extra float64) {
	fault := func(provider int) faults {
		return func(r llmtest.Request) llmtest.Fault {
			dice := rand.New(rand.NewPCG(seed, uint64(2*r.Seq+provider)))
			if dice.Float64() < l.hang[provider] {
				return llmtest.Silence()
			}
			return llmtest.SlowStart(900*time.Millisecond + time.Duration(dice.Int64N(int64(2*time.Second))))
		}
	}
	r, took := rigWith(l.config, fault(0), fault(1)), make([]time.Duration, l.calls)
	var wg sync.WaitGroup
	for worker := range l.workers {
		wg.Go(func() {
			for i := worker; i < l.calls; i += l.workers {
				receipt, err := task.Run(t.Context(), task.Spec{Timeout: 2 * time.Minute}, func(ctx context.Context) error {
					_, err := r.ask(ctx, fmt.Sprint("Count from ", i))
					return err
				})
				if took[i] = receipt.Took; err != nil {
					t.Errorf("call %d failed:\n%v", i, receipt)
				}
			}
		})
	}
	wg.Wait()
	slices.Sort(took)
	return took[l.calls*99/100-1], float64(r.primary.Requests()+r.spare.Requests())/float64(l.calls) - 1
}

var seeds = flag.Uint64("seeds", 1, "how many seeds each simulation of races is run with")

func TestSilenceUnderLoad(t *testing.T) {
	eager := transport.Config{HedgeAfter: 100 * time.Millisecond}
	for _, tt := range []struct {
		name string
		load
		p99   time.Duration
		extra float64
	}{
		{"none hangs", load{16, 400, [2]float64{}, onOutage}, 3 * time.Second, 0.01},
		{"3% hang", load{64, 1000, [2]float64{0.03, 0.03}, onOutage}, 15 * time.Second, 0.06},
		{"3% hang for one caller", load{1, 500, [2]float64{0.03, 0.03}, onOutage}, 15 * time.Second, 0.06},
		// The lane is soon held, and then most calls go to the route alone.
		{"all hang", load{64, 640, [2]float64{1, 0}, onOutage}, 70 * time.Second, 0.3},
		{"all hang for one caller", load{1, 100, [2]float64{1, 0}, onOutage}, 50 * time.Second, 0.5},
		{"a HedgeAfter that every call passes", load{16, 400, [2]float64{}, eager}, 3 * time.Second, 0.1},
	} {
		t.Run(tt.name, func(t *testing.T) {
			for seed := range *seeds {
				synctest.Test(t, func(t *testing.T) {
					p99, extra := tt.run(t, seed)
					if t.Logf("99th percentile %v, %.1f%% more requests", p99.Round(time.Second/10), 100*extra); p99 > tt.p99 || extra > tt.extra {
						t.Errorf("want at most %v and %.0f%%", tt.p99, 100*tt.extra)
					}
				})
			}
		})
	}
}
