package task

import (
	"context"
	"fmt"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/internal/ledger"
	"github.com/retrywise-go/retrywise/policy"
)

// A call with no output cap reserves room for this much output if the budget has it, and is refused
// if there is no room for the least that could be of use.
const (
	uncappedOutput = 4096
	leastOutput    = 16
)

// admit readies the next attempt: it reserves its budget, waits in its lane, counts it, and records
// its intent to write. After an error, nothing is held.
func (c *Call) admit() error {
	if err := c.interrupted(); err != nil {
		return err
	}
	a := &c.first
	if c.current != nil {
		a = new(attempt)
	}
	a.call, a.id = c, c.record.Call+budget.AttemptID(c.record.Number+1) // as random as the call's
	c.reservations, c.estimate = c.inline[:0], budget.Amount{}
	err := c.reserve(a)
	if _, refused := err.(*policy.Blocker); refused && c.wrapper == nil && c.slot != nil && c.slot.WasCovered() {
		err = nil // the layer below may replay it free, and will otherwise refuse it too
	}
	if err == nil {
		err = c.enterLane()
	}
	if err == nil {
		err = c.intend()
	}
	if err == nil {
		if c.at.task != nil || c.observed() || !c.deadline.IsZero() { // or nothing would read the time
			c.now = c.now.Add(time.Since(c.now))
		}
		err = c.interrupted() // a wait may have ended just as the time did
	}
	if err == nil {
		err = c.count()
	}
	if err != nil {
		c.ticket.Unused()
		c.release(budget.Amount{}, true)
		return c.refused(err)
	}
	c.current = a
	return nil
}

// refused completes the error of a budget, a lane or a store, which do not know the call.
func (c *Call) refused(err error) error {
	c.now = time.Now()
	b, ok := err.(*policy.Blocker)
	if !ok || b.Stop == policy.StopBudget {
		if interruption := c.interrupted(); interruption != nil {
			return interruption
		}
	}
	if ok {
		b.Attempts = c.record.Number
		if b.Stop == policy.StopDeadline && b.Cause == nil {
			b.Cause = context.DeadlineExceeded
		}
	}
	return err
}

// reserve sets aside the attempt's estimate in each budget, innermost first. Every caller takes
// them in that order, so none waits for a budget while holding one that its holders need.
func (c *Call) reserve(a *attempt) error {
	if c.Model == "" {
		return nil
	}
	if c.current == nil {
		if b := c.findPrice(); b != nil {
			return b
		}
	}
	least, most := c.Cap, c.Cap
	if c.Cap == 0 && !c.NoOutput {
		least, most = leastOutput, uncappedOutput
	}
	c.estimate = c.price.most(c.Input, most)
	if len(c.ledgers) == 0 {
		return nil
	}
	need := ledger.Need{
		Attempt: a.id, Least: c.price.most(c.Input, least), Repair: c.repair,
		Now: c.now, Until: earlier(c.now.Add(c.Policy.WaitLimit()), c.deadline),
	}
	if c.observed() {
		need.OnWait = func() { c.waiting(WaitBudget, time.Time{}) }
	}
	need.Most = c.price.most(c.Input+c.margin(), most)
	for _, l := range c.ledgers {
		r, err := ledger.Reserve(c.ctx, l, need)
		if err != nil {
			return err
		}
		c.reservations, need.Most = append(c.reservations, r), r.Amount
	}
	c.estimate = budget.Amount{Tokens: min(c.estimate.Tokens, need.Most.Tokens), Cost: min(c.estimate.Cost, need.Most.Cost)}
	return nil
}

// margin is room for the estimate to be low, and for a chat template. It is reserved only as far as
// the budget has it, so it refuses nothing; it keeps many calls at once from each overshooting.
func (c *Call) margin() int64 {
	if c.Counted {
		return 0
	}
	return c.Input/5 + 64
}

func (c *Call) enterLane() (err error) {
	if c.Lanes == nil {
		return nil
	}
	if len(c.reservations) > 0 {
		c.now = c.now.Add(time.Since(c.now)) // the budget may have made it wait
	}
	r := lane.Request{
		Key: c.Key, Now: c.now, Input: c.Input, Cap: c.Cap, Deadline: c.deadline,
		Attempt: c.record.Number + 1, Last: c.onLastAttempt(),
	}
	if t := c.at.task; t != nil {
		r.Turn = t.turn
		if t.spec.Store != nil {
			r.Store = t.spec.Store
		}
	}
	if c.observed() {
		r.OnWait = func(until time.Time, held bool) {
			if held {
				c.waiting(WaitHold, until)
			} else {
				c.waiting(WaitPace, until)
			}
		}
	}
	if p := c.alternate(); p != nil && len(p.MovesOn) > 0 {
		r.Patience = c.began.Add(patience)
		c.ticket, err = c.Lanes.Admit(c.ctx, r)
		if b, ok := err.(*policy.Blocker); !ok || b.Stop != policy.StopWait || p.movesOn(b.Class) {
			return err
		}
		r.Now, r.Patience = time.Now(), time.Time{} // the alternate would not take over from this hold
	}
	c.ticket, err = c.Lanes.Admit(c.ctx, r)
	return err
}

// onLastAttempt reports whether one more failure like the last would end the call.
func (c *Call) onLastAttempt() bool {
	if c.current == nil {
		return c.earlier != nil
	}
	return c.failures[c.last.Failure.Class]+1 >= c.allowance()
}

// count puts the attempt on its tasks' receipts, unless a hard stop or a cap on attempts has come
// into force while it waited.
func (c *Call) count() error {
	t := c.at.task
	if t == nil {
		return nil
	}
	// Counted before the context is checked, a write is either seen by its task's end or never made.
	if c.countBegun(1); c.underWay && c.ctx.Err() != nil {
		return c.ctx.Err()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if halt := t.haltFor(c.writes()); halt != nil {
		return refusalAfter(halt)
	}
	if t.pause != nil && !c.began.After(t.paused) {
		return refusalAfter(t.pause)
	}
	if b := c.attemptCap(); b != nil {
		return b
	}
	for ; t != nil; t = t.parent {
		t.attempts++
		if c.Model != "" {
			t.addUnknown(1, c.estimate) // until it is settled
		}
	}
	return nil
}

func (c *Call) overAttemptCap() *policy.Blocker {
	if c.at.task == nil {
		return nil
	}
	c.at.task.mu.Lock()
	defer c.at.task.mu.Unlock()
	return c.attemptCap()
}

// attemptCap returns the stop for a task whose MaxAttempts are spent. The caller holds mu.
func (c *Call) attemptCap() *policy.Blocker {
	for t := c.at.task; t != nil; t = t.parent {
		if most := t.spec.MaxAttempts; most > 0 && t.attempts >= most {
			b := c.blocker(policy.StopAttempts)
			b.Reason = fmt.Sprintf("was not tried, because %s has used its %s", t.title(), count(most, "attempt"))
			b.Next = "raise MaxAttempts, or find out why the task needs so many"
			return b
		}
	}
	return nil
}
