//go:build unix

package retrywise_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/retrywise-go/retrywise/config"
	"github.com/retrywise-go/retrywise/guard"
	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/internal/gateway"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

type edit struct {
	Path string
	Line int
	Text string
}

func apply(_ context.Context, e edit) (string, error) { return e.Text, nil }

// BenchmarkStep sets a step and a guarded tool, checkpointed in memory, against what a user would write
// to the same end: a map from the SHA-256 of the input's JSON to the result's.
func BenchmarkStep(b *testing.B) {
	tool := guard.Tool("edit", task.Write, apply)
	ways := []struct {
		name string
		do   func(context.Context, edit) (string, error)
	}{
		{"step", func(ctx context.Context, e edit) (string, error) {
			return task.Do(ctx, task.Step{Name: "edit", Input: e}, func(ctx context.Context) (string, error) { return apply(ctx, e) })
		}},
		{"guard", tool},
	}
	for _, way := range ways {
		for _, size := range featureSizes {
			b.Run(way.name+"/"+sizeName(size), func(b *testing.B) {
				text := strings.Repeat(sentence, size/len(sentence))
				byHand := func() {
					saved := map[[sha256.Size]byte][]byte{}
					for i := range round {
						input, _ := json.Marshal(edit{"main.go", i, text})
						saved[sha256.Sum256(input)], _ = json.Marshal(text)
					}
				}
				compare(b, byHand, func() {
					inTask(b, inMemory(), func(ctx context.Context) (err error) {
						for i := 0; i < round && err == nil; i++ {
							_, err = way.do(ctx, edit{"main.go", i, text})
						}
						return err
					})
				})
			})
		}
	}
}

// BenchmarkServe sets the handler of retrywise serve against httputil.ReverseProxy over the yardstick.
func BenchmarkServe(b *testing.B) {
	provider := &url.URL{Scheme: "https", Host: "llm.example"}
	for _, size := range featureSizes {
		b.Run(sizeName(size), func(b *testing.B) {
			body, base := agent(size), answering(plainReply)
			g, err := gateway.New(&config.Settings{
				Transport: transport.Config{Base: base}, Serve: config.Serve{Upstreams: []config.Upstream{{URL: provider}}},
			}, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}, quietLog)
			if err != nil {
				b.Fatal(err)
			}
			retrying := peer(base)
			proxy := httputil.NewSingleHostReverseProxy(provider)
			proxy.Transport = chattest.Func(func(req *http.Request) (*http.Response, error) {
				sent, _ := io.ReadAll(req.Body)
				decode(b, sent)
				decode(b, plainReply.body)
				req.Body = io.NopCloser(bytes.NewReader(sent))
				return retrying.RoundTrip(req)
			})
			through := func(h http.Handler) func() {
				return repeated(func() {
					req, _ := http.NewRequestWithContext(context.Background(), http.MethodPost, "/v1/chat/completions", bytes.NewReader(body))
					req.Host, req.Header["Authorization"] = "localhost", []string{"Bearer " + chattest.Key}
					w := httptest.NewRecorder()
					if h.ServeHTTP(w, req); w.Code != http.StatusOK {
						b.Fatal(w.Code, w.Body)
					}
				})
			}
			compare(b, through(proxy), through(g))
		})
	}
}
