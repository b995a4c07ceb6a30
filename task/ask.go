package task

import "context"

// Ask gives a model a prompt, and parses its reply. If parse returns an error, the model is asked again
// with that error after the prompt, for at most three tries in all.
//
// It is a ReadOnly step named "ask", whose input is the prompt: see [Do]. For other words or more
// tries, write that step with [Retry] and [LastError].
func Ask[T any](ctx context.Context, prompt string, model func(ctx context.Context, prompt string) (string, error),
	parse func(reply string) (T, error),
) (result T, err error) {
	var (
		rejection string
		parsed    bool
	)
	// The reply is what is saved, so that T need not survive JSON.
	reply, err := Do(ctx, Step{Name: "ask", Input: prompt, Effect: ReadOnly}, func(ctx context.Context) (string, error) {
		reply, err := model(ctx, prompt+rejection)
		if err != nil {
			return "", err
		}
		value, err := parse(reply)
		if err != nil {
			rejection = "\n\nYour last reply was rejected: " + err.Error()
			return "", Retry(Regeneration, err)
		}
		result, parsed = value, true
		return reply, nil
	})
	switch {
	case err != nil:
		return *new(T), err
	case !parsed: // it was replayed
		return parse(reply)
	}
	return result, nil
}
