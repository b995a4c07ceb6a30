package transport_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// A jobServer counts requests, and gives each the same status. Status 0 loses the reply.
type jobServer struct {
	status, arrivals int
	hasty            bool // it answers after the body's first byte
}

func (s *jobServer) RoundTrip(req *http.Request) (*http.Response, error) {
	s.arrivals++
	defer req.Body.Close()
	var body io.Reader = req.Body
	if s.hasty {
		body = io.LimitReader(body, 1)
	}
	if _, err := io.Copy(io.Discard, body); err != nil {
		return nil, err
	}
	if s.status == 0 {
		return nil, &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}
	}
	return chattest.Reply(s.status, `{"error":{"message":"no"}}`), nil
}

func jobRequest(ctx context.Context, body io.Reader) *http.Request {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "https://shop.example/v1/jobs", body) // the URL is valid
	return req
}

type jobMaker func(ctx context.Context, content string) *http.Request

// bodyTypes are ways to send the same bytes.
var bodyTypes = map[string]jobMaker{
	"strings.Reader": func(ctx context.Context, s string) *http.Request { return jobRequest(ctx, strings.NewReader(s)) },
	"bytes.Buffer":   func(ctx context.Context, s string) *http.Request { return jobRequest(ctx, bytes.NewBufferString(s)) },
	"a reader of its own": func(ctx context.Context, s string) *http.Request {
		return jobRequest(ctx, iotest.HalfReader(strings.NewReader(s)))
	},
	"a reader of its own, with GetBody": func(ctx context.Context, s string) *http.Request {
		req := jobRequest(ctx, iotest.HalfReader(strings.NewReader(s)))
		req.ContentLength = int64(len(s))
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(iotest.HalfReader(strings.NewReader(s))), nil }
		return req
	},
	"io.Pipe": func(ctx context.Context, s string) *http.Request {
		r, w := io.Pipe()
		go func() {
			_, err := io.WriteString(w, s)
			w.CloseWithError(err)
		}()
		return jobRequest(ctx, r)
	},
}

// uploads have a new random boundary each time.
var uploads = map[string]jobMaker{
	"multipart in memory": uploadAs(bodyTypes["bytes.Buffer"]),
	"multipart in a pipe": uploadAs(bodyTypes["io.Pipe"]),
}

func uploadAs(send jobMaker) jobMaker {
	return func(ctx context.Context, content string) *http.Request {
		var body strings.Builder // it never fails
		form := multipart.NewWriter(&body)
		_ = form.WriteField("purpose", "batch")
		_ = form.WriteField("file", content)
		_ = form.Close()
		req := send(ctx, body.String())
		req.Header.Set("Content-Type", form.FormDataContentType())
		return req
	}
}

func eachBody(t *testing.T, test func(t *testing.T, job jobMaker, content string)) {
	all := maps.Clone(bodyTypes)
	maps.Copy(all, uploads)
	for name, job := range all {
		for _, size := range []int{20, 2 << 20} {
			t.Run(fmt.Sprintf("%s/%d bytes", name, size), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { test(t, job, strings.Repeat("x", size)) })
			})
		}
	}
}

// sendInTurn sends n requests to s in one task, as a caller's own loop does, and returns the last one's stop.
func sendInTurn(t *testing.T, s *jobServer, n int, request func(ctx context.Context, try int) *http.Request) policy.Stop {
	rt := transport.New(transport.Config{Base: s})
	_, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) (err error) {
		for try := range n {
			_, err = chattest.Send(rt, request(ctx, try))
		}
		return err
	})
	if b, ok := policy.AsBlocker(err); ok {
		return b.Stop
	}
	return ""
}

func TestFailedWriteIsKnownWhateverItsBodysType(t *testing.T) {
	for name, c := range map[string]struct {
		server jobServer
		stop   policy.Stop
	}{
		"lost reply":                   {jobServer{}, policy.StopInDoubt},
		"502":                          {jobServer{status: http.StatusBadGateway}, policy.StopInDoubt},
		"502 before the body was read": {jobServer{status: http.StatusBadGateway, hasty: true}, policy.StopInDoubt},
		"400":                          {jobServer{status: http.StatusBadRequest}, policy.StopRepeat},
	} {
		t.Run(name, func(t *testing.T) {
			eachBody(t, func(t *testing.T, job jobMaker, content string) {
				s := c.server
				stop := sendInTurn(t, &s, 3, func(ctx context.Context, _ int) *http.Request { return job(ctx, content) })
				if s.arrivals != 1 || stop != c.stop {
					t.Errorf("%d requests and the stop %q, want 1 and %q", s.arrivals, stop, c.stop)
				}
			})
		})
	}
}

func TestLostWriteIsKnownInAStepsOwnLoop(t *testing.T) {
	eachBody(t, func(t *testing.T, job jobMaker, content string) {
		s := &jobServer{}
		rt := transport.New(transport.Config{Base: s})
		_, err := task.Do(t.Context(), task.Step{Name: "start"}, func(ctx context.Context) (reply string, err error) {
			for range 3 {
				reply, err = chattest.Send(rt, job(ctx, content))
			}
			return reply, err
		})
		if b, ok := policy.AsBlocker(err); !ok || b.Stop != policy.StopInDoubt || s.arrivals != 1 {
			t.Errorf("%d requests, want 1 and a stop in doubt: %v", s.arrivals, err)
		}
	})
}

