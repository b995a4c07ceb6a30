package loop

import (
	"context"

	"github.com/retrywise-go/retrywise/internal/failover"
	"github.com/retrywise-go/retrywise/internal/scope"
)

// A place is all that a context tells a call about where it runs. The zero place is outside any task.
type place struct {
	scope.Position
	recorder Recorder
	// offer is that of the innermost pipeline.
	offer *failover.Offer
	// try is the innermost try of a step, and within the innermost attempt of a request or a model call.
	try    *Try
	within *Attempt
	label  string
	// checking is set inside try's Verify or Check, which only read. aside is set if within's claim is out
	// of reach.
	checking, aside bool
}

// A context holds either a *place or an *Attempt under placeKey.
type placeKey struct{}

var nowhere place

// placeOf returns the place of ctx, which must not be changed.
func placeOf(ctx context.Context) *place {
	switch v := ctx.Value(placeKey{}).(type) {
	case *place:
		return v
	case *Attempt:
		if v.Try != nil {
			return &v.Try.at
		}
		at := *v.leg.run.at
		at.within, at.aside = v, false
		return &at
	}
	return &nowhere
}

func (at place) in(ctx context.Context) context.Context {
	return context.WithValue(ctx, placeKey{}, &at)
}

// PositionOf returns where ctx stands in its scope.
func PositionOf(ctx context.Context) scope.Position { return placeOf(ctx).Position }

// RecorderOf returns the recorder of ctx, or nil.
func RecorderOf(ctx context.Context) Recorder { return placeOf(ctx).recorder }

// TryOf returns the innermost try of a step that ctx is in, or nil.
func TryOf(ctx context.Context) *Try { return placeOf(ctx).try }

// OfferOf returns the offer of the innermost pipeline that ctx is in, or nil.
func OfferOf(ctx context.Context) *failover.Offer { return placeOf(ctx).offer }

// WithScope returns a copy of ctx whose calls belong to s, and are told to rec, which may be nil.
func WithScope(ctx context.Context, s *scope.Scope, rec Recorder) context.Context {
	at := *placeOf(ctx)
	at.Position, at.recorder = s.Top(), rec
	return at.in(ctx)
}

// WithRecorder returns a copy of ctx whose calls are told to rec.
func WithRecorder(ctx context.Context, rec Recorder) context.Context {
	at := *placeOf(ctx)
	at.recorder = rec
	return at.in(ctx)
}

// WithOffer returns a copy of ctx whose model calls run under a pipeline's offer.
func WithOffer(ctx context.Context, o *failover.Offer) context.Context {
	at := *placeOf(ctx)
	at.offer = o
	return at.in(ctx)
}

// WithLabel returns a copy of ctx whose attempts carry label as their step.
func WithLabel(ctx context.Context, label string) context.Context {
	at := *placeOf(ctx)
	at.label = label
	return at.in(ctx)
}

// Checking returns a copy of ctx whose requests only read, whatever their method.
func Checking(ctx context.Context) context.Context {
	at := *placeOf(ctx)
	at.checking = true
	return at.in(ctx)
}

// Beside returns a copy of ctx for the caller's own code that runs during a, such as a streaming
// callback. Its calls never take a's claim, and do not wait for what a holds.
func Beside(ctx context.Context, a *Attempt) context.Context {
	at := *placeOf(ctx)
	at.within, at.aside = a, true
	return at.in(ctx)
}

// Apart runs work in a scope of our own. It has its own hard stop and its errors are restored, as a
// task's are, but it is no task: its calls belong to the task around it, if there is one.
func Apart(ctx context.Context, c scope.Config, work func(context.Context, *scope.Scope) error) (err error) {
	at := placeOf(ctx)
	s := scope.New(ctx, at.Position, c)
	ctx, cancel := s.Bound(ctx)
	defer cancel(nil)
	err = scope.ErrPanicked
	defer func() { err = s.End(ctx, err) }()
	return work(WithScope(ctx, s, at.recorder), s)
}
