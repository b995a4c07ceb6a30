package failover_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

func refusal(status int, code, message string) llmtest.Fault {
	body := fmt.Sprintf(`{"error":{"type":"invalid_request_error","code":%q,"message":%q}}`, code, message)
	return llmtest.Raw(status, http.Header{"Content-Type": {"application/json"}}, body)
}

// Each failure moves a call, and a pipeline, under its own setting alone. So it does when it comes again.
func TestMovesOnRequest(t *testing.T) {
	for _, tt := range []struct {
		fault       llmtest.Fault
		auth, model bool
	}{
		{llmtest.BadKey(), true, false},
		{refusal(404, "model_not_found", "There is no model big."), false, true},
		{refusal(400, "model_decommissioned", "Use another."), false, true},
		{refusal(400, "", "big is not a valid model ID"), false, true},
		{refusal(400, "unsupported_parameter", "This model does not take a temperature."), false, false},
	} {
		for _, auth := range []bool{true, false} {
			synctest.Test(t, func(t *testing.T) {
				want := auth && tt.auth || !auth && tt.model
				routed := rigWith(transport.Config{FallbackOnAuth: auth, FallbackOnMissingModel: !auth}, llmtest.Always(tt.fault), nil)
				_, _ = task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
					for range 2 {
						if _, err := routed.ask(ctx, "Count"); (err == nil) != want {
							t.Errorf("%v under FallbackOnAuth=%t: %v", tt.fault, auth, err)
						}
					}
					return nil
				})
				rigs := map[string]*rig{primary: rigWith(transport.Config{}, llmtest.Always(tt.fault), nil), spare: rigWith(transport.Config{}, nil, nil)}
				plan := fallback.Plan{Providers: []fallback.Provider{{Name: primary}, {Name: spare}}, OnAuth: auth, OnMissingModel: !auth}
				result, err := fallback.Run(t.Context(), plan, func(ctx context.Context, p fallback.Provider) (string, error) {
					return rigs[p.Name].ask(ctx, "Count")
				})
				if (err == nil) != want || result.FellBack != want {
					t.Errorf("%v under OnAuth=%t: %v", tt.fault, auth, err)
				}
			})
		}
	}
}

func rejecting(words string) func(context.Context, transport.Reply) error {
	return func(_ context.Context, r transport.Reply) error {
		if r.Text != answerOf(r.Model) || strings.Contains(words, r.Model) {
			return errors.New("it says " + r.Text)
		}
		return nil
	}
}

func TestARejectedReplyMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigWith(transport.Config{CheckReply: rejecting("big")}, nil, nil)
		o := r.stream(t.Context())
		if o.wantComplete(t); o.provider != spare || o.receipt.Tokens != 2*usage.Total() {
			t.Errorf("want both replies charged:\n%v", o.receipt)
		}

		ctx := transport.With(t.Context(), transport.Options{CheckReply: rejecting("big small")})
		_, err := r.ask(ctx, "Count")
		if b, ok := policy.AsBlocker(err); !ok || b.Class != policy.Invalid || !errors.Is(err, fallback.ErrRejected) || strings.Contains(err.Error(), "big0") {
			t.Errorf("got %v", err)
		}

		plan := fallback.Plan{Providers: []fallback.Provider{{Name: "checked"}, {Name: "judged"}, {Name: "good"}}}
		result, err := fallback.Run(t.Context(), plan, func(inner context.Context, p fallback.Provider) (string, error) {
			if p.Name == "checked" {
				inner = transport.With(inner, transport.Options{CheckReply: rejecting("big small")})
			}
			text, err := r.ask(inner, "Count")
			if p.Name == "judged" {
				err = fmt.Errorf("%w: too long", fallback.ErrRejected)
			}
			return text, err
		})
		if err != nil || result.Index != 2 {
			t.Errorf("got %+v, %v", result.Choice, err)
		}
	})
}

func TestACheckMayAskAModel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r *rig
		r = rigWith(transport.Config{Pace: pace.Limits{InFlight: 1}, CheckReply: func(ctx context.Context, reply transport.Reply) error {
			_, err := r.ask(ctx, "Is this right? "+reply.Text)
			return err
		}}, nil, nil)
		o := r.stream(within(t, time.Minute))
		if o.wantComplete(t); o.provider != primary || o.receipt.Calls != 2 || o.receipt.Tokens != 2*usage.Total() {
			t.Errorf("want the answer and its judge on the receipt:\n%v", o.receipt)
		}
	})
}

func TestHowLongACallWaitsBeforeItMoves(t *testing.T) {
	const s = time.Second
	for _, tt := range []struct {
		after    time.Duration
		primary  faults
		answers  string
		attempts int
	}{
		{0, once(llmtest.Throttle(2 * s)), primary, 2},
		{0, llmtest.Always(llmtest.Throttle(2 * s)), spare, 2},
		{0, once(llmtest.Throttle(3 * s)), spare, 1},
		{30 * s, once(llmtest.Throttle(30 * s)), primary, 2},
		{30 * s, once(llmtest.Throttle(31 * s)), spare, 1},
		{-1, once(llmtest.Throttle(s / 10)), spare, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := rigWith(transport.Config{FallbackAfter: tt.after}, tt.primary, nil)
			o := r.stream(t.Context())
			if o.wantComplete(t); o.provider != tt.answers || r.primary.Requests() != tt.attempts {
				t.Errorf("with %v, want %s after %d attempts:\n%v", tt.after, tt.answers, tt.attempts, o.receipt)
			}
		})
	}
}
