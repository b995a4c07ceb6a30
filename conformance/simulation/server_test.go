package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/transport"
)

// A client makes one of a world's calls.
type client func(ctx context.Context, a arrival) error

// A setup connects a client to a provider, with retrywise under it or not.
type setup struct{ ours, lean bool }

var words = strings.Repeat("the ", 2*meanTokens)

func (a arrival) prompt() string { return words[:4*(a.tokens-8)] }
func (a arrival) header() string { return fmt.Sprint(a.model, a.tokens, a.quick) }

func (s setup) connect(p *provider) client {
	var rt http.RoundTripper = p
	retries := 2
	if s.ours {
		rt, retries = transport.New(transport.Config{Base: p}), 0
	}
	if s.lean {
		return leanClient(rt, retries, p.streams)
	}
	sdk := clients.NewOpenAI(clients.Endpoint{HTTP: &http.Client{Transport: rt}, URL: "https://llm.test", Key: "sk-test"})
	return func(ctx context.Context, a arrival) error {
		params := openai.ChatCompletionNewParams{
			Model: "m" + strconv.Itoa(a.model), Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(a.prompt())},
		}
		header := option.WithHeader(callHeader, a.header())
		if !p.streams {
			_, err := sdk.Chat.Completions.New(ctx, params, header)
			return err
		}
		stream := sdk.Chat.Completions.NewStreaming(ctx, params, header)
		defer func() { _ = stream.Close() }()
		for more := true; more; {
			more = stream.Next()
		}
		return stream.Err()
	}
}

var errRefused = errors.New("refused")

// leanClient retries as openai-go does, at a fraction of the CPU time.
func leanClient(rt http.RoundTripper, retries int, streams bool) client {
	return func(ctx context.Context, a arrival) error {
		body := fmt.Sprintf(`{"model":"m%d","stream":%t,"messages":[{"role":"user","content":"%s"}]}`, a.model, streams, a.prompt())
		for try := 0; ; try++ {
			req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://llm.test/v1/chat/completions", strings.NewReader(body))
			if err != nil {
				return err
			}
			req.Header = http.Header{"Authorization": {"Bearer sk-test"}, callHeader: {a.header()}}
			resp, err := rt.RoundTrip(req)
			if err != nil {
				return err
			}
			_, err = io.Copy(io.Discard, resp.Body)
			if resp.Body.Close(); resp.StatusCode == http.StatusOK {
				return err
			}
			wait := time.Second / 2 << try
			wait -= rand.N(wait / 4)
			if hint, err := strconv.Atoi(resp.Header.Get("Retry-After")); err == nil {
				wait = time.Duration(hint) * time.Second
			}
			if try == retries || sleep(ctx, wait) != nil {
				return errRefused
			}
		}
	}
}

// A service is what became of a world's calls.
type service struct {
	// answered and failed hold how long each call took, in order of that.
	answered, failed []time.Duration
	refusals, cut    int
}

func (w world) serve(t *testing.T, s setup) (got service) {
	synctest.Test(t, func(t *testing.T) {
		p := newProvider(w)
		go p.compete(t.Context())
		call := s.connect(p)
		var mu sync.Mutex
		var wg sync.WaitGroup
		all, busy := w.arrivals(), make(chan struct{}, w.workers)
		if w.workers > 0 {
			all = all[:min(len(all), calls)]
		}
		wg.Go(func() { w.runBeside(call) })
		for _, a := range all {
			if w.workers > 0 {
				busy <- struct{}{}
			} else {
				time.Sleep(a.at - time.Since(p.start))
			}
			wg.Go(func() {
				began := time.Now()
				err := w.makeCalls(call, a)
				if w.workers > 0 {
					<-busy
				}
				mu.Lock()
				defer mu.Unlock()
				if took := time.Since(began); err == nil {
					got.answered = append(got.answered, took)
				} else {
					got.failed = append(got.failed, took)
				}
			})
		}
		wg.Wait()
		got.refusals, got.cut = p.refusals, p.cut
	})
	slices.Sort(got.answered)
	slices.Sort(got.failed)
	return got
}

func percentile(sorted []time.Duration, p int) time.Duration {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[(len(sorted)-1)*p/100].Round(100 * time.Millisecond)
}