func TestLostWriteIsKnownInAnotherType(t *testing.T) {
	names := slices.Sorted(maps.Keys(bodyTypes))
	for first, name := range names {
		t.Run(name, func(t *testing.T) {
			s := &jobServer{}
			sendInTurn(t, s, len(names), func(ctx context.Context, try int) *http.Request {
				return bodyTypes[names[(first+try)%len(names)]](ctx, `{"job":1}`)
			})
			if s.arrivals != 1 {
				t.Errorf("%d requests, want 1", s.arrivals)
			}
		})
	}
}

func TestLostWriteHoldsUpNoOtherWrite(t *testing.T) {
	eachBody(t, func(t *testing.T, job jobMaker, content string) {
		s := &jobServer{}
		sendInTurn(t, s, 3, func(ctx context.Context, try int) *http.Request { return job(ctx, fmt.Sprint(content, try)) })
		if s.arrivals != 3 {
			t.Errorf("%d requests, want 3", s.arrivals)
		}
	})
}

// headerTargets are a model call and another request.
var headerTargets = map[string]func(context.Context) *http.Request{
	"model call": chattest.Chat{}.Request,
	"write":      func(ctx context.Context) *http.Request { return jobRequest(ctx, strings.NewReader(`{"job":1}`)) },
}

// withHeaderInTurn gives each try the next of these values. An empty one leaves the header out.
func withHeaderInTurn(target func(context.Context) *http.Request, name string, values ...string) func(context.Context, int) *http.Request {
	return func(ctx context.Context, try int) *http.Request {
		req := target(ctx)
		if values[try] != "" {
			req.Header.Set(name, values[try])
		}
		return req
	}
}

func TestAnyHeaderCanCorrectARequest(t *testing.T) {
	for name, values := range map[string][2]string{
		"If-Match":            {`"v1"`, `"v2"`},
		"If-None-Match":       {"*", ""},
		"If-Unmodified-Since": {"Sat, 01 Jan 2000 00:00:00 GMT", "Sun, 02 Jan 2000 00:00:00 GMT"},
		"Anthropic-Beta":      {"", "context-1m-2025-08-07"},
		"Anthropic-Version":   {"2023-01-01", "2023-06-01"},
		"Openai-Beta":         {"assistants=v1", "assistants=v2"},
		"Openai-Project":      {"proj_a", "proj_b"},
		"X-Goog-User-Project": {"", "shop"},
		"Content-Type":        {"application/json; charset=latin1", "application/json"},
		"Accept":              {"text/html", "application/json"},
		"User-Agent":          {"", "shop/1.0"},
		"X-Tenant-Id":         {"1", "2"},
		"X-Update-Mode":       {"merge", "replace"},
		"X-Validate-Only":     {"yes", ""},
	} {
		for kind, target := range headerTargets {
			t.Run(name+"/"+kind, func(t *testing.T) {
				s := &jobServer{status: http.StatusPreconditionFailed}
				stop := sendInTurn(t, s, 4, withHeaderInTurn(target, name, values[0], values[0], values[1], values[1]))
				if s.arrivals != 2 || stop != policy.StopRepeat {
					t.Errorf("%d requests and the stop %q, want one for each value and then a repeat", s.arrivals, stop)
				}
			})
		}
	}
}

// restless are headers that clients, signers and tracers change on each try.
var restless = []string{
	"Date", "X-Amz-Date", "X-Ms-Date", "X-Timestamp",
	"Signature", "Signature-Input", "X-Signature", "X-Hub-Signature-256",
	"Traceparent", "Tracestate", "B3", "X-B3-Traceid", "X-B3-Spanid", "X-Amzn-Trace-Id", "X-Cloud-Trace-Context",
	"Sentry-Trace", "Uber-Trace-Id", "X-Datadog-Trace-Id", "X-Datadog-Parent-Id",
	"Request-Id", "X-Request-Id", "X-Client-Request-Id", "X-Ms-Client-Request-Id", "X-Correlation-Id", "Amz-Sdk-Invocation-Id",
	"Amz-Sdk-Request", "X-Stainless-Retry-Count", "X-Retry-Count",
	"X-Stainless-Timeout", "X-Server-Timeout",
}

func TestHeaderThatDiffersByItselfIsNoChange(t *testing.T) {
	for _, name := range restless {
		t.Run(name, func(t *testing.T) {
			for kind, target := range headerTargets {
				s := &jobServer{status: http.StatusBadRequest}
				if stop := sendInTurn(t, s, 3, withHeaderInTurn(target, name, "", "1", "2")); s.arrivals != 1 || stop != policy.StopRepeat {
					t.Errorf("a refused %s: %d requests and the stop %q", kind, s.arrivals, stop)
				}
			}
			s := &jobServer{}
			if stop := sendInTurn(t, s, 3, withHeaderInTurn(headerTargets["write"], name, "", "1", "2")); s.arrivals != 1 || stop != policy.StopInDoubt {
				t.Errorf("a lost write: %d requests and the stop %q", s.arrivals, stop)
			}
		})
	}
}

func TestLostWriteStaysRefusedUnderAFreshCredential(t *testing.T) {
	for name, prefix := range map[string]string{
		"Authorization": "Bearer ", "Proxy-Authorization": "Bearer ", "X-Api-Key": "", "Api-Key": "", "X-Goog-Api-Key": "",
		"X-Amz-Security-Token": "", "X-Auth-Token": "", "Cookie": "session=",
	} {
		t.Run(name, func(t *testing.T) {
			s := &jobServer{}
			stop := sendInTurn(t, s, 2, withHeaderInTurn(headerTargets["write"], name, prefix+"fake-first-0123456789", prefix+"fake-second-0123456789"))
			if s.arrivals != 1 || stop != policy.StopInDoubt {
				t.Errorf("%d requests and the stop %q", s.arrivals, stop)
			}
		})
	}
}
