package task

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/batch"
	"github.com/retrywise-go/retrywise/internal/checkpoint"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/policy"
)

// A pausingItem is an item of a batch with a MaxPause. It is one task, with one budget and one receipt,
// whose work may run several times. Each such pass has its own timeout, cap on attempts and hard stop.
type pausingItem struct {
	ctx  context.Context
	task *Task
	work func(context.Context) error
	pass scope.Config
	tape *checkpoint.Tape

	// err is how the last pass ended, saved how much the item had finished by then, and charged its bill.
	err     error
	saved   int
	charged budget.Amount
	// ended is set while a pass is under way.
	ended chan passEnd
	seats seats
}

type passEnd struct {
	err      error
	panicked any
}

func newPausingItem(ctx context.Context, s *Spec, c scope.Config, work func(context.Context) error) *pausingItem {
	p := &pausingItem{work: work, tape: c.Item.Tape(), seats: seats{taken: make(chan *policy.Blocker, 1)}}
	p.pass = scope.Config{Timeout: c.Timeout, MaxAttempts: c.MaxAttempts, Item: p.tape.Scope()}
	c.Timeout, c.MaxAttempts, c.Pauser = 0, 0, p
	p.task = newTask(ctx, c, s.Observers)
	p.task.scope.Book.ExpectWaits()
	p.task.tally.earlier, _ = p.task.scope.Resume(ctx, nil) // an item takes no lease, which is all that can fail
	p.ctx = loop.WithScope(p.task.recorder.emit(ctx, Event{Kind: TaskStarted}), p.task.scope, &p.task.recorder)
	return p
}

// try runs the item until it meets a limit or ends, which fills in outcome. With last, it only ends it.
func (p *pausingItem) try(last bool, outcome *Item) (r batch.Result) {
	p.task.scope.Book.Waited()
	switch {
	case p.ended != nil:
		p.seats.release(!last)
	case last:
		return p.finish(p.interrupted(), outcome)
	default:
		p.begin()
	}
	select {
	case b := <-p.seats.taken:
		return p.waiting(b)
	case end := <-p.ended:
		if p.ended, p.err = nil, end.err; end.panicked != nil {
			p.finish(end.err, outcome)
			panic(end.panicked)
		}
	}
	b, _ := policy.AsBlocker(p.err)
	if last || !p.canWaitFor(b) {
		return p.finish(p.interrupted(), outcome)
	}
	if p.Rerunnable() {
		return p.waiting(b)
	}
	r = p.finish(p.err, outcome)
	r.Limit = b
	return r
}

// begin starts a pass, on a goroutine of its own so that a call can wait in it without a worker.
func (p *pausingItem) begin() {
	p.tape.Rewind()
	book := p.task.scope.Book
	replayed, _ := book.Writes()
	book.Count(nil, -replayed, 0) // the pass will count them again

	ended := make(chan passEnd, 1)
	p.ended = ended
	go func() {
		end := passEnd{err: scope.ErrPanicked}
		defer func() {
			end.panicked = recover()
			ended <- end
		}()
		end.err = loop.Apart(p.ctx, p.pass, func(ctx context.Context, _ *scope.Scope) error { return p.work(ctx) })
	}()
}

// interrupted returns the last pass's error, and with a limit also what has ended the wait for it.
func (p *pausingItem) interrupted() error {
	if b, _ := policy.AsBlocker(p.err); batch.Waitable(b) && p.ctx.Err() != nil {
		return fmt.Errorf("%w; the pause has ended: %w", p.err, p.ctx.Err())
	}
	return p.err
}

func (p *pausingItem) waiting(b *policy.Blocker) batch.Result {
	before := p.saved
	p.saved = max(before, p.tape.Finished())
	return batch.Result{Limit: b, Waiting: true, Advanced: p.saved > before, Charged: p.newCharges()}
}

func (p *pausingItem) finish(err error, outcome *Item) batch.Result {
	p.seats.release(false)
	p.tape.Close()
	outcome.Receipt, outcome.Err = p.task.finish(p.ctx, err)
	p.ctx, p.work, p.err = nil, nil, nil // its receipt keeps the item
	return batch.Result{Failed: outcome.Err != nil, Charged: p.newCharges()}
}

func (p *pausingItem) newCharges() budget.Amount {
	p.task.mu.Lock()
	defer p.task.mu.Unlock()
	added := p.task.tally.charged.Minus(p.charged)
	p.charged = p.task.tally.charged
	return added
}

// canWaitFor reports whether time may cure b. It cannot if b only repeats the hard stop of a task around
// the batch, even one that a limit has caused.
func (p *pausingItem) canWaitFor(b *policy.Blocker) bool {
	halt := p.task.scope.Book.Stopped()
	return batch.Waitable(b) && (halt == nil || !errors.Is(b, halt))
}

func (p *pausingItem) Rerunnable() bool { return p.task.scope.Book.Rerunnable() }

func (p *pausingItem) SitOut(ctx context.Context, b *policy.Blocker, deadline time.Time) bool {
	earliest := b.ReadyAt
	if earliest.IsZero() {
		earliest = time.Now().Add(batch.FirstGap)
	}
	inTime := deadline.IsZero() || earliest.Before(deadline)
	return inTime && p.canWaitFor(b) && p.seats.sit(ctx, b)
}

// seats hold the calls of one item that wait in their places.
type seats struct {
	// taken has the stop of the first to sit down.
	taken chan *policy.Blocker

	mu sync.Mutex
	// over is closed when their wait is.
	over   chan struct{}
	closed bool
}

// sit waits to be released, and reports whether the call may go on.
func (s *seats) sit(ctx context.Context, b *policy.Blocker) bool {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return false
	}
	if s.over == nil {
		s.over = make(chan struct{})
		s.taken <- b
	}
	over := s.over
	s.mu.Unlock()
	select {
	case <-over:
	case <-ctx.Done():
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.closed
}

// release ends the wait. Unless the calls may go on, none waits again.
func (s *seats) release(goOn bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.over != nil {
		close(s.over)
	}
	s.over, s.closed = nil, s.closed || !goOn
	select {
	case <-s.taken:
	default:
	}
}

// absorbs reports whether e is the unsent stop of a call whose item will wait, and so is no news.
func (r *recorder) absorbs(e *loop.Event) bool {
	if e.Kind != loop.CallStopped || r.task == nil || r.task.scope.Pauser == nil {
		return false
	}
	return e.Blocker.Attempts == 0 && batch.Waitable(e.Blocker)
}
