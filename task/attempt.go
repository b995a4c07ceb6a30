package task

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/policy"
)

// An attempt is one try in progress. It is also the context of that try, through which the calls
// made inside it find it.
type attempt struct {
	context.Context
	place place
	call  *Call
	id    budget.AttemptID

	state   atomic.Uint32
	gaveWay sync.Once
	*nest   // set for a step's try, and once a call's attempt has given way
}

// The states of an attempt.
const (
	sending  uint32 = iota
	covered         // a call inside it is counted in its place
	returned        // its operation has returned, and it was not covered
)

func (a *attempt) Value(key any) any {
	if _, ok := key.(placeKey); ok {
		return &a.place
	}
	return a.Context.Value(key)
}

// try runs the operation once.
func (c *Call) try() {
	a, line := c.current, &c.record
	waitedFrom := c.began
	if line.Number > 0 {
		waitedFrom = line.Start.Add(line.Took)
		*line = Attempt{
			Call: line.Call, Number: line.Number, Task: line.Task, Step: line.Step, Op: line.Op, Model: line.Model,
			Operation: line.Operation, Host: line.Host, Provider: line.Provider, Signature: line.Signature, Prompt: line.Prompt,
		}
		c.last = Result{}
	}
	line.ID, line.Number, line.Start, line.Waited = a.id, line.Number+1, c.now, c.now.Sub(waitedFrom)
	line.Reason, line.Change, c.change = c.reason, c.change, ""
	if c.at.step != nil && line.Reason == "" {
		line.Reason = c.at.step.reason // the step's retry is why this call is made again
	}
	a.Context, a.place = c.ctx, *c.at
	if c.step != nil {
		a.nest = &nest{reason: line.Reason}
		a.place.step, a.place.outer, a.place.label, a.place.checking = a, nil, c.step.Name, false
		a.place.scope, a.place.trail = c.slot.Inner(), &trail{outer: c.at.trail}
	} else {
		a.place.outer = a
	}
	if c.observed() {
		a.Context = c.emit(c.ctx, Event{Kind: AttemptStarted})
	}

	left := false
	defer func() {
		if !left { // a panic is passing, and must leak nothing
			c.abandon()
		}
	}()
	c.op.Attempt(a, &c.last)
	left = true
	a.leave()
	c.now = c.now.Add(time.Since(c.now))
}

func (c *Call) abandon() {
	c.now = time.Now()
	c.last = Result{Failure: policy.Failure{Class: policy.Invalid, Rule: "panic"}, Err: errPanicked, Doubt: c.Effect != ReadOnly, Charge: Unknown}
	if c.current.leave(); c.Covered() {
		_ = c.endCovered() // the panic is the result
		return
	}
	c.settle()
	_ = c.end(c.backOff())
}

// report tells the lane how the attempt fared, unless the caller or its deadline cut it short.
func (c *Call) report() {
	if c.Lanes == nil {
		return
	}
	r := &c.last
	result := lane.Result{Now: c.now, Failure: r.Failure, Limits: r.Limits}
	if r.Failure.Class != "" {
		if r.Failure.Status == 0 && c.interrupted() != nil {
			return
		}
		result.Request = binary.BigEndian.Uint64(c.identify().Signature[:])
	}
	if hold := c.ticket.Report(result); hold != (lane.Hold{}) && c.observed() {
		c.describeFailure()
		c.emit(c.ctx, Event{Kind: LaneHeld, Until: hold.Until})
	}
}

// settle ends the attempt: it charges what was used, frees what was held, and records its line.
func (c *Call) settle() {
	a, r, line := c.current, &c.last, &c.record
	line.Took, line.Capped = c.now.Sub(line.Start), c.Capped
	if f := r.Failure; f.Class != "" {
		c.describeFailure()
		if c.failures == nil {
			c.failures = map[policy.Class]int{}
		}
		c.failures[f.Class]++
		c.doubt = c.doubt || r.Doubt
	}
	var used budget.Amount
	if c.Model != "" && r.Charge != Free {
		line.Charge = r.Charge
		used = c.price.charge(line, r.Usage)
		// A provider stops generating when its reader leaves, so that reply is charged as delivered.
		if left := r.streamed && errors.Is(r.Err, context.Canceled); r.Charge == Unknown && !left {
			used = budget.Amount{Tokens: max(used.Tokens, c.estimate.Tokens), Cost: max(used.Cost, c.estimate.Cost)}
			line.Tokens, line.Cost = used.Tokens, used.Cost
		}
	}
	c.ticket.Done(r.Usage, line.Charge != Unknown)
	c.release(used, line.Charge != Unknown)

	// A step whose calls have told how it went needs no line of its own.
	told := a.state.Load() == covered && (r.Failure.Class == "" || r.inner != nil || a.declined)
	if t := c.at.task; t != nil && !told {
		c.tally(t, used)
	}
	if c.observed() {
		kind := AttemptEnded
		if told {
			kind = AttemptCovered
		}
		c.emit(a.Context, Event{Kind: kind})
	}
}

// describeFailure puts the last failure on the attempt's line.
func (c *Call) describeFailure() {
	f, line := c.last.Failure, &c.record
	c.identify()
	line.Class, line.Status, line.Code, line.Rule, line.ReadyAt = f.Class, f.Status, f.Code, f.Rule, f.ReadyAt
	line.Partial = c.last.Partial
	kind := fmt.Appendf(nil, "%q %q %s %d %q %q", c.Host, c.Op, f.Class, f.Status, f.Code, f.Rule)
	if own, ok := errors.AsType[ownError](c.last.Err); ok {
		kind = append(kind, own.Error()...) // its text is all that tells one such failure from another
	}
	line.Fingerprint = short(sha256.Sum256(kind))
}

// tally adds the attempt that has just ended to t and the tasks around it.
func (c *Call) tally(t *Task, used budget.Amount) {
	a, line := c.current, &c.record
	var late *unsettled
	if line.Charge == Unknown {
		late = &unsettled{*line, t, c.price, slices.Clone(c.reservations), c.observers}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for ; t != nil; t = t.parent {
		if a.state.Load() == covered {
			t.attempts++ // the step failed by itself after all
		}
		if c.Model != "" {
			t.addUnknown(-1, c.estimate)
		}
		t.addKnown(line)
		t.record(line)
		if late == nil {
			continue
		}
		t.addUnknown(1, used)
		if t.late == nil {
			t.late = map[budget.AttemptID]*unsettled{}
		}
		if len(t.late) < maxUnsettled {
			t.late[a.id] = late
		}
	}
}

func (c *Call) release(used budget.Amount, known bool) {
	for _, r := range c.reservations {
		r.Settle(c.ctx, used, known)
	}
}
