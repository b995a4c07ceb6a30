package classify

import "github.com/retrywise-go/retrywise/internal/null"

// maxErrors bounds a walk over wrapped errors, which may form a cycle.
const maxErrors = 10_000

// unwrap returns the errors that err wraps or joins, without nil ones.
func unwrap(err error) []error {
	var all, inner []error
	guarded(func() {
		switch err := err.(type) {
		case interface{ Unwrap() []error }:
			all = err.Unwrap()
		case interface{ Unwrap() error }:
			all = []error{err.Unwrap()}
		}
	})
	for _, e := range all {
		if !null.Is(e) {
			inner = append(inner, e)
		}
	}
	return inner
}

// walk returns err and all the errors under it, outermost first. It reports false if they
// have no end; their Error methods may then recurse for ever, and must not be called.
func walk(err error) (all []error, finite bool) {
	if null.Is(err) {
		return nil, true
	}
	all = []error{err}
	for i := 0; i < len(all); i++ {
		if len(all) > maxErrors {
			return all[:maxErrors], false
		}
		all = append(all, unwrap(all[i])...)
	}
	return all, true
}

// Find is [errors.AsType] for errors that may form a cycle, hold a nil pointer or panic. It returns
// the zero T if there is none.
func Find[T comparable](err error) (none T) {
	all, _ := walk(err)
	for _, e := range all {
		if found := As[T](e); found != none {
			return found
		}
	}
	return none
}

// As is [Find] for err alone, without the errors under it.
func As[T comparable](err error) T {
	if found, ok := err.(T); ok {
		return found
	}
	var none T
	if err, ok := err.(interface{ As(any) bool }); ok {
		var found T
		guarded(func() { err.As(&found) })
		return found
	}
	return none
}

// guarded calls the methods of someone else's error, many of which panic on a half-filled value.
// What such a method would have told stays unknown.
func guarded(call func()) {
	defer func() { _ = recover() }()
	call()
}

func textOf(err error) (text string) {
	guarded(func() { text = err.Error() })
	return text
}
