package lane_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

var noCredit = policy.Failure{Class: policy.Billing, Status: 402}

func TestClosedLaneCostsOneWave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{})
		p := &provider{fault: always(noCredit), rejectLatency: 50 * time.Millisecond}
		if failed, took := batch(lanes, p, 64, jobs(500, 1, 0, 0)); failed != 500 || p.sent() != 64 || took > time.Second {
			t.Errorf("%d failed after %d requests in %v", failed, p.sent(), took)
		}
		other := testKey
		other.Model = "other"
		attempt(t, lanes, lane.Request{Key: other}, policy.Failure{})
	})
}

func TestHeadersOfASpentQuotaDoNotOutlastIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{})
		ticket, _ := admitNow(t.Context(), lanes, lane.Request{Key: testKey})
		ticket.Report(&lane.Result{Now: time.Now(), Failure: noCredit, Limits: ratelimit.Observed{Requests: ratelimit.Meter{Limit: 50, Reset: 9 * time.Hour}}})
		ticket.Done(job{}.usage(), true)
		time.Sleep(time.Minute)
		attempt(t, lanes, lane.Request{}, policy.Failure{})
		if failed, took := batch(lanes, &provider{latency: 2 * time.Second}, 16, jobs(160, 1, 0, 0)); failed > 0 || took > 21*time.Second {
			t.Errorf("%d failed in %v", failed, took)
		}
	})
}

// probeMinutes calls each set of lanes every ten seconds for an hour, and returns when requests left.
func probeMinutes(t *testing.T, f policy.Failure, processes ...*lane.Lanes) (minutes []int) {
	p, start := &provider{fault: always(f)}, time.Now()
	for range 360 {
		for _, lanes := range processes {
			_ = call(t.Context(), lanes, p, job{}, lane.Request{}) // they all fail
		}
		time.Sleep(10 * time.Second)
	}
	for _, at := range p.arrivals {
		minutes = append(minutes, int(at.Sub(start).Minutes()))
	}
	return minutes
}

var probeSchedule = []int{0, 1, 3, 7, 15, 30, 45}

func TestProbesAtDoublingGaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{})
		if got := probeMinutes(t, noCredit, lanes); !slices.Equal(got, probeSchedule) {
			t.Errorf("requests at minutes %v, want %v", got, probeSchedule)
		}
		probe, _ := admit(t, lanes, lane.Request{})
		stopped(t, lanes, lane.Request{}, policy.StopTerminal, policy.Billing)
		probe.Report(&lane.Result{Now: time.Now()})
		attempt(t, lanes, lane.Request{}, policy.Failure{})
	})
}

func TestCallersAtReadyAtWaitForTheProbe(t *testing.T) {
	for _, stillSpent := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			lanes := limited(pace.Limits{})
			quota := policy.Failure{Class: policy.Quota, ReadyAt: time.Now().Add(30 * time.Second)}
			attempt(t, lanes, lane.Request{}, quota)
			b := stopped(t, lanes, lane.Request{}, policy.StopTerminal, policy.Quota)
			time.Sleep(time.Until(b.ReadyAt))

			p, wantFailed, wantSent := &provider{latency: time.Second, rejectLatency: time.Second}, 0, 20
			if stillSpent {
				p.fault, wantFailed, wantSent = always(quota), 20, 1
			}
			if failed, _ := batch(lanes, p, 20, jobs(20, 1, 0, 0)); failed != wantFailed || p.sent() != wantSent {
				t.Errorf("still spent %t: %d failed, %d sent", stillSpent, failed, p.sent())
			}
		})
	}
}

func TestProbeThatSettlesNothingIsRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{})
		attempt(t, lanes, lane.Request{}, noCredit)
		time.Sleep(time.Minute)
		unsent, _ := admit(t, lanes, lane.Request{})
		unsent.Unused()
		cancelled, _ := admit(t, lanes, lane.Request{})
		cancelled.Done(budget.Usage{}, false)
		attempt(t, lanes, lane.Request{}, unavailable)
		attempt(t, lanes, lane.Request{}, noCredit)
		stopped(t, lanes, lane.Request{}, policy.StopTerminal, policy.Billing)
	})
}

func TestStaleRepliesChangeNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{})
		slowSuccess, _ := admit(t, lanes, lane.Request{})
		slowRefusal, _ := admit(t, lanes, lane.Request{})
		attempt(t, lanes, lane.Request{}, noCredit)
		slowSuccess.Report(&lane.Result{Now: time.Now()})
		stopped(t, lanes, lane.Request{}, policy.StopTerminal, policy.Billing)

		time.Sleep(time.Minute)
		attempt(t, lanes, lane.Request{}, policy.Failure{})
		slowRefusal.Report(&lane.Result{Now: time.Now(), Failure: noCredit})
		attempt(t, lanes, lane.Request{}, policy.Failure{})
	})
}
