package fallback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/internal/failover"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/task"
)

// A Result is what a pipeline made, and where. Beside an error, its Value is zero.
type Result[T any] struct {
	Value T
	Choice
}

// Run runs pipeline on the first provider of the plan that is not limited. All its tries belong to
// the task of ctx, and share that task's deadline and budget. A provider whose lane is closed costs no
// request, and gets the work back when it reopens.
//
// While an alternate remains, a model call waits for a limit only as [Plan.After] says. Once the
// pipeline has begun a write, or a stream has delivered output, there is no alternate, since a rerun
// would repeat it; see [Plan.Retractable]. The limit of a tool, or of an embedding, moves nothing.
//
// If the pipeline's error holds a real error beside a limit, Run returns the real one. If every
// provider is limited, it runs the pipeline once more on one that it left only to spare a wait. Failing
// that, it returns the stop of the one that will be ready first.
//
// FellBack is also set if a route, or a plan inside the pipeline, stood in for the provider.
func Run[T any](ctx context.Context, p Plan, pipeline func(context.Context, Provider) (T, error)) (Result[T], error) {
	if err := p.Validate(); err != nil {
		return Result[T]{}, fmt.Errorf("retrywise: fallback.Plan.%w", err)
	}
	if p.Pin != "" {
		ctx = Pinned(ctx)
	}
	order, move := failover.Start(ctx, p.plan(), loop.PositionOf(ctx).Memo("provider", nil), nil)
	for {
		if move != nil {
			loop.RecordMove(task.WithObservers(ctx, p.Observers...), *move)
		}
		if wait := order.Wait(); wait > 0 {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
			}
		}
		var value T
		offer := order.Offer(ctx, loop.OfferOf(ctx))
		// Each try has a hard stop of its own, so that one provider's failure does not stop the next.
		err := loop.Apart(ctx, scope.Config{}, func(ctx context.Context, try *scope.Scope) (err error) {
			offer.Writes = try.Book
			value, err = pipeline(loop.WithOffer(ctx, offer), p.choice(order).Provider)
			return restoreStages(try, err, offer)
		})
		if err == nil {
			order.End(ctx, true, offer.Wrote())
			choice := p.choice(order)
			if choice.FellBack = choice.FellBack || offer.Moved(); choice.FellBack {
				loop.OfferOf(ctx).NoteMove()
			}
			return Result[T]{value, choice}, nil
		}
		limit, err := sift(err, offer)
		if move = nil; limit != nil {
			move, err = order.Leave(ctx, offer, limit)
		}
		if move == nil {
			order.End(ctx, false, offer.Wrote())
			return Result[T]{Choice: p.choice(order)}, err
		}
	}
}

func (p *Plan) choice(order *failover.Order) Choice {
	provider := p.Providers[order.Index()]
	provider.Label = cmp.Or(provider.Label, provider.Name)
	return Choice{Provider: provider, Index: order.Index(), FellBack: order.FellBack()}
}

// restoreStages restores the stop of each stage by itself, if any met a limit. Restored as a whole,
// the error would become that one stop, which would hide the rest.
func restoreStages(try *scope.Scope, err error, offer *failover.Offer) error {
	if err == nil {
		return nil
	}
	parts := stages(err)
	for i, part := range parts {
		parts[i] = try.Restore(part)
	}
	if len(parts) > 1 && slices.ContainsFunc(parts, func(part error) bool { return offer.Limit(part) != nil }) {
		return errors.Join(parts...)
	}
	return err
}

// sift returns the limit that will pass last, if the provider's limits are all that went wrong.
// Otherwise it returns the error to report, which leaves out any such limit, so that nobody waits in
// vain for it to pass.
func sift(err error, offer *failover.Offer) (last *failover.Limit, _ error) {
	var others []error
	for _, stage := range stages(err) {
		switch l := offer.Limit(stage); {
		case l == nil || offer.Foreign(l):
			others = append(others, stage)
		case last == nil || l.Outlasts(last):
			last = l
		}
	}
	switch {
	case last == nil:
		return nil, err
	case len(others) == 0:
		return last, nil
	case len(others) == 1:
		return nil, others[0]
	default:
		return nil, errors.Join(others...)
	}
}
