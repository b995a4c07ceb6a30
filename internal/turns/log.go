package turns

import (
	"bytes"
	"context"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

// maxThreads bounds the memory of a task whose conversations never come to an answer.
const maxThreads = 1024

// A Log holds the conversations of one task. The zero Log is empty, and it is safe for concurrent use.
//
// Several agents may share a task, and a framework tells neither the transport nor a tool which is
// which. So a request goes on with the conversation whose last calls it answers, or whose last request
// it extends, and a tool's call belongs to the conversation that is waiting for it.
type Log struct {
	mu      sync.Mutex
	threads []*Thread // the one with the latest turn is last
	// unseen has the calls that no reply is known to have asked for, as under a model that is not on
	// the transport. Calls that overlap are one turn.
	unseen *Agent
	// streaming has the requests whose replies are being read. A client may start a tool before the end.
	streaming []*Request

	writing int           // writes under way
	idle    chan struct{} // closed when they have ended
	failed  bool          // a guarded tool has
}

// A Thread is an agent whose turns are read from requests and replies.
type Thread struct {
	Agent
	// asked is the request that led to the current turn. The Log's lock guards it.
	asked prompt
}

// A Request asks for a conversation's next turn. The Log's lock guards it.
type Request struct {
	thread *Thread // nil until a new conversation has a turn
	prompt prompt
}

// A prompt stands for the messages of a request: it is the length and the hash of their list, up to
// its closing bracket.
type prompt struct {
	size int
	sum  uint64
}

var seed = maphash.MakeSeed()

// prompts returns the prompt of messages, and those of its beginnings that some thread may have asked.
// It hashes each byte once, and parses nothing.
func (l *Log) prompts(messages []byte) (whole prompt, beginnings []prompt) {
	messages = bytes.TrimSpace(bytes.TrimSuffix(messages, []byte("]")))
	var sizes []int
	l.mu.Lock()
	for _, t := range l.threads {
		if n := t.asked.size; 0 < n && n < len(messages) && messages[n] == ',' {
			sizes = append(sizes, n)
		}
	}
	l.mu.Unlock()
	slices.Sort(sizes)

	var h maphash.Hash
	h.SetSeed(seed)
	upTo := func(size int) prompt {
		_, _ = h.Write(messages[whole.size:size]) // it never fails
		whole = prompt{size, h.Sum64()}
		return whole
	}
	for _, size := range slices.Compact(sizes) {
		beginnings = append(beginnings, upTo(size))
	}
	return upTo(len(messages)), beginnings
}

// Find returns a request with these messages, and the conversation that it goes on with, or nil.
func (l *Log) Find(messages []byte) (*Request, *Thread) {
	p, beginnings := l.prompts(messages)
	l.mu.Lock()
	idle := len(l.threads) == 0
	l.mu.Unlock()
	if idle {
		return &Request{prompt: p}, nil
	}
	latest := latestResults(messages)
	quotes := func(text string) bool { return text != "" && holds(latest, `"`+text+`"`) }
	byName := !holds(latest, `call_id"`, `use_id"`, `UseId"`) // Gemini's and Ollama's results need no ID

	l.mu.Lock()
	defer l.mu.Unlock()
	found := best(l.threads, func(t *Thread) (score int) {
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, sign := range [...]bool{
			slices.Contains(beginnings, t.asked) || t.current.early && t.asked == p, // that reply broke off
			slices.ContainsFunc(t.current.calls, func(c Call) bool { return quotes(c.ID) }),
			byName && slices.ContainsFunc(t.current.calls, func(c Call) bool { return quotes(c.Name) }),
		} {
			if sign {
				score += 2
			}
		}
		if score > 0 && !t.current.ended && len(t.current.waiting)+t.current.running == 0 {
			score++ // among conversations that read alike, this one is due to ask
		}
		return score
	})
	return &Request{found, p}, found
}

// latestResults returns the messages from the model's last on, or nil if they tell of no tool. A
// framework may put words of its own after the results, so the last message alone is not enough.
func latestResults(messages []byte) []byte {
	for _, sign := range [...]string{`"assistant"`, `"role":"model"`, `"function_call"`} {
		messages = messages[max(0, bytes.LastIndex(messages, []byte(sign))):]
	}
	if holds(messages, `"tool`, `"function`) {
		return messages
	}
	return nil
}

func holds(text []byte, anyOf ...string) bool {
	return slices.ContainsFunc(anyOf, func(part string) bool { return bytes.Contains(text, []byte(part)) })
}

// best returns the last thread with the highest score above 0, or nil.
func best(threads []*Thread, score func(*Thread) int) (found *Thread) {
	highest := 1
	for _, t := range threads {
		if n := score(t); n >= highest {
			found, highest = t, n
		}
	}
	return found
}

// Replied begins a turn with the calls in the reply to r, or ends its conversation if there are none.
func (l *Log) Replied(r *Request, calls []Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.streaming = without(l.streaming, r)
	if len(calls) > 0 {
		l.advance(r).Begin(calls)
		return
	}
	l.threads, l.unseen = without(l.threads, r.thread), nil
}

func without[T comparable](list []T, gone T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == gone })
}

