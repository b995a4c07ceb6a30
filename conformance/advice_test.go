package conformance_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/transport"
)

func errorWith(status int, header ...string) llmtest.Fault {
	h := http.Header{"Content-Type": {"application/json"}}
	for pair := range slices.Chunk(header, 2) {
		h.Set(pair[0], pair[1])
	}
	return llmtest.Raw(status, h, `{"error":{"message":"no"}}`)
}

func TestTheServersAdviceIsTaken(t *testing.T) {
	under(t, withContext(), func(r *rig) {
		r.serve(lasting(errorWith(500, "X-Should-Retry", "false")))
		wantStop(r, r.fail(r.Context()), policy.StopAttempts, policy.Unavailable, 1)
		r.wantRequests(1, 1)

		for wait, fault := range map[time.Duration]llmtest.Fault{
			500 * time.Millisecond: errorWith(409),
			7 * time.Second:        errorWith(400, "X-Should-Retry", "true", "Retry-After", "7"),
			0:                      errorWith(429, "Retry-After", "0"),
		} {
			r.serve(once(fault))
			start := time.Now()
			r.succeed(r.Context())
			r.wantRequests(1, 2)
			if took := time.Since(start); took < wait || took > wait+wait/4 {
				r.Errorf("%v: waited %v, want %v", fault, took, wait)
			}
		}
	}, plain)
}

func TestRetrywiseBehindRetrywise(t *testing.T) {
	under(t, withContext(), func(r *rig) {
		r.provider = llmtest.New(lasting(llmtest.Status(500)))
		proxy := &httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: transport.New(transport.Config{Base: r.provider}).ForProxy()}
		r.use(transport.New(transport.Config{Base: roundTripFunc(func(req *http.Request) (*http.Response, error) {
			// Only what fits on the wire crosses: the context does not.
			received := httptest.NewRequest(req.Method, req.URL.String(), req.Body)
			received.Header = req.Header.Clone()
			reply := httptest.NewRecorder()
			proxy.ServeHTTP(reply, received)
			return reply.Result(), nil
		})}))
		r.wantStatus(r.fail(r.Context()), 500)
		r.wantRequests(1, 5)
	}, plain)
}

func TestRetriesAreCountedInTheClientsHeader(t *testing.T) {
	want := func(r *rig, name string, values ...string) {
		r.Helper()
		r.serve(llmtest.Config{Script: []llmtest.Fault{llmtest.Overload(), llmtest.Reset()}})
		r.succeed(r.Context())
		var got []string
		for _, record := range r.provider.Log() {
			got = append(got, record.Header.Get(name))
		}
		if !slices.Equal(got, values) {
			r.Errorf("%s was %s", name, strings.Join(got, ", "))
		}
	}
	under(t, []clients.Client{clients.OpenAIChat, clients.Anthropic}, func(r *rig) { want(r, "X-Stainless-Retry-Count", "0", "1", "2") })
	// The signature covers this one.
	under(t, []clients.Client{clients.Bedrock}, func(r *rig) {
		want(r, "Amz-Sdk-Request", slices.Repeat([]string{"attempt=1; max=3"}, 3)...)
	}, plain)
}
