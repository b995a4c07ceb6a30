package conformance_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/bedrock"

	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/langchain"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// paced returns an endpoint whose calls reach base at so many a minute.
func paced(base http.RoundTripper, perMinute int) clients.Endpoint {
	rt := transport.New(transport.Config{Base: base, Pace: pace.Limits{RequestsPerMinute: perMinute}})
	return clients.Endpoint{HTTP: rt.Client(), URL: inMemory, Key: apiKey}
}

// atOnce makes n calls together, and returns the errors of those that fail.
func atOnce(n int, call func(prompt string) error) (failures []error) {
	var calls sync.WaitGroup
	var mu sync.Mutex
	for i := range n {
		calls.Go(func() {
			if err := call(strconv.Itoa(i / 2)); err != nil { // each has a twin
				mu.Lock()
				defer mu.Unlock()
				failures = append(failures, err)
			}
		})
	}
	calls.Wait()
	return failures
}

// wantQueueServed checks that n calls reached p once each, at the pace that was set and no slower.
func wantQueueServed(t *testing.T, p *llmtest.Provider, failures []error, n, perMinute int) {
	t.Helper()
	if len(failures) > 0 {
		t.Fatalf("%d calls failed, the first with: %v", len(failures), failures[0])
	}
	log := p.Log()
	took, want := log[len(log)-1].Time.Sub(log[0].Time), time.Duration(n-1)*time.Minute/time.Duration(perMinute)
	if len(log) != n || took < want*9/10 || took > want*12/10 {
		t.Errorf("%d requests in %v, want %d in %v", len(log), took, n, want)
	}
}

func wantFreshSignatures(t *testing.T, p *llmtest.Provider) {
	t.Helper()
	for _, r := range p.Log() {
		if signed, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date")); r.Time.Sub(signed) >= 5*time.Minute {
			t.Fatalf("request %d was signed %v before it arrived", r.Seq, r.Time.Sub(signed))
		}
	}
}

func converse(ctx context.Context, sdk *bedrockruntime.Client) func(string) error {
	return func(prompt string) error {
		_, err := sdk.Converse(ctx, &bedrockruntime.ConverseInput{ModelId: new("m"), Messages: clients.BedrockMessages(prompt)})
		return err
	}
}

func TestBedrockSignsAgainAfterALongWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := llmtest.New(llmtest.Config{})
		sdk := clients.NewBedrock(paced(p, 3))
		var failures []error
		receipt, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
			failures = atOnce(100, converse(ctx, sdk))
			return nil
		})
		wantQueueServed(t, p, failures, 100, 3)
		wantFreshSignatures(t, p)
		if err != nil || receipt.Outcome != task.Done || receipt.Calls != 100 {
			t.Errorf("%v, with the outcome %s after %d calls", err, receipt.Outcome, receipt.Calls)
		}
	})
}

func TestAHandBackPassesAWrappedModelAndASecondTransport(t *testing.T) {
	client := &http.Client{}
	e := clients.Endpoint{HTTP: client, URL: inMemory, Key: apiKey}
	llm, err := bedrock.New(bedrock.WithClient(clients.NewBedrock(e)), bedrock.WithModel(clients.Bedrock.Model))
	if err != nil {
		t.Fatal(err)
	}
	for _, layers := range []int{1, 2} {
		synctest.Test(t, func(t *testing.T) {
			p, model := llmtest.New(llmtest.Config{}), langchain.Model(llm, langchain.ModelConfig{})
			if client.Transport = paced(p, 1).HTTP.Transport; layers == 2 {
				client.Transport = transport.New(transport.Config{Base: client.Transport})
			}
			var failures []error
			receipt, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
				failures = atOnce(10, func(prompt string) error {
					_, err := llms.GenerateFromSinglePrompt(ctx, model, prompt)
					return err
				})
				return nil
			})
			wantQueueServed(t, p, failures, 10, 1)
			wantFreshSignatures(t, p)
			if err != nil || receipt.Calls != 10 || receipt.Attempts != 10 {
				t.Errorf("%d layers: %v, with the receipt\n%v", layers, err, receipt)
			}
		})
	}
}

