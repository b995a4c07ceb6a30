package transport

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"
)

// Options are the settings that may differ between the model calls of one [Transport]. Each is described
// at the field of [Config] that has its name, and a zero field leaves that one in force.
type Options struct {
	FirstOutputTimeout, IdleTimeout, HedgeAfter time.Duration
	WholeStreams                                bool
	FallbackAfter                               time.Duration
	CheckReply                                  func(context.Context, Reply) error
}

// A Reply is a model's whole answer, for a check to judge.
type Reply struct {
	// Model is the one that was asked.
	Model string
	// Text is what it wrote, in any format, with a stream's pieces joined.
	Text string
	// Header and Body are the provider's, decompressed. The check must not keep or change them.
	Header http.Header
	Body   []byte
}

type optionsKey struct{}

// With returns a copy of ctx whose model calls have these options, on top of any that ctx has. They still
// share their lanes and budgets with other calls.
func With(ctx context.Context, o Options) context.Context {
	if outer, ok := ctx.Value(optionsKey{}).(*Options); ok {
		o = o.over(outer)
	}
	return context.WithValue(ctx, optionsKey{}, &o)
}

// over fills o's zero fields from base.
func (o *Options) over(base *Options) Options {
	merged := Options{
		FirstOutputTimeout: cmp.Or(o.FirstOutputTimeout, base.FirstOutputTimeout),
		IdleTimeout:        cmp.Or(o.IdleTimeout, base.IdleTimeout),
		HedgeAfter:         cmp.Or(o.HedgeAfter, base.HedgeAfter),
		WholeStreams:       o.WholeStreams || base.WholeStreams,
		FallbackAfter:      cmp.Or(o.FallbackAfter, base.FallbackAfter),
		CheckReply:         o.CheckReply,
	}
	if o.CheckReply == nil {
		merged.CheckReply = base.CheckReply
	}
	return merged
}

func (o *Options) validate() error {
	switch {
	case o.FirstOutputTimeout < 0:
		return fmt.Errorf("FirstOutputTimeout is negative (%v)", o.FirstOutputTimeout)
	case o.IdleTimeout < 0:
		return fmt.Errorf("IdleTimeout is negative (%v)", o.IdleTimeout)
	}
	return nil
}

// unchecked are the options of the calls that a check makes, which would otherwise be checked without end.
var unchecked = Options{CheckReply: func(context.Context, Reply) error { return nil }}

// holdsStreams reports whether a stream is held to its end. One that is checked must be.
func (o *Options) holdsStreams() bool { return o.WholeStreams || o.CheckReply != nil }

const (
	defaultFirstOutputTimeout = 10 * time.Minute
	defaultIdleTimeout        = 30 * time.Minute
)

// awaitsReasoning reports whether IdleTimeout takes over when a model begins to reason. It does not if it
// is the shorter, or if the caller has asked for a quick first output.
func (o *Options) awaitsReasoning() bool {
	return defaultFirstOutputTimeout <= o.FirstOutputTimeout && o.FirstOutputTimeout < o.IdleTimeout
}

// allowing returns o for a caller who has given its SDK this long for an attempt, and means it to have that.
func (o *Options) allowing(timeout time.Duration) *Options {
	if timeout <= defaultFirstOutputTimeout || o.FirstOutputTimeout != defaultFirstOutputTimeout {
		return o
	}
	// Whole minutes keep the calls of one client alike, for the races that compare them.
	longer := Options{FirstOutputTimeout: timeout.Truncate(time.Minute) + time.Minute}
	return new(longer.over(o))
}

// options returns those of a call that has none of its own.
func (c *Config) options() *Options {
	return &Options{
		FirstOutputTimeout: cmp.Or(c.FirstOutputTimeout, defaultFirstOutputTimeout),
		IdleTimeout:        cmp.Or(c.IdleTimeout, defaultIdleTimeout),
		HedgeAfter:         c.HedgeAfter, WholeStreams: c.WholeStreams, FallbackAfter: c.FallbackAfter, CheckReply: c.CheckReply,
	}
}

// optionsOf returns the options of a call.
func (t *Transport) optionsOf(ctx context.Context) (*Options, error) {
	own, ok := ctx.Value(optionsKey{}).(*Options)
	if !ok {
		return t.options, nil
	}
	return new(own.over(t.options)), own.validate()
}
