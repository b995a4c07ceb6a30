// Package blame finds a call's stop again in the error that a client, or the caller, has made of it.
//
// Most SDKs turn a stop into an error of their own, and some into bare text. A [Memory] keeps the
// stops of a task or a step, and [Stop.Explain] puts the right one back into the error.
package blame

import (
	"errors"
	"slices"
	"strings"

	"github.com/retrywise-go/retrywise/internal/classify"
	"github.com/retrywise-go/retrywise/internal/redact"
	"github.com/retrywise-go/retrywise/policy"
)

// A Stop is how a call ended, with what is needed to recognise it in an error. It never changes once
// it is in a [Memory].
type Stop struct {
	Blocker *policy.Blocker
	// Failure is that of the call's last attempt.
	Failure policy.Failure
	Quote   Quote
	// Declined is set if the call did not retry only because it could not tell that this was safe.
	Declined bool
	// Cut is set if it did not retry because its stream had begun to reach the caller.
	Cut bool
	// Doubt is set if it may have changed state.
	Doubt bool
	// Generation is set if it is the stop of a model's reply, and not a tool's or an embedding's.
	Generation bool
}

// A Quote is what a provider said in an error. It is matched against errors, and never recorded.
type Quote struct {
	// Message is the provider's own message, or empty.
	Message string
	// Private is set if the provider repeated a credential or part of the request. The client's
	// error text is then kept out of ours.
	Private bool
	// Secrets are the request's credentials, for a reply that could not be checked for them.
	Secrets []string
}

// shortestQuote keeps a message such as "error" from matching every error.
const shortestQuote = 8

// toldBy reports whether err, which holds no Blocker, is this stop in other words: it has the
// provider's message, wraps the stop's cause, or names its status. A mere number is no status.
func (s *Stop) toldBy(err error, text string, status int) bool {
	switch {
	case len(s.Quote.Message) >= shortestQuote && strings.Contains(text, s.Quote.Message):
		return true
	case s.Failure.Status != 0:
		return s.Failure.Status == status
	}
	return s.Blocker.Cause != nil && errors.Is(err, s.Blocker.Cause)
}

// find returns the stop that err stands for: one of these, latest first, or a Blocker that it holds.
func find(stops []*Stop, err error) *Stop {
	if b, held := policy.AsBlocker(err); held {
		return findHeld(stops, err, b)
	}
	if len(stops) == 0 {
		return nil
	}
	text, status := err.Error(), classify.NamedStatus(err)
	for _, s := range slices.Backward(stops) {
		if s.toldBy(err, text, status) {
			return s
		}
	}
	return nil
}

func findHeld(stops []*Stop, err error, b *policy.Blocker) *Stop {
	line := b.Error()
	for _, s := range slices.Backward(stops) {
		if s.Blocker == b || s.Blocker.Error() == line {
			return s
		}
	}
	// What a rebuilt Blocker was flattened with is unknown, and may be private.
	_, typed := errors.AsType[*policy.Blocker](err)
	return &Stop{Blocker: b, Quote: Quote{Private: !typed}, Doubt: b.Stop == policy.StopInDoubt, Generation: true}
}

// Explain returns an error that is both the stop and err, and whose text is safe to log.
func (s *Stop) Explain(err error) error {
	if err == nil {
		return s.Blocker
	}
	line, original := s.Blocker.Error(), err.Error()
	text := redact.Credentials(string(redact.Secrets([]byte(original), s.Quote.Secrets)))
	switch {
	case s.Quote.Private:
		text = line
	case !strings.Contains(text, line):
		text = line + ": " + text
	}
	if held, typed := errors.AsType[*policy.Blocker](err); typed && held.Error() == line {
		if text == original {
			return err
		}
		return &stopError{text, err}
	}
	b := *s.Blocker
	if b.Cause == nil || errors.Is(err, b.Cause) {
		b.Cause = err
	} else if !errors.Is(b.Cause, err) {
		b.Cause = errors.Join(err, b.Cause)
	}
	return &stopError{text, &b}
}

// A stopError gives safe text to an error that holds a Blocker.
type stopError struct {
	text string
	err  error
}

func (e *stopError) Error() string { return e.text }
func (e *stopError) Unwrap() error { return e.err }

// Recordable returns the Blocker in err without its Cause, which may hold a provider's text, or nil.
func Recordable(err error) *policy.Blocker {
	b, ok := policy.AsBlocker(err)
	if !ok {
		return nil
	}
	bare := *b
	bare.Cause = nil
	return &bare
}

// An OwnError marks the permanent failure of a step or of a tool's request, as against a provider's.
type OwnError struct{ Err error }

func (e OwnError) Error() string { return e.Err.Error() }
func (e OwnError) Unwrap() error { return e.Err }

// IsOwn reports whether err holds an [OwnError].
func IsOwn(err error) bool {
	_, own := errors.AsType[OwnError](err)
	return own
}
