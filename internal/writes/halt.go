package writes

import (
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// A hardStop keeps a task that has gone wrong from changing more state, or reading as done.
type hardStop struct {
	// cause is the first stop after which the task makes no more writes. It holds a Blocker.
	cause error
	// total extends the stop to reads and model calls.
	total bool
	// lifts is when a pause ends. It is zero for any other stop.
	lifts time.Time
	// poll is set if the cause is a read that failed twice alike. Its success lifts the stop.
	poll resume.Fingerprint

	// pause is the latest pause, and paused when it began. The calls of that time end with it.
	pause  *policy.Blocker
	paused time.Time
}

// inForce returns the cause, after lifting a pause that is over.
func (h *hardStop) inForce() error {
	if !h.lifts.IsZero() && !time.Now().Before(h.lifts) {
		h.cause, h.total, h.lifts = nil, false, time.Time{}
	}
	return h.cause
}

// Halt refuses the task's later writes because of a step's failure, unless it has stopped already.
// If poll is not zero, the success of the read with that signature lifts the stop.
func (b *Book) Halt(cause error, poll resume.Fingerprint) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if h := &b.hardStop; h.inForce() == nil {
		h.cause, h.poll = cause, poll
	}
}

// Stop refuses each later call and step of the task.
func (b *Book) Stop(cause *policy.Blocker) {
	b.mu.Lock()
	defer b.mu.Unlock()
	h := &b.hardStop
	if h.cause == nil || !h.lifts.IsZero() {
		h.cause = cause
	}
	h.total, h.lifts, h.poll = true, time.Time{}, resume.Fingerprint{}
}

// Pause is [Book.Stop] for the calls in progress, and for those that begin before the given time. It
// does nothing to a task that has stopped already.
func (b *Book) Pause(cause *policy.Blocker, until time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now := time.Now(); b.hardStop.inForce() == nil && now.Before(until) {
		b.hardStop = hardStop{cause: cause, total: true, lifts: until, pause: cause, paused: now}
	}
}

// Resolve lifts the hard stop and the task's doubts, and declares a change. The record of a write in
// doubt in a store is untouched.
func (b *Book) Resolve(what string) {
	b.Declare(what)
	b.mu.Lock()
	defer b.mu.Unlock()
	for signature := range b.doubts {
		b.setDoubt(signature, false)
	}
	b.hardStop = hardStop{}
}

// OwnStop returns the task's own hard stop, or nil.
func (b *Book) OwnStop() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.hardStop.inForce()
}

// Stopped returns the hard stop of the task or of a task around it, or nil.
func (b *Book) Stopped() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.stopFor(true)
}

func (b *Book) stopFor(write bool) error {
	for ; b != nil; b = b.parent {
		if cause := b.hardStop.inForce(); cause != nil && (write || b.hardStop.total) {
			return cause
		}
	}
	return nil
}

// Refusal returns the stop of a write or a read, begun at the given time, that a hard stop forbids.
// It names the first failure, which is also its Cause. It is nil if the call may go on.
func (b *Book) Refusal(write bool, began time.Time) *policy.Blocker {
	b.mu.Lock()
	cause := b.stopFor(write)
	if h := &b.hardStop; cause == nil && h.pause != nil && !began.After(h.paused) {
		cause = h.pause
	}
	b.mu.Unlock()
	if cause == nil {
		return nil
	}
	first, _ := policy.AsBlocker(cause)
	refusal := *first
	refusal.Op, refusal.Attempts, refusal.Cause = "", 0, cause
	refusal.Reason = "was refused, because the task stopped when " + strings.TrimSpace(first.Op+" "+first.Reason)
	return &refusal
}
