package retrywise_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/internal/chattest"
)

// agentRequest returns a request of about this size: tool definitions, and turns that call them.
func agentRequest(size int) []byte {
	var b bytes.Buffer
	b.WriteString(`{"model":"test-model","max_tokens":256,"tools":[{"type":"function","function":{"name":"find_ship","description":"Finds a ship by its number.",` +
		`"parameters":{"type":"object","properties":{"number":{"type":"integer"}}}}}],"messages":[{"role":"user","content":"Which ships left before the storm?"}`)
	for i := 0; b.Len() < size-200; i++ {
		fmt.Fprintf(&b, `,{"role":"assistant","tool_calls":[{"id":"call_%d","type":"function","function":{"name":"find_ship","arguments":"{\"number\":%[1]d}"}}]}`+
			`,{"role":"tool","tool_call_id":"call_%[1]d","content":"Ship %[1]d left the \"north\" harbour at dawn, with a cargo of timber.\nIts master reports no damage."}`, i)
	}
	return append(b.Bytes(), "]}"...)
}

// refusals are a 400 whose code settles it, one that no rule knows, and one whose prose does.
var refusals = []struct{ name, body string }{
	{"coded", `{"error":{"message":"Invalid value for 'temperature': expected a number between 0 and 2.","type":"invalid_request_error","param":"temperature","code":"invalid_value"}}`},
	{"unknown", `{"error":{"message":"An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'.","type":"invalid_request_error","param":"messages","code":null}}`},
	{"overflow", `{"error":{"message":"This model's maximum context length is 8192 tokens. However, your messages resulted in 9001 tokens. Please reduce the length of the messages.","type":"invalid_request_error"}}`},
}

// BenchmarkRefusal gives the cost of a 400 as a ratio to that of go-retryablehttp and x/time/rate,
// with encoding/json to read the request's model and the reply's error.
func BenchmarkRefusal(b *testing.B) {
	for _, size := range []int{1 << 10, 256 << 10} {
		for _, refusal := range refusals {
			b.Run(fmt.Sprintf("size=%dKB/reply=%s", size>>10, refusal.name), func(b *testing.B) {
				body, header := agentRequest(size), http.Header{"Content-Type": {"application/json"}}
				base := chattest.Func(func(req *http.Request) (*http.Response, error) {
					_, err := io.Copy(io.Discard, req.Body)
					return &http.Response{StatusCode: http.StatusBadRequest, Header: header.Clone(), Body: io.NopCloser(strings.NewReader(refusal.body))}, err
				})
				peer, rt := retryable(limited(base)), ours(base)
				var ratios []float64
				for b.Loop() {
					theirs := timeOf(func() {
						var fields struct {
							Model string
							Error struct{ Message, Code string }
						}
						if json.Unmarshal(body, &fields) != nil || json.Unmarshal(refused(b, peer, body), &fields) != nil {
							b.Fatal("the peer cannot read the exchange")
						}
					})
					ratios = append(ratios, timeOf(func() { refused(b, rt, body) })/theirs)
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(median(ratios), "of-peer")
			})
		}
	}
}

func refused(b *testing.B, rt http.RoundTripper, body []byte) []byte {
	req, _ := http.NewRequestWithContext(context.Background(), http.MethodPost, chattest.URL, bytes.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+chattest.Key)
	resp, err := rt.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusBadRequest {
		b.Fatalf("got %v, %v", resp, err)
	}
	defer resp.Body.Close()
	reply, _ := io.ReadAll(resp.Body)
	return reply
}

// timeOf repeats f for a moment, and returns the time of one call.
func timeOf(f func()) float64 {
	calls, start := 0, time.Now()
	for ; time.Since(start) < 2*time.Millisecond; calls++ {
		f()
	}
	return float64(time.Since(start)) / float64(calls)
}
