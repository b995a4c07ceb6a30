package scope

import (
	"context"

	"github.com/retrywise-go/retrywise/internal/checkpoint"
	"github.com/retrywise-go/retrywise/resume"
)

// A Memo keeps something besides results that decides which path a run takes, such as the provider
// that it fell back to, so that a rerun can take the same one. Each Memo must end with
// [Memo.Keep] or [Memo.Drop]. Outside a task with a store, it keeps nothing.
type Memo struct {
	// Value is what was last saved, by this run or an earlier one.
	Value string
	// Binding is set if an earlier run saved Value, and went on to a write that this run has yet to
	// reach. The Memo then stays as it is.
	Binding bool

	slot  *checkpoint.Slot
	trail *Trail
}

// Fingerprinted stands for an input whose fingerprint has been taken, so that it is not read again.
type Fingerprinted resume.Fingerprint

// FingerprintOf is [resume.FingerprintOf] for an input that may be [Fingerprinted].
func FingerprintOf(input any) (resume.Fingerprint, error) {
	if f, taken := input.(Fingerprinted); taken {
		return resume.Fingerprint(f), nil
	}
	return resume.FingerprintOf(input)
}

// Memo returns the next Memo with this name and input. Inputs that have no fingerprint count as the same.
func (at Position) Memo(name string, input any) Memo {
	if !at.Stored() {
		return Memo{}
	}
	fingerprint, _ := FingerprintOf(input)
	slot := at.Checkpoints.Claim("memo "+name, resume.Choice, fingerprint)
	saved, _ := slot.Saved()
	return Memo{Value: string(saved), Binding: len(saved) > 0 && slot.LedToWrite(), slot: slot, trail: at.Trail}
}

// Save records value at once.
func (m *Memo) Save(ctx context.Context, value string) {
	if m.slot != nil && !m.Binding && value != m.Value {
		m.Value = value
		m.slot.Save(ctx, []byte(value))
	}
}

// Keep ends the Memo. Unless it has led to a write already, a failure drops it with the replies.
func (m *Memo) Keep(wrote bool) {
	if m.slot != nil && m.Value != "" && !wrote {
		m.trail.Add(m.slot)
	}
}

// Drop ends the Memo of work that failed, and passes its place to the next with its name and input.
func (m *Memo) Drop(ctx context.Context) {
	switch {
	case m.slot == nil:
	case m.Binding:
		m.slot.Leave()
	default:
		checkpoint.Drop(ctx, m.slot)
	}
}
