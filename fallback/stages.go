package fallback

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/retrywise-go/retrywise/internal/classify"
	"github.com/retrywise-go/retrywise/policy"
)

// stages splits err into the errors of the stages that failed side by side. One that was only
// cancelled, as its sibling failed, is left out.
func stages(err error) []error {
	var parts []error
	for e := err; e != nil && parts == nil; e = errors.Unwrap(e) {
		switch e := e.(type) {
		case *policy.Blocker:
			return []error{err}
		case interface{ Unwrap() []error }:
			parts = withoutLabels(e.Unwrap(), err.Error())
		}
	}
	if parts == nil {
		for _, text := range classify.Unflatten(err.Error()) {
			parts = append(parts, errors.New(text))
		}
		if len(parts) < 2 {
			parts = []error{err}
		}
		return slices.DeleteFunc(parts, cancelled)
	}
	var all []error
	for _, part := range parts {
		all = append(all, stages(part)...)
	}
	return all
}

func cancelled(err error) bool {
	_, stopped := policy.AsBlocker(err)
	return !stopped && (errors.Is(err, context.Canceled) || classify.SoundsCancelled(err.Error()))
}

// withoutLabels drops each sentinel that only names its neighbour, as in "%w: %w".
func withoutLabels(members []error, text string) []error {
	members = slices.DeleteFunc(slices.Clone(members), func(err error) bool { return err == nil })
	var kept []error
	for i, member := range members {
		if i+1 == len(members) || recognised(member) || !strings.Contains(text, member.Error()+": "+members[i+1].Error()) {
			kept = append(kept, member)
		}
	}
	return kept
}

// recognised reports whether err holds a stop or names a status, and so is a failure of its own.
func recognised(err error) bool {
	_, stopped := policy.AsBlocker(err)
	return stopped || classify.NamedStatus(err) != 0
}
