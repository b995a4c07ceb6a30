package failover_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/openai"

	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/langchain"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/transport"
)

// A trio is the providers a, b and c, in that order. Each is limited until its time.
type trio struct {
	until map[string]time.Time
	limit func(time.Duration) llmtest.Fault
}

func (p trio) RoundTrip(req *http.Request) (*http.Response, error) {
	var c llmtest.Config
	if left := time.Until(p.until[req.URL.Host]); left > 0 {
		c.Fault = llmtest.Always(p.limit(left))
	}
	return llmtest.New(c).RoundTrip(req)
}

func clientOf(name string, rt http.RoundTripper) llms.Model {
	m, err := openai.New(openai.WithBaseURL("https://"+name+"/v1"), openai.WithToken("fake"), openai.WithModel(name),
		openai.WithHTTPClient(&http.Client{Transport: rt}))
	if err != nil {
		panic(err)
	}
	return m
}

func greet(ctx context.Context, m llms.Model) error {
	_, err := llms.GenerateFromSinglePrompt(ctx, m, "Hello.")
	return err
}

type work func(context.Context) error

func planOver(pin string, client func(name string) llms.Model) work {
	plan := fallback.Plan{Pin: pin, Providers: []fallback.Provider{{Name: "a"}, {Name: "b"}, {Name: "c"}}}
	models := map[string]llms.Model{"a": client("a"), "b": client("b"), "c": client("c")}
	return func(ctx context.Context) error {
		_, err := fallback.Run(ctx, plan, func(ctx context.Context, p fallback.Provider) (int, error) { return 0, greet(ctx, models[p.Name]) })
		return err
	}
}

func modelOver(pin string, client func(name string) llms.Model) work {
	m := langchain.Model(client("a"), langchain.ModelConfig{Pin: pin, Fallback: []langchain.Alternate{{Model: client("b")}, {Model: client("c")}}})
	return func(ctx context.Context) error { return greet(ctx, m) }
}

func sharing(base http.RoundTripper) func(string) llms.Model {
	rt := transport.New(transport.Config{Base: base})
	return func(name string) llms.Model { return clientOf(name, rt) }
}

func apart(base http.RoundTripper) func(string) llms.Model {
	return func(name string) llms.Model { return sharing(base)(name) }
}

// ways holds each way to move work from a to b, and then to c.
var ways = map[string]func(base http.RoundTripper) work{
	"routes": func(base http.RoundTripper) work {
		m := clientOf("a", transport.New(transport.Config{Base: base, Fallback: []transport.Route{
			{From: "a", BaseURL: "https://b/v1"}, {From: "a", BaseURL: "https://c/v1"},
		}}))
		return func(ctx context.Context) error {
			_, err := fallback.Run(ctx, fallback.Plan{Providers: []fallback.Provider{{Name: "a"}}},
				func(ctx context.Context, _ fallback.Provider) (int, error) { return 0, greet(ctx, m) })
			return err
		}
	},
	"plan, one transport":     func(base http.RoundTripper) work { return planOver("", sharing(base)) },
	"plan, a transport each":  func(base http.RoundTripper) work { return planOver("", apart(base)) },
	"model, one transport":    func(base http.RoundTripper) work { return modelOver("", sharing(base)) },
	"model, a transport each": func(base http.RoundTripper) work { return modelOver("", apart(base)) },
	"model, no transport": func(base http.RoundTripper) work {
		return modelOver("", func(name string) llms.Model { return clientOf(name, base) })
	},
}

func wantAlternate(t *testing.T, err error, want string) {
	t.Helper()
	if b, ok := policy.AsBlocker(err); !ok || !b.Class.RateLimit() || b.Alternate != want {
		t.Errorf("at %v got %#v (%v), want a limit with the alternate %q", time.Now(), b, err, want)
	}
}

func TestStopNamesNoLimitedAlternate(t *testing.T) {
	for name, way := range ways {
		for _, limit := range []func(time.Duration) llmtest.Fault{llmtest.DailyQuota, llmtest.Throttle} {
			t.Run(fmt.Sprint(name, ", ", limit(0)), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					after := func(minutes int) time.Time { return time.Now().Add(time.Duration(minutes) * time.Minute) }
					do := way(trio{map[string]time.Time{"a": after(50), "b": after(20), "c": after(10)}, limit})
					pinned := fallback.Pinned(t.Context())
					wantAlternate(t, do(pinned), "b")
					wantAlternate(t, do(t.Context()), "")
					wantAlternate(t, do(pinned), "")
					// A probe is due after a minute, but the provider's own time has not come.
					time.Sleep(5 * time.Minute)
					wantAlternate(t, do(pinned), "")
					time.Sleep(6 * time.Minute)
					wantAlternate(t, do(pinned), "c")
					time.Sleep(10 * time.Minute)
					wantAlternate(t, do(pinned), "b")
				})
			})
		}
	}
}

func TestFollowingTheAlternatesComesToAnEnd(t *testing.T) {
	for _, over := range []func(string, func(string) llms.Model) work{planOver, modelOver} {
		synctest.Test(t, func(t *testing.T) {
			end := time.Now().Add(time.Hour)
			p := trio{map[string]time.Time{"a": end, "b": end, "c": end}, llmtest.DailyQuota}
			client := sharing(p)
			var chosen []string
			for pin := "b"; pin != "" && len(chosen) < 5; {
				b, ok := policy.AsBlocker(over(pin, client)(t.Context()))
				if !ok {
					t.Fatalf("%s did not stop", pin)
				}
				chosen, pin = append(chosen, pin), b.Alternate
			}
			if got := strings.Join(chosen, " "); got != "b a c" {
				t.Errorf("the user was sent to %s", got)
			}
			// The same names on another transport may be other accounts.
			wantAlternate(t, over("b", sharing(p))(t.Context()), "a")
		})
	}
}
