package soak_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/task"
)

// sendHeader tells a server which send it has received.
const sendHeader = "Soak-Send"

// A call is one model call or one write, with all that was seen of it on either side of retrywise.
type call struct {
	*run
	tag    string // its label on receipts, and the same when its job is run again
	tasked bool   // a receipt covers it
	write  *write // nil for a model call

	mu     sync.Mutex
	sends  []*send
	events []task.Attempt
}

// A send is one request that was handed to net/http. Its call's lock guards it.
type send struct {
	*call
	id  int64
	nth int // in its call
	to  destination
	err error // net/http's, if no reply began

	// What the server saw and did.
	arrivals int
	fault    llmtest.Fault
	streamed bool
	blocked  bool // Gemini refused the prompt, which it does in a whole reply with no text
	billed   llmtest.Usage
}

// A destination tells apart the requests of a call that are in flight at once.
type destination struct {
	host   string
	routed bool
}

func destinationOf(req *http.Request) destination {
	return destination{req.URL.Host, strings.Contains(fmt.Sprint(req.Header), routeKey)}
}

type callKey struct{}

func callOf(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)
	return c
}

var tagPattern = regexp.MustCompile(`job[\d.]+`)

// dispatch sits above retrywise, and gives each request to the transport of its job.
func (w *world) dispatch(req *http.Request) (*http.Response, error) {
	if callOf(req.Context()) == nil { // the client dropped the context, but the prompt names the call
		body, err := req.GetBody()
		if err != nil {
			return nil, err
		}
		data, _ := io.ReadAll(body) // it is in memory
		c, _ := w.live.Load(string(tagPattern.Find(data)))
		req = req.WithContext(context.WithValue(req.Context(), callKey{}, c))
	}
	return callOf(req.Context()).fleet.transports[callOf(req.Context()).features].RoundTrip(req)
}

// tap sits below retrywise, and numbers each request so that its arrival can be matched to it.
func (w *world) tap(req *http.Request) (*http.Response, error) {
	c := callOf(req.Context())
	c.mu.Lock()
	s := &send{call: c, id: w.lastID.Add(1), nth: len(c.sends), to: destinationOf(req)}
	c.sends = append(c.sends, s)
	c.mu.Unlock()
	id := strconv.FormatInt(s.id, 10)
	w.sent.Store(id, s)

	if strings.Contains(fmt.Sprint(req.Header), memberKey) {
		w.counts.add("requests to another member of a pool", 1)
	}
	req = req.Clone(req.Context())
	req.Header.Set(sendHeader, id)
	resp, err := w.base.RoundTrip(req)
	if err == nil {
		w.counts.add("replies over "+resp.Proto, 1)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s.err = err
	return resp, err
}

// arrived runs a server's part of a send, under its call's lock.
func (w *world) arrived(h http.Header, serve func(*send)) {
	found, ok := w.sent.Load(h.Get(sendHeader))
	if !ok {
		w.errorf("requests: send %q arrived after everything had come to rest", h.Get(sendHeader))
		return
	}
	s := found.(*send)
	s.mu.Lock()
	defer s.mu.Unlock()
	serve(s)
}

// dice choose what a server does to the send.
func (s *send) dice() dice { return diceFor(s.tag, s.number, s.nth) }

func (s *send) String() string {
	return fmt.Sprintf("%s, run %d, request %d (%v, billed %d, error %v)", s.tag, s.number, s.nth+1, s.fault, s.billed.Total(), s.err)
}

// A recorder stands in for a receipt, for the calls that are in no task.
type recorder struct{}

func (recorder) Observe(ctx context.Context, e task.Event) context.Context {
	if c := callOf(ctx); e.Kind == task.AttemptEnded {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.events = append(c.events, e.Attempt)
	}
	return ctx
}
