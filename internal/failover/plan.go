// Package failover chooses the next provider when one is limited. It is the one way in which a
// transport's routes, a wrapped model's alternates and a pipeline's plan move work.
//
// An [Order] takes some work through a [Plan], one provider after another. While a provider has the
// work, an [Offer] tells its calls who could take over, so that they do not wait long for a limit.
package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

// Capabilities is fallback.Capabilities.
type Capabilities struct{ StrictOutput, Tools, Images bool }

// Covers reports whether c has each capability in needs.
func (c Capabilities) Covers(needs Capabilities) bool {
	lacking := Capabilities{
		StrictOutput: needs.StrictOutput && !c.StrictOutput,
		Tools:        needs.Tools && !c.Tools,
		Images:       needs.Images && !c.Images,
	}
	return lacking == Capabilities{}
}

// A Provider is one place where the work can be done.
type Provider struct {
	Name, Label string
	Can         Capabilities
}

// Moves says what moves work on besides a limit and a rejected reply, which always do.
type Moves struct {
	Outage, Overflow, Auth, MissingModel bool
	// After is how long a call first waits for such a failure to pass. Negative is not at all, and 0
	// is the default.
	After time.Duration
}

const (
	// defaultWait leaves the alternate time to answer within two seconds.
	defaultWait = 1500 * time.Millisecond
	// defaultHint is a wait that costs less than a move, which loses the prompt's cache and the model.
	defaultHint = 2 * time.Second
)

// Waits returns how long a call waits in all before it moves, and the longest hint that it waits out once.
func (m *Moves) Waits() (wait, hint time.Duration) {
	if m.After == 0 {
		return defaultWait, defaultHint
	}
	return max(m.After, 0), max(m.After, 0)
}

// On reports whether a failure of class c moves work on.
func (m *Moves) On(c policy.Class) bool {
	switch c {
	case policy.Unavailable, policy.Truncated:
		return m.Outage
	case policy.TooLarge:
		return m.Overflow
	case policy.Auth:
		return m.Auth
	default:
		return c.RateLimit()
	}
}

// A Plan says where some work may run.
type Plan struct {
	// Providers are tried in order. The first is the caller's own choice, and need declare nothing.
	Providers []Provider
	Needs     Capabilities
	// Work, if set, gives Needs in a plan with no Pin. It is asked at most once, and only if the work may
	// have to move.
	Work Work
	// Pin names the only provider to use.
	Pin   string
	Moves Moves
	// Retractable is set if the work may move even after it has streamed output to its caller.
	Retractable bool
}

// Work is work whose needs take time to find.
type Work interface {
	// Needs also reports whether the work is tied to its first provider. Any goroutine may call it.
	Needs() (needs Capabilities, tied bool)
}

// Validate returns an error that names the first invalid field, or nil.
func (p *Plan) Validate() error {
	if len(p.Providers) == 0 {
		return errors.New("Providers is empty")
	}
	for i, provider := range p.Providers {
		if provider.Name == "" {
			return fmt.Errorf("Providers[%d].Name is empty", i)
		}
		if p.index(provider.Name) < i {
			return fmt.Errorf("Providers[%d].Name repeats %q", i, provider.Name)
		}
	}
	switch i := p.index(p.Pin); {
	case p.Pin == "":
	case i < 0:
		return fmt.Errorf("Pin is %q, which is not among the Providers", p.Pin)
	case !p.eligible(i):
		return fmt.Errorf("Pin is %q, which does not declare all that the work Needs", p.Pin)
	}
	return nil
}

func (p *Plan) index(name string) int {
	return slices.IndexFunc(p.Providers, func(provider Provider) bool { return provider.Name == name })
}

func (p *Plan) eligible(i int) bool { return i == 0 || p.Providers[i].Can.Covers(p.Needs) }

type pinnedKey struct{}

// Pinned returns a copy of ctx whose work stays with its first provider.
func Pinned(ctx context.Context) context.Context { return context.WithValue(ctx, pinnedKey{}, true) }
