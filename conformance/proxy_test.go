package conformance_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/transport"
)

// behindProxy puts a ReverseProxy between the client and our transport. Only what fits on the wire
// crosses it: no context, and no error.
func (r *rig) behindProxy(p llmtest.Config, c transport.Config) {
	r.provider = llmtest.New(p)
	c.Base = r.provider
	proxy := &httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: transport.New(c).ForProxy()}
	r.use(roundTripFunc(func(req *http.Request) (*http.Response, error) {
		received := httptest.NewRequest(req.Method, req.URL.String(), req.Body)
		received.Header = req.Header.Clone()
		reply := httptest.NewRecorder()
		proxy.ServeHTTP(reply, received)
		return reply.Result(), nil
	}))
}

func (r *rig) wantStopOverTheWire(err error, stop policy.Stop, class policy.Class, attempts int) {
	r.Helper()
	if b, ok := policy.AsBlocker(err); !ok || b.Stop != stop || b.Class != class || b.Attempts != attempts {
		r.Errorf("got %v from %v\nwant stop=%s class=%s attempts=%d", b, err, stop, class, attempts)
	}
}

func TestStopsBehindAProxy(t *testing.T) {
	heedful := []clients.Client{clients.OpenAIChat, clients.OpenAIResponses, clients.GoOpenAI, clients.Anthropic, clients.GenAI, clients.LangchainOllama}
	under(t, heedful, func(r *rig) {
		for _, c := range []struct {
			fault            llmtest.Fault
			class            policy.Class
			status, attempts int
		}{
			{llmtest.Status(503), policy.Unavailable, 503, 5},
			{llmtest.Reset(), policy.Unavailable, 502, 5},
			{llmtest.Silence(), policy.Unavailable, 504, 2},
			{llmtest.CutBeforeOutput(), policy.Truncated, 502, 3},
		} {
			r.behindProxy(lasting(c.fault), transport.Config{FirstOutputTimeout: time.Second})
			err := r.fail(r.Context())
			r.wantStatus(err, c.status)
			r.wantStopOverTheWire(err, policy.StopAttempts, c.class, c.attempts)
			r.wantRequests(1, c.attempts)
		}
		r.behindProxy(llmtest.Config{}, transport.Config{Budget: budget.New(budget.Config{Limits: budget.Limits{Tokens: 2}})})
		err := r.fail(r.Context())
		r.wantStatus(err, http.StatusPaymentRequired)
		r.wantStopOverTheWire(err, policy.StopBudget, "", 0)
	})
}

// The recorder ends each body cleanly, so only the event can tell the client.
func TestBrokenStreamBehindAProxyEndsInAnErrorEvent(t *testing.T) {
	readers := []clients.Client{
		clients.OpenAIChat, clients.OpenAIResponses, clients.GoOpenAI, clients.Anthropic, clients.GenAI,
		clients.Bedrock, clients.LangchainAnthropic, clients.LangchainOllama, clients.LangchainBedrock,
	}
	under(t, readers, func(r *rig) {
		for _, fault := range []llmtest.Fault{llmtest.CutBetweenEvents(), llmtest.CutInsideEvent().Abort(), llmtest.Stall()} {
			r.behindProxy(lasting(fault), transport.Config{})
			err := r.fail(r.Context())
			if b, ok := policy.AsBlocker(err); !ok || b.Class != policy.Truncated {
				r.Errorf("%v: %v", fault, err)
			}
			r.wantRequests(1, 1)
		}
	}, streamed)
}

// The clients of these two formats leave an error event to their caller.
func TestErrorEventsOfGooglesOtherStreams(t *testing.T) {
	read := func(path, body string) string {
		proxy := transport.New(transport.Config{Base: llmtest.New(lasting(llmtest.CutBetweenEvents()))}).ForProxy()
		resp, err := proxy.RoundTrip(httptest.NewRequest(http.MethodPost, inMemory+path, strings.NewReader(body)))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body) // it ends in the stop
		return string(text)
	}
	array := read("/v1beta/models/m:streamGenerateContent", `{"contents":[{"parts":[{"text":"hi"}]}]}`)
	if !gjson.Valid(array) || gjson.Get(array, "@reverse.0.error.code").Int() != 502 {
		t.Errorf("the array does not end in an error: %s", array)
	}
	events := read("/v1beta/interactions", `{"model":"m","input":"hi","stream":true}`)
	_, last, _ := strings.Cut(events, "\n\nevent: error\ndata: ")
	if gjson.Get(last, "event_type").Str != "error" || !strings.Contains(gjson.Get(last, "error.message").Str, "class=truncated") {
		t.Errorf("the stream does not end in an error: %s", events)
	}
}

func TestNoClientTakesABrokenStreamForAnAnswerBehindAProxy(t *testing.T) {
	provider := llmtest.New(lasting(llmtest.CutBetweenEvents()))
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "provider.invalid" },
		Transport: transport.New(transport.Config{Base: provider}).ForProxy(),
	})
	defer server.Close()
	for _, c := range clients.All() {
		t.Run(c.Name, func(t *testing.T) {
			r := newRig(t, c, streamed, server.URL)
			r.use(clients.Loopback())
			_ = r.fail(t.Context())
		})
	}
}

func TestOtherRequestsBehindAProxy(t *testing.T) {
	under(t, []clients.Client{clients.OpenAIChat}, func(r *rig) {
		broken := transport.New(transport.Config{Base: roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if got := req.Header.Get("Accept-Encoding"); got != "" {
				r.Errorf("the provider may answer in %q", got)
			}
			return nil, io.ErrUnexpectedEOF
		})}).ForProxy()
		for method, want := range map[string]int{http.MethodGet: 502, http.MethodPost: 409} {
			req := httptest.NewRequest(method, inMemory+"/v1/files", strings.NewReader("{}"))
			req.Header.Set("Accept-Encoding", "gzip, br")
			if resp, err := broken.RoundTrip(req); err != nil || resp.StatusCode != want {
				r.Errorf("%s: got %v, %v; want status %d", method, resp, err, want)
			}
		}
	}, plain)
}
