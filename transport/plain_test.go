package transport_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/transport"
)

// echoing answers each request with a reply that holds it.
func echoing() *transport.Transport {
	return transport.New(transport.Config{Base: chattest.Func(func(req *http.Request) (*http.Response, error) {
		body, err := io.ReadAll(req.Body)
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(echoOf(body)))}, err
	})})
}

func echoOf(request []byte) string {
	return `{"choices":[{"finish_reason":"stop"}],"echo":` + string(request) + `}`
}

// echoed returns the unread body of a call, and what it should hold.
func echoed(t *testing.T, rt http.RoundTripper, prompt string) (io.ReadCloser, string) {
	chat := chattest.Chat{Prompt: prompt}
	resp, err := rt.RoundTrip(chat.Request(t.Context()))
	if err != nil {
		t.Error(err)
		return http.NoBody, ""
	}
	return resp.Body, echoOf(chat.Body())
}

func TestNoCallerSeesAnothersReply(t *testing.T) {
	rt := echoing()
	var wg sync.WaitGroup
	for worker := range uint64(8) {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(1, worker))
			for i := range 300 {
				body, want := echoed(t, rt, strings.Repeat(fmt.Sprint(worker, i, " "), 1+random.IntN(200)))
				later, _ := echoed(t, rt, "a later call")
				later.Close()
				var source io.Reader = body
				if random.IntN(2) == 0 {
					source = iotest.HalfReader(body)
				}
				early := random.IntN(2) == 0
				if early {
					wg.Go(func() { body.Close() })
				}
				var got bytes.Buffer
				_, err := io.Copy(&got, source)
				cut := early && errors.Is(err, http.ErrBodyReadAfterClose) && strings.HasPrefix(want, got.String())
				if !cut && (err != nil || got.String() != want) {
					t.Errorf("got %q, %v; want %q", &got, err, want)
					return
				}
				body.Close()
			}
		})
	}
	wg.Wait()
}

func TestCloseDuringACopyNeitherWaitsNorSpoilsIt(t *testing.T) {
	rt := echoing()
	body, want := echoed(t, rt, "the first call")
	r, w := io.Pipe()
	go func() {
		_, err := io.Copy(w, body)
		w.CloseWithError(err)
	}()
	start := make([]byte, 1)
	if _, err := r.Read(start); err != nil {
		t.Fatal(err)
	}
	body.Close()
	later, _ := echoed(t, rt, "A LATER CALL")
	later.Close()
	if rest, err := io.ReadAll(r); err != nil || string(start)+string(rest) != want {
		t.Errorf("got %s%s, %v; want %s", start, rest, err, want)
	}
}