func TestAClientThatCannotSignAgainStopsUnsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := llmtest.New(llmtest.Config{}), time.Now()
		sdk := clients.NewBedrock(paced(p, 2), func(o *bedrockruntime.Options) { o.RetryMaxAttempts = 1 })
		failures := atOnce(20, converse(t.Context(), sdk))
		wantFreshSignatures(t, p)
		if p.Requests() < 9 || p.Requests()+len(failures) != 20 {
			t.Errorf("%d requests and %d failures", p.Requests(), len(failures))
		}
		for _, err := range failures {
			if ready := wantStop(t, err, policy.StopWait, policy.Throttled, 0); ready.Sub(start) < 4*time.Minute {
				t.Errorf("ready after %v", ready.Sub(start))
			}
		}
	})
}

// jwt returns a fake token that lasts for two minutes.
func jwt() string {
	claims := fmt.Appendf(nil, `{"iss":"test","sub":"app","exp":%d}`, time.Now().Add(2*time.Minute).Unix())
	return "eyJhbGciOiJub25lIn0." + base64.RawURLEncoding.EncodeToString(claims) + ".fake"
}

func wantLiveJWTs(t *testing.T, p *llmtest.Provider) {
	t.Helper()
	for _, r := range p.Log() {
		claims, _ := base64.RawURLEncoding.DecodeString(strings.Split(r.Key, ".")[1])
		var expires int64
		if _, err := fmt.Sscanf(string(claims), `{"iss":"test","sub":"app","exp":%d}`, &expires); err != nil || r.Time.Unix() >= expires {
			t.Fatalf("request %d arrived at %d with %s", r.Seq, r.Time.Unix(), claims)
		}
	}
}

func chat(ctx context.Context, sdk openai.Client, options ...openaioption.RequestOption) func(string) error {
	return func(prompt string) error {
		params := openai.ChatCompletionNewParams{Model: "m", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)}}
		_, err := sdk.Chat.Completions.New(ctx, params, options...)
		return err
	}
}

func TestAnOAuthTokenIsNeverSentExpired(t *testing.T) {
	withToken := func(token func() string) openaioption.RequestOption {
		return openaioption.WithMiddleware(func(req *http.Request, next openaioption.MiddlewareNext) (*http.Response, error) {
			req.Header.Set("Authorization", "Bearer "+token())
			return next(req)
		})
	}
	synctest.Test(t, func(t *testing.T) {
		p := llmtest.New(llmtest.Config{})
		wantQueueServed(t, p, atOnce(12, chat(t.Context(), clients.NewOpenAI(paced(p, 1)), withToken(jwt))), 12, 1)
		wantLiveJWTs(t, p)

		p = llmtest.New(llmtest.Config{})
		failures := atOnce(4, chat(t.Context(), clients.NewOpenAI(paced(p, 1)), withToken(sync.OnceValue(jwt))))
		wantLiveJWTs(t, p)
		if len(failures) != 2 {
			t.Fatalf("with a token that is never renewed: %v", failures)
		}
		if wantStop(t, failures[0], policy.StopWait, policy.Throttled, 0).IsZero() {
			t.Error("no ready time")
		}
	})
}

func messageParams(prompt string) anthropic.MessageNewParams {
	return anthropic.MessageNewParams{Model: "m", MaxTokens: 64, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(prompt))}}
}

func message(ctx context.Context, sdk anthropic.Client, options ...anthropicoption.RequestOption) func(string) error {
	return func(prompt string) error {
		_, err := sdk.Messages.New(ctx, messageParams(prompt), options...)
		return err
	}
}

