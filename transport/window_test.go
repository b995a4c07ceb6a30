package transport_test

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/transport"
)

// A fixedWindow admits a dozen calls in each minute of the clock, says so in its headers, and answers slowly.
type fixedWindow struct {
	mu           sync.Mutex
	end, lastUse time.Time
	left         int
}

func (w *fixedWindow) RoundTrip(req *http.Request) (*http.Response, error) {
	defer req.Body.Close()
	status, body, took := http.StatusTooManyRequests, `{"error":{"message":"Too many requests."}}`, 50*time.Millisecond
	w.mu.Lock()
	if now := time.Now(); !now.Before(w.end) {
		w.end, w.left = now.Truncate(time.Minute).Add(time.Minute), 12
	}
	reset, h := time.Until(w.end), http.Header{}
	if w.left > 0 {
		w.left, w.lastUse = w.left-1, time.Now()
		status, body, took = http.StatusOK, `{"choices":[{"message":{"content":"Hi"},"finish_reason":"stop"}]}`, 20*time.Second
	} else {
		h.Set("Retry-After", strconv.Itoa(int(reset/time.Second)+1))
	}
	h.Set("X-Ratelimit-Limit-Requests", "12")
	h.Set("X-Ratelimit-Remaining-Requests", strconv.Itoa(w.left))
	h.Set("X-Ratelimit-Reset-Requests", reset.String())
	w.mu.Unlock()
	time.Sleep(took)
	return &http.Response{StatusCode: status, Header: h, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func TestAFixedWindowOpensAllAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, p := time.Now(), new(fixedWindow)
		rt := transport.New(transport.Config{Base: p})
		var wg sync.WaitGroup
		for _, wave := range []time.Duration{35 * time.Second, 61 * time.Second} {
			time.Sleep(wave - time.Since(start))
			for range 12 {
				wg.Go(func() {
					if _, err := (chattest.Chat{}).Do(t.Context(), rt); err != nil {
						t.Error(err)
					}
				})
			}
		}
		wg.Wait()
		if last := p.lastUse.Sub(start); last > 62*time.Second {
			t.Errorf("the last call left after %v, though the window had had room for it since 60 s", last)
		}
	})
}
