package langchain

import (
	"context"
	"sync"

	"github.com/tmc/langchaingo/llms"

	"github.com/retrywise-go/retrywise/internal/loop"
)

// A relay passes a call's chunks to the caller's streaming funcs, and keeps count.
type relay struct {
	// caller is the context that the funcs are given, as it is without us. A model call that they make
	// is then a call of its own.
	caller    context.Context
	chunk     func(ctx context.Context, chunk []byte) error
	reasoning func(ctx context.Context, reasoning, chunk []byte) error

	mu    sync.Mutex // held during each chunk, so that none is still in flight when the call returns
	bytes int
	err   error // with which the caller ended the stream
}

// attach returns the option that streams an attempt through r, until live ends. a is nil for a
// replay. It never switches streaming on.
func (r *relay) attach(live context.Context, a *loop.Attempt, entry *loop.Entry) llms.CallOption {
	if r.chunk == nil && r.reasoning == nil {
		return func(*llms.CallOptions) {}
	}
	ctx := unwatched(loop.Beside(r.caller, a))
	pass := func(size int, deliver func() error) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		// After the attempt, an error would leave the Mistral client's reader blocked for ever.
		if r.err != nil || live.Err() != nil {
			return r.err
		}
		if entry != nil && !mayPass(entry, size) {
			return nil
		}
		if a != nil && size > 0 {
			a.Deliver()
		}
		r.bytes += size
		r.err = deliver()
		return r.err
	}
	return func(o *llms.CallOptions) {
		if r.chunk != nil {
			o.StreamingFunc = func(_ context.Context, chunk []byte) error {
				return pass(len(chunk), func() error { return r.chunk(ctx, chunk) })
			}
		}
		if r.reasoning != nil {
			o.StreamingReasoningFunc = func(_ context.Context, reasoning, chunk []byte) error {
				return pass(len(reasoning)+len(chunk), func() error { return r.reasoning(ctx, reasoning, chunk) })
			}
		}
	}
}

// replay streams a checkpointed response, as one chunk.
func (r *relay) replay(resp *llms.ContentResponse) {
	o := optionsOf([]llms.CallOption{r.attach(r.caller, nil, nil)})
	for _, c := range choices(resp) { // the relay keeps any error
		if o.StreamingFunc != nil {
			_ = o.StreamingFunc(r.caller, []byte(c.Content))
		}
		if o.StreamingReasoningFunc != nil {
			_ = o.StreamingReasoningFunc(r.caller, []byte(c.ReasoningContent), []byte(c.Content))
		}
	}
}

// begun reports whether any output has reached the caller.
func (r *relay) begun() bool { return r.tokens() > 0 }

// tokens estimates the output that has reached the caller, at four bytes to a token.
func (r *relay) tokens() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return int64(r.bytes+3) / 4
}

func (r *relay) refusal() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// mayPass reports whether a chunk of this size, from an attempt in a race, is for the caller. Output claims
// the call. An empty chunk is no output, and must not reach the caller from both sides.
func mayPass(entry *loop.Entry, size int) bool {
	if size == 0 {
		return entry.Won()
	}
	return entry.Win()
}
