// Package llmtest is a fake LLM provider for tests. It speaks the wire formats
// of OpenAI, Anthropic, Gemini, Ollama and Bedrock, enforces real rate limits,
// fails in the ways that providers fail, and records what it billed.
//
// A [Provider] is an [http.RoundTripper] that answers in memory, whatever the
// host, and works inside testing/synctest. It is also an [http.Handler], which
// [Provider.Start] serves on loopback. The request's path chooses the [Format].
package llmtest

import (
	"maps"
	"net/http"
	"sync"
	"time"
)

// Config describes a provider. The zero Config answers every request at once.
// Its funcs are called concurrently when requests are.
type Config struct {
	// Latency is the time until an answer's headers.
	Latency time.Duration
	// Gap is the time between the events of a stream.
	Gap time.Duration
	// RejectLatency is the time until an error reply.
	RejectLatency time.Duration

	// APIKey, if set, is the only key accepted. See [Request.Key].
	APIKey string

	// Answer gives the model's reply. Nil answers with [DefaultText]. It is not
	// called for a request that is refused, except under a token limit, which
	// needs the answer's size to decide.
	Answer func(Request) Answer

	// Reasoning is the tokens that the model thinks before each answer whose Usage
	// sets no output. They are billed and count against the cap, but are never sent.
	Reasoning int64
	// Stored gives the tokens of what the provider keeps, by ID: replies,
	// conversations, caches and files. A request that has such an ID as any of its
	// strings is billed them as input too. Each reply of Responses and Interactions
	// is added under its own ID, or its conversation's, unless NoLog is set.
	Stored map[string]int64
	// JobTime is how long a request with "background": true takes. It is billed
	// at once, and only a GET of its ID after that time shows its answer and usage.
	JobTime time.Duration

	// MaxOutput, if set, ends each answer there, and a larger cap is refused.
	MaxOutput int64
	// UnknownFields are the top-level fields for which a request is refused.
	UnknownFields []string

	// Script holds the faults of the first requests, in order of arrival.
	// A zero Fault is a healthy reply.
	Script []Fault
	// Fault chooses the fault of each request after the Script. See [Always].
	Fault func(Request) Fault

	// Limits are the rate limits of each key and model.
	Limits Limits

	// NoLog keeps no [Record], so that a long run uses constant memory.
	// The totals are still kept.
	NoLog bool
}

// Provider is a fake LLM provider. It is safe for concurrent use.
type Provider struct {
	config  Config
	limiter limiter

	mu       sync.Mutex
	requests int
	rejected int
	billed   Usage
	log      []Record
	stored   map[string]int64
	jobs     map[string]job
}

// New returns a provider. It starts no goroutine and needs no closing.
func New(c Config) *Provider {
	p := &Provider{config: c, limiter: limiter{limits: c.Limits}, stored: map[string]int64{}, jobs: map[string]job{}}
	maps.Copy(p.stored, c.Stored)
	return p
}

// call is one request on its way through the provider.
type call struct {
	Request
	endpoint *endpoint
	options  options
	fault    Fault
	answer   Answer
	capped   bool // the answer was cut at the output cap
	billed   Usage
}

// respond decides everything about a request on its arrival. What is left is to
// play the reply, in memory or on a connection.
func (p *Provider) respond(r *http.Request, body []byte) *reply {
	c, refusal := readCall(r, body)
	p.arrive(c)
	var rep *reply
	if refusal == nil {
		rep = p.decide(c)
	} else if rep = p.readJob(r); rep == nil {
		rep = p.refuse(c, *refusal)
	}
	p.record(c, rep.status)
	rep.delivered = func(whole bool) { p.setDelivered(c.Seq, whole) }
	return rep
}

func (p *Provider) decide(c *call) *reply {
	if p.config.APIKey != "" && c.Key != p.config.APIKey {
		return p.refuse(c, problem{cause: badKey})
	}
	if objection := p.config.objection(c.Request); objection != nil {
		return p.refuse(c, *objection)
	}
	switch {
	case c.Seq <= len(p.config.Script):
		c.fault = p.config.Script[c.Seq-1]
	case p.config.Fault != nil:
		c.fault = p.config.Fault(c.Request)
	}
	c.billed = Usage{Input: c.fault.problem.billed}
	switch f := c.fault; f.effect {
	case refused:
		return p.refuse(c, f.problem)
	case errorIn200:
		return p.errorIn200(c)
	case errorAfterOutput:
		if !c.Stream {
			return p.errorIn200(c)
		}
		return p.work(c)
	case raw:
		return wholeReply(f.raw.status, f.raw.header.Clone(), f.raw.body, p.config.RejectLatency)
	case reset:
		return &reply{end: abort}
	case silence:
		return &reply{end: hang}
	default:
		return p.work(c)
	}
}

// work answers a call that fits the limits, and bills it whatever then becomes
// of the reply.
func (p *Provider) work(c *call) *reply {
	generate := sync.OnceFunc(func() { c.generate(&p.config, p.recall(c)) })
	limits := p.limiter.current()
	var tokens int64
	if limits.TokensPerMinute > 0 {
		generate()
		tokens = limits.count(c.Request, c.answer.Usage)
	}
	header, refusal := p.limiter.admit(c, tokens)
	var rep *reply
	if refusal != nil {
		c.fault, c.billed = Fault{}, Usage{}
		rep = p.refuse(c, *refusal)
	} else {
		generate()
		if said := c.answer.Text != "" || len(c.answer.ToolCalls) > 0; !said && c.fault.effect == errorAfterOutput {
			return p.errorIn200(c) // the cap has left no output for the error to follow
		}
		c.billed = c.answer.Usage
		p.store(c)
		rep = p.deliver(c)
	}
	maps.Copy(rep.header, header)
	return rep
}
