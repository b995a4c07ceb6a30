// Package fallback moves work to another provider when the first is limited, and says so.
//
// [Run] reruns a whole pipeline, in any format. For one request in the same format, see the
// transport's routes; for a langchaingo model, see package langchain.
//
// Only a rate limit moves work on, unless the [Plan] asks for more. A real error never does, since
// another provider would only hide it.
package fallback

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/internal/failover"
	"github.com/retrywise-go/retrywise/internal/null"
	"github.com/retrywise-go/retrywise/task"
)

// ErrRejected marks an error as the caller's own verdict on a provider's reply. A pipeline that returns
// one is run again on the next provider:
//
//	return "", fmt.Errorf("%w: no citation", fallback.ErrRejected)
//
// It is also the cause of the stop for a reply that a CheckReply has rejected.
var ErrRejected = failover.ErrRejected

// Capabilities are what a provider can do, or what some work needs, beyond plain text.
type Capabilities struct {
	// StrictOutput is output that is guaranteed to match a JSON schema.
	StrictOutput bool
	Tools        bool
	Images       bool
}

// Covers reports whether c has each capability in needs.
func (c Capabilities) Covers(needs Capabilities) bool {
	return failover.Capabilities(c).Covers(failover.Capabilities(needs))
}

// A Provider is one place where the work can be done.
type Provider struct {
	// Name identifies the provider in a Pin, in results and on receipts.
	Name string
	// Label is its name for people. The default is Name.
	Label string
	// Can is what it declares. The first provider of a plan is the caller's own choice, and need
	// declare nothing.
	Can Capabilities
}

// A Plan says where work may run.
type Plan struct {
	// Providers are tried in order.
	Providers []Provider
	// Needs rules out each alternate that does not declare it.
	Needs Capabilities
	// Pin names the only provider to use. Its stop then names an alternate, but never tries it.
	Pin string
	// OnOutage also moves work on when a provider is unavailable, cuts its replies or is silent for far longer
	// than usual, and OnOverflow when the request is too large for it.
	OnOutage, OnOverflow bool
	// OnAuth also moves it on when a provider refuses the key, and OnMissingModel when it does not serve
	// the model, as after that has been retired.
	OnAuth, OnMissingModel bool
	// After is how long a model call waits for such a failure to pass, before the work moves. The
	// default is 1.5 seconds, or once for a provider's hint of up to 2. Negative is not at all.
	After time.Duration
	// Retractable says that streamed output can be taken back, or is never shown as it arrives. The
	// pipeline may then run again after a stream has delivered output. By default it stops there,
	// since its user would see the text twice.
	Retractable bool
	// Observers are told of each fallback, besides the observers of the task.
	Observers []task.Observer
}

// A Choice says which provider did the work, or was the last to try.
type Choice struct {
	Provider Provider
	// Index is its place in the plan's Providers.
	Index int
	// FellBack reports whether it stood in for another.
	FellBack bool
}

// Validate returns an error that names the first invalid field, or nil.
func (p *Plan) Validate() error {
	if slices.ContainsFunc(p.Observers, null.Is) {
		return errors.New("Observers has a nil entry")
	}
	return p.plan().Validate()
}

func (p *Plan) plan() *failover.Plan {
	plan := &failover.Plan{
		Needs: failover.Capabilities(p.Needs), Pin: p.Pin, Retractable: p.Retractable,
		Moves: failover.Moves{Outage: p.OnOutage, Overflow: p.OnOverflow, Auth: p.OnAuth, MissingModel: p.OnMissingModel, After: p.After},
	}
	for _, provider := range p.Providers {
		plan.Providers = append(plan.Providers, failover.Provider{
			Name: provider.Name, Label: provider.Label, Can: failover.Capabilities(provider.Can),
		})
	}
	return plan
}

// Pinned returns a copy of ctx whose calls stay with their first provider: they take no route, and
// no plan moves them. Their stops name the alternate instead. A plan with a Pin does this for its
// pipeline.
func Pinned(ctx context.Context) context.Context { return failover.Pinned(ctx) }
