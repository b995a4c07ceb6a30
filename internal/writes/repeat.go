package writes

import (
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// These bound the memory of a task that never ends.
const (
	maxSignatures = 10_000
	maxVariants   = 8
)

// An Identity tells identical calls from others.
type Identity struct {
	// Signature covers what the call asks for: a request's address and body, or a step's name and
	// input. It is zero if that cannot be read.
	Signature resume.Fingerprint
	// Variant covers how it asks: the credential and the headers. Another variant may succeed where
	// this one failed, but it would make the same write.
	Variant resume.Fingerprint
	// Address covers a request without its body, which can be known before the body is read.
	Address resume.Fingerprint
	// Prompt covers the body alone.
	Prompt resume.Fingerprint
}

// Known reports whether the call can be told from others.
func (id *Identity) Known() bool { return id.Signature != resume.Fingerprint{} }

// A Failure is the record of a call that failed by itself. It keeps an outer loop from giving an
// identical call fresh attempts.
type Failure struct {
	Blocker policy.Blocker
	// Fingerprint is the same for failures of one kind.
	Fingerprint string
	// Attempts counts those of all the identical calls together.
	Attempts int

	variant resume.Fingerprint
	again   Opening
	opens   time.Time // when AfterWait lets one attempt go
	task    *Book
	changed bool
	change  string
}

type failures struct {
	bySignature map[resume.Fingerprint][]*Failure // one for each variant
	addresses   map[resume.Fingerprint]struct{}
}

// A Standing is what a book knows of a call that is about to be made. The zero Standing is a new call.
type Standing struct {
	// Earlier is the failure of an identical call. This one then has a single attempt.
	Earlier *Failure
	// Changed is set if such a call failed, and something has changed since. Change is what was declared.
	Changed bool
	Change  string
	// Refusal is set if the call must not be sent.
	Refusal *policy.Blocker
}

// HasFailures reports whether any call is on record.
func (b *Book) HasFailures() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.failures.bySignature) > 0
}

// FailedAt reports whether a request to this address has been on record.
func (b *Book) FailedAt(address resume.Fingerprint) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, failed := b.failures.addresses[address]
	return failed
}

// Consult returns the standing of a call. One that may be polling is never refused. While a call has
// its single attempt, others like it are refused, for at most hold.
func (b *Book) Consult(id *Identity, polling bool, now time.Time, hold time.Duration) Standing {
	b.mu.Lock()
	defer b.mu.Unlock()
	variants := b.failures.bySignature[id.Signature]
	i := slices.IndexFunc(variants, func(f *Failure) bool { return f.again&AfterChange == 0 || f.variant == id.Variant })
	if i < 0 {
		return Standing{Changed: len(variants) > 0}
	}
	f := variants[i]
	if f.changed {
		delete(b.failures.bySignature, id.Signature)
		return Standing{Changed: true, Change: f.change}
	}
	standing := Standing{Earlier: new(*f)}
	switch {
	case polling:
	case f.again&AfterWait != 0 && !now.Before(f.opens):
		f.opens = now.Add(hold)
	default:
		standing.Refusal = f.refusal()
	}
	return standing
}

func (f *Failure) refusal() *policy.Blocker {
	b := f.Blocker
	if b.Stop != policy.StopInDoubt {
		b.Stop = policy.StopRepeat
	}
	b.Attempts, b.Reason = f.Attempts, "was not tried again, since nothing has changed: it "+b.Reason
	b.Unchanged = "the input and the credential"
	return &b
}

// Remember records, in keeper, the failure of a call that b's task made. table gives its next backoff.
func (b *Book) Remember(keeper *Book, id *Identity, f Failure, table *policy.Table, now time.Time) {
	state := StateOf(&f.Blocker)
	if !id.Known() || state.Again == Always {
		return
	}
	wait, _ := table.Wait(policy.Failure{Class: f.Blocker.Class, ReadyAt: f.Blocker.ReadyAt}, max(f.Attempts, 2), now)
	f.variant, f.again, f.opens, f.task = id.Variant, state.Again, now.Add(min(wait, state.LongestWait)), b
	b.mu.Lock()
	defer b.mu.Unlock()
	keeper.failures.add(id, &f)
	if keeper == b.root && f.again&AfterWait != 0 {
		b.noteWait(id)
	}
}

func (fs *failures) add(id *Identity, f *Failure) {
	variants, known := fs.bySignature[id.Signature]
	if fs.bySignature == nil {
		*fs = failures{map[resume.Fingerprint][]*Failure{}, map[resume.Fingerprint]struct{}{}}
	}
	if !known && len(fs.bySignature) >= maxSignatures {
		return
	}
	// A write in doubt stands for every variant, and only another such write replaces it.
	if f.again == AfterVouching {
		variants = nil
	} else if len(variants) > 0 && variants[0].again == AfterVouching {
		return
	}
	variants = slices.DeleteFunc(variants, func(old *Failure) bool { return old.variant == f.variant })
	if len(variants) == maxVariants {
		variants = variants[1:]
	}
	fs.bySignature[id.Signature] = append(variants, f)
	if len(fs.addresses) < maxSignatures {
		fs.addresses[id.Address] = struct{}{}
	}
}

// Succeeded clears keeper's record of a call that b's task made, and lifts a hard stop that was only
// its polling. keeper may be nil. doubt is set if one of the call's writes was lost all the same.
func (b *Book) Succeeded(keeper *Book, id *Identity, doubt bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if keeper != nil {
		delete(keeper.failures.bySignature, id.Signature)
	}
	b.setDoubt(id.Signature, doubt)
	if h := &b.hardStop; id.Known() && h.poll == id.Signature {
		h.cause, h.poll = nil, resume.Fingerprint{}
	}
}

// Declare notes that something outside the input has changed, so that the calls that have failed may
// be tried afresh. A task cannot vouch for a write in doubt that was made outside it.
func (b *Book) Declare(what string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changes++
	for keeper := b; keeper != nil; keeper = keeper.parent {
		for _, variants := range keeper.failures.bySignature {
			for _, f := range variants {
				if f.again&AfterChange != 0 || b.encloses(f.task) {
					f.changed, f.change = true, what
				}
			}
		}
	}
}

// Changes returns how many changes were declared in b, and in the books around it.
func (b *Book) Changes() (n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ; b != nil; b = b.parent {
		n += b.changes
	}
	return n
}
