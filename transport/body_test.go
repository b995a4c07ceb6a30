package transport_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// A oneWay reader hides what it reads from, and counts its closes.
type oneWay struct {
	io.Reader
	closed int
}

func (r *oneWay) Close() error { r.closed++; return nil }

func TestRequestBodies(t *testing.T) {
	body := chat{Prompt: "Grüße \u2028 <b>"}.Body()
	for name, set := range map[string]func(*http.Request){
		"bytes":  func(*http.Request) {},
		"string": func(r *http.Request) { r.Body = io.NopCloser(strings.NewReader(string(body))) },
		"buffer": func(r *http.Request) { r.Body = io.NopCloser(bytes.NewBuffer(body)) },
		"no GetBody": func(r *http.Request) {
			r.Body, r.GetBody, r.ContentLength = &oneWay{Reader: bytes.NewReader(body)}, nil, -1
		},
		"one reader for Body and GetBody": func(r *http.Request) {
			shared := bytes.NewReader(body)
			r.Body = &oneWay{Reader: shared}
			r.GetBody = func() (io.ReadCloser, error) {
				_, err := shared.Seek(0, io.SeekStart)
				return io.NopCloser(shared), err
			}
		},
	} {
		bubble(t, name, func(t *testing.T) {
			p := llmtest.New(llmtest.Config{Script: faults{llmtest.Status(500)}})
			req := chat{Prompt: "Grüße \u2028 <b>"}.Request(t.Context())
			set(req)
			sent, header := req.Body, req.Header.Clone()
			if _, err := chattest.Send(over(p), req); err != nil {
				t.Fatal(err)
			}
			wantRequests(t, p, 2)
			for _, record := range p.Log() {
				if !bytes.Equal(record.Body, body) {
					t.Errorf("attempt %d sent %q", record.Seq, record.Body)
				}
			}
			if r, ok := sent.(*oneWay); ok && r.closed != 1 {
				t.Errorf("the body was closed %d times", r.closed)
			}
			if req.Body != sent || fmt.Sprint(req.Header) != fmt.Sprint(header) {
				t.Error("the caller's request was changed")
			}
		})
	}
}

func TestHugeRequestGetsOneAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 65 << 20
		start, end := `{"model":"m","messages":[{"role":"user","content":"`, `"}]}`
		req := chat{}.Request(t.Context())
		req.Body = &oneWay{Reader: io.MultiReader(strings.NewReader(start), io.LimitReader(endless('a'), size), strings.NewReader(end))}
		req.GetBody, req.ContentLength = nil, -1
		var sizes []int64
		_, err := chattest.Send(over(chattest.Func(func(req *http.Request) (*http.Response, error) {
			n, _ := io.Copy(io.Discard, req.Body)
			sizes = append(sizes, n)
			return chattest.Reply(503, ""), nil
		})), req)
		if wantStop(t, err, policy.StopAttempts, policy.Unavailable); len(sizes) != 1 || sizes[0] != int64(size+len(start)+len(end)) {
			t.Errorf("sent %v bytes", sizes)
		}
	})
}

func TestOutputCapAndCounter(t *testing.T) {
	p := llmtest.New(llmtest.Config{})
	rt := transport.New(transport.Config{Base: p, OutputCap: 50, CountTokens: func(string, []byte) (int64, bool) { return 900, true }})
	for _, c := range []chat{{}, {MaxTokens: 20}} {
		if _, err := c.Do(t.Context(), rt); err != nil {
			t.Fatal(err)
		}
	}
	if log := p.Log(); log[0].MaxTokens != 50 || log[1].MaxTokens != 20 {
		t.Errorf("the caps were %d and %d", log[0].MaxTokens, log[1].MaxTokens)
	}
	_, _, err := inTask(t, task.Spec{Budget: budget.Limits{Tokens: 949, RepairShare: -1}}, rt, chat{})
	if wantStop(t, err, policy.StopBudget, ""); !strings.Contains(err.Error(), "needs 950 tokens") {
		t.Error(err)
	}
}