func TestAnSDKsTimeoutIsForOneAttempt(t *testing.T) {
	const timeout = 30 * time.Second
	hang, slow, busy := llmtest.Silence(), llmtest.SlowStart(25*time.Second), errorWith(503, "Retry-After", "20")
	for _, c := range []struct {
		name     string
		script   []llmtest.Fault
		requests int
		stop     policy.Stop
	}{
		{"one hang", []llmtest.Fault{hang}, 2, ""},
		{"two hangs", []llmtest.Fault{hang, hang}, 3, ""},
		{"waits that add up", []llmtest.Fault{busy, busy, busy}, 4, ""},
		{"a wait past the timeout", []llmtest.Fault{llmtest.Throttle(45 * time.Second)}, 2, ""},
		{"a slow reply after a hang", []llmtest.Fault{hang, slow}, 2, ""},
		{"three hangs", []llmtest.Fault{hang, hang, hang}, 3, policy.StopDeadline},
		{"an outage", []llmtest.Fault{busy, busy, busy, busy, busy, busy}, 5, policy.StopAttempts},
		{"a wait past MaxWait", []llmtest.Fault{llmtest.Throttle(10 * time.Minute)}, 1, policy.StopWait},
	} {
		for sdk, call := range map[string]func(context.Context, clients.Endpoint) error{
			"anthropic": func(ctx context.Context, e clients.Endpoint) error {
				return message(ctx, clients.NewAnthropic(e), anthropicoption.WithRequestTimeout(timeout))(prompt)
			},
			"openai-go": func(ctx context.Context, e clients.Endpoint) error {
				return chat(ctx, clients.NewOpenAI(e), openaioption.WithRequestTimeout(timeout))(prompt)
			},
			"anthropic's http.Client": func(ctx context.Context, e clients.Endpoint) error {
				e.HTTP.Timeout = timeout
				return message(ctx, clients.NewAnthropic(e))(prompt)
			},
			"openai-go's http.Client": func(ctx context.Context, e clients.Endpoint) error {
				e.HTTP.Timeout = timeout
				return chat(ctx, clients.NewOpenAI(e))(prompt)
			},
		} {
			t.Run(sdk+"/"+c.name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					p := llmtest.New(llmtest.Config{Script: c.script})
					receipt, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error { return call(ctx, paced(p, 0)) })
					b, stopped := policy.AsBlocker(err)
					if c.stop == "" && (err != nil || receipt.Outcome != task.Done) || c.stop != "" && (!stopped || b.Stop != c.stop || b.Attempts != c.requests) {
						t.Errorf("got %v and the outcome %s, want the stop %q", err, receipt.Outcome, c.stop)
					}
					if p.Requests() != c.requests {
						t.Errorf("%d requests, want %d", p.Requests(), c.requests)
					}
				})
			})
		}
	}
}

func TestTheCallersOwnDeadlineIsNotHandedBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := llmtest.New(lasting(llmtest.Silence()))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err := message(ctx, clients.NewAnthropic(paced(p, 0)))(prompt)
		if wantStop(t, err, policy.StopDeadline, "", 1); !errors.Is(err, context.DeadlineExceeded) || p.Requests() != 1 {
			t.Errorf("%v after %d requests", err, p.Requests())
		}
	})
}

func TestACallThatIsCancelledAsItIsHandedBackFreesItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		rt := transport.New(transport.Config{Base: llmtest.New(llmtest.Config{}), PaceFor: func(pace.Key) pace.Limits {
			if ctx.Err() == nil {
				time.Sleep(9800 * time.Millisecond)
				cancel()
			}
			return pace.Limits{InFlight: 1}
		}})
		sdk := clients.NewOpenAI(clients.Endpoint{URL: "https://llm.test", Key: "fake", HTTP: rt.Client()})
		_, err := sdk.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{Model: "m"}, openaioption.WithRequestTimeout(10*time.Second))
		if lanes := rt.Lanes(); !errors.Is(err, context.Canceled) || lanes[0].InFlight != 0 {
			t.Errorf("got %v, and the lanes are %+v", err, lanes)
		}
	})
}

func TestAQueueOutlastsAnthropicsTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := llmtest.New(llmtest.Config{Latency: 10 * time.Second})
		wantQueueServed(t, p, atOnce(120, message(t.Context(), clients.NewAnthropic(paced(p, 2)))), 120, 2)

		p = llmtest.New(llmtest.Config{Limits: llmtest.Limits{RequestsPerMinute: 2}})
		sdk := clients.NewAnthropic(paced(p, 0))
		if err := message(t.Context(), sdk)(prompt); err != nil { // its reply tells the limit
			t.Fatal(err)
		}
		if failures := atOnce(120, message(t.Context(), sdk)); len(failures) > 0 {
			t.Errorf("under a learned limit, %d calls failed, the first with: %v", len(failures), failures[0])
		}
	})
}
