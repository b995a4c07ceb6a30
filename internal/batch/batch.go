// Package batch decides when each item of a batch runs. It is the machinery of task.Each, and
// docs/design/pause.md explains its rules.
package batch

import (
	"context"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/policy"
)

// A Config describes a batch.
type Config struct {
	Items, Workers int
	// MaxPause is the longest that items wait while none gets any further, and Deadline, unless it is
	// zero, is the latest.
	MaxPause time.Duration
	Deadline time.Time
	// Try runs item i until it ends or meets a limit. With last, it must end an item that is waiting.
	Try func(i int, last bool) Result
	// Report is called on the goroutine of [Run] whenever the status changes. It may be nil.
	Report func(Status)
}

// A Result is how one try of an item ended.
type Result struct {
	// Limit is the stop that it met, if that is [Waitable].
	Limit *policy.Blocker
	// Waiting is set if the item can go on after Limit. Otherwise it has ended, and may have Failed.
	Waiting, Failed bool
	// Advanced is set if it has got further than before.
	Advanced bool
	// Charged is what the try added to the bill.
	Charged budget.Amount
}

// A Status is task.Progress.
type Status struct {
	Total, Done, Failed, Waiting int
	Tokens                       int64
	Cost                         budget.Money
	PausedUntil, EndsAt          time.Time
}

// Waitable reports whether time alone may cure b, which may be nil.
func Waitable(b *policy.Blocker) bool {
	if b == nil {
		return false
	}
	switch b.Stop {
	case policy.StopInDoubt, policy.StopDiverged, policy.StopBusy:
		return false
	case policy.StopWait:
		return true
	default:
		return !b.ReadyAt.IsZero() || b.Class == policy.Quota || b.Class == policy.Throttled
	}
}

// A job is one try of an item.
type job struct {
	item int
	last bool
	// probes is the limit that it tests, or nil.
	probes *limit
}

type outcome struct {
	job
	Result
	panicked any
}

// A runner belongs to the goroutine of [Run].
type runner struct {
	Config
	status, reported Status
	forecast         forecast
	limits           limits

	next, running, probing int
	// urgent are probes and last tries, which no pause holds back. ready are items whose wait is over.
	urgent, ready []job
	// over is set once nothing may wait any more.
	over     bool
	panicked any
}

// Run returns when each item has ended. Once ctx ends, none waits any longer. After a panic no item
// starts, and the panic is raised again when those that had started have ended.
func Run(ctx context.Context, c Config) {
	r := &runner{Config: c, status: Status{Total: c.Items}, forecast: forecast{resumed: time.Now()}}
	outcomes, cancelled := make(chan outcome, min(c.Workers, c.Items)), ctx.Done()
	for r.start(outcomes); r.running > 0 || r.hasWork(); r.start(outcomes) {
		r.report()
		select {
		case o := <-outcomes:
			r.settle(&o)
		case <-r.limits.alarm():
			r.wake()
		case <-cancelled:
			cancelled = nil
			r.stopWaiting()
		}
	}
	if r.report(); r.panicked != nil {
		panic(r.panicked)
	}
}

func (r *runner) hasFresh() bool { return r.next < r.Items && r.panicked == nil }
func (r *runner) hasWork() bool  { return r.hasFresh() || r.status.Waiting+len(r.urgent) > 0 }

// start gives each idle worker a job, if there is one.
func (r *runner) start(outcomes chan<- outcome) {
	for r.running < r.Workers {
		j, ok := r.take()
		if !ok && r.running == 0 {
			r.release(r.limits.liftOverdue(r.MaxPause), true)
			j, ok = r.take()
		}
		if !ok {
			return
		}
		if r.running++; j.probes != nil {
			r.probing++
		}
		go func() {
			o := outcome{job: j, Result: Result{Failed: true}}
			defer func() {
				o.panicked = recover()
				outcomes <- o
			}()
			o.Result = r.Try(j.item, j.last)
		}()
	}
}

func (r *runner) take() (j job, ok bool) {
	switch {
	case len(r.urgent) > 0:
		j, r.urgent = r.urgent[0], r.urgent[1:]
	case r.limits.holdAll():
		return j, false
	case len(r.ready) > 0:
		j, r.ready = r.ready[0], r.ready[1:]
	case r.hasFresh():
		r.next++
		return job{item: r.next - 1}, true
	default:
		return j, false
	}
	r.status.Waiting--
	return j, true
}

// settle counts a try that has ended, and decides what its item and those behind it do next.
func (r *runner) settle(o *outcome) {
	if r.running--; o.probes != nil {
		r.probing--
	}
	r.status.Tokens += o.Charged.Tokens
	r.status.Cost += o.Charged.Cost
	switch {
	case o.Waiting:
		r.status.Waiting++
	case o.Failed:
		r.status.Failed++
	default:
		r.status.Done++
	}
	if o.panicked != nil {
		r.panic(o.panicked)
	}
	if o.Advanced || o.Limit == nil && !o.last {
		r.limits.progress(!o.Failed && !o.Waiting)
	}
	if o.probes != nil && !o.probes.is(o.Limit) {
		r.release(r.limits.lift(o.probes), false)
	}
	if o.Limit != nil && !o.last {
		r.wait(o)
	}
}

// wait puts an item behind the limit that it has met, or ends it if that would take too long. Even an
// item that has ended leaves the limit in force, so that the others do not fail as it did.
func (r *runner) wait(o *outcome) {
	var items []int
	if o.Waiting {
		items = []int{o.item}
	}
	patience := r.MaxPause
	if r.over {
		patience = 0
	}
	r.forecast.window = o.Limit.Window
	r.release(r.limits.meet(o.Limit, items, o.probes, patience, r.Deadline), true)
}

// wake frees the items whose time has come, and sends a probe to each limit that has named no time.
func (r *runner) wake() {
	for l := r.limits.due(); l != nil; l = r.limits.due() {
		if len(l.items) == 0 && !l.named && r.hasFresh() {
			l.items = append(l.items, r.next)
			r.next++
			r.status.Waiting++
		}
		if l.named || len(l.items) == 0 {
			r.release(r.limits.lift(l), false)
			continue
		}
		r.urgent, l.items = append(r.urgent, job{item: l.items[0], probes: l}), l.items[1:]
	}
}

// release queues waiting items, to go on or for their last try.
func (r *runner) release(items []int, last bool) {
	queue := &r.ready
	if last = last || r.over; last {
		queue = &r.urgent
	}
	for _, i := range items {
		*queue = append(*queue, job{item: i, last: last})
	}
}

// stopWaiting ends each item that waits, now or later.
func (r *runner) stopWaiting() {
	r.over, r.urgent, r.ready = true, append(r.urgent, r.ready...), nil
	for i := range r.urgent {
		r.urgent[i].last = true
	}
	r.release(r.limits.liftAll(), true)
}

func (r *runner) panic(v any) {
	if r.panicked == nil {
		r.panicked = v
		r.stopWaiting()
	}
}

// report tells of the status if it has changed. A probe does not end a pause unless it gets through.
func (r *runner) report() {
	if r.Report == nil || r.panicked != nil {
		return
	}
	switch {
	case r.running > r.probing, r.running == 0 && !r.hasWork():
		r.status.PausedUntil = time.Time{}
	case r.running == 0:
		r.status.PausedUntil = r.limits.first()
	}
	if r.status == r.reported {
		return
	}
	r.reported = r.status
	status := r.status
	status.EndsAt = r.forecast.end(&status, r.limits.allNamed())
	defer func() {
		if v := recover(); v != nil {
			r.panic(v)
		}
	}()
	r.Report(status)
}