// advance makes r's conversation the one with the latest turn, and returns it.
func (l *Log) advance(r *Request) *Thread {
	if l.threads = without(l.threads, r.thread); r.thread == nil {
		r.thread = new(Thread)
	}
	r.thread.asked = r.prompt
	l.threads = append(l.threads[max(0, len(l.threads)+1-maxThreads):], r.thread)
	return r.thread
}

// SetStreaming notes whether the reply to r is being read, and has yet to end.
func (l *Log) SetStreaming(r *Request, streaming bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.streaming = without(l.streaming, r); streaming {
		l.streaming = append(l.streaming, r)
	}
}

// Start is [Agent.Start] for the conversation that has asked for a call. It returns nil if none has.
func (l *Log) Start(tool string, fits func(Call) bool) *Agent {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.start(tool, fits)
}

func (l *Log) start(tool string, fits func(Call) bool) *Agent {
	isTool := func(c Call) bool { return strings.EqualFold(c.Name, tool) } // as langchaingo finds a tool
	t := best(l.threads, func(t *Thread) int {
		t.mu.Lock()
		defer t.mu.Unlock()
		switch turn := &t.current; {
		case turn.ended || !slices.ContainsFunc(turn.calls, isTool):
			return 0
		case !slices.ContainsFunc(turn.waiting, isTool):
			return 1 // the framework tries a call again
		case len(l.threads) > 1 && !slices.ContainsFunc(named(turn.waiting, tool), fits):
			return 2
		}
		return 3
	})
	if t == nil {
		return nil
	}
	t.Start(tool, fits)
	return &t.Agent
}

// StartUnseen is Start for a call that no whole reply has asked for. It returns a stop in place of an
// agent if the calls before it were a circle.
func (l *Log) StartUnseen(ctx context.Context, tool string, fits func(Call) bool) (*Agent, *policy.Blocker) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.start(tool, fits); a != nil { // its reply has ended since the caller looked
		return a, nil
	}
	if n := len(l.streaming); n > 0 {
		t := l.advance(l.streaming[n-1])
		t.startEarly(tool)
		return &t.Agent, nil
	}
	if l.unseen == nil {
		l.unseen = new(Agent)
	}
	a := l.unseen
	a.mu.Lock()
	overlaps := a.current.running > 0
	a.mu.Unlock()
	if !overlaps {
		if circle := a.End(ctx); circle != nil {
			l.unseen = nil // the caller may lift the stop
			return nil, circle
		}
		a.Begin([]Call{{Name: tool}})
	}
	a.Start(tool, anyCall)
	return a, nil
}

// NoteFailure notes that a guarded tool has failed.
func (l *Log) NoteFailure() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failed = true
}

// HasFailure reports whether a guarded tool has failed.
func (l *Log) HasFailure() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failed
}

// Writing counts a write as under way, until done is called.
func (l *Log) Writing() (done func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writing++; l.writing == 1 {
		l.idle = make(chan struct{})
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.writing--; l.writing == 0 {
			close(l.idle)
		}
	}
}

// stragglerWait is long enough for a request that was on its way, and shorter than a lease.
const stragglerWait = 5 * time.Second

// Drain waits a little for the writes under way. A framework may return at one tool's error while
// the turn's others still run, and a result that misses the store leaves its write in doubt.
func (l *Log) Drain() {
	l.mu.Lock()
	idle := l.idle
	l.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(stragglerWait):
		}
	}
}
