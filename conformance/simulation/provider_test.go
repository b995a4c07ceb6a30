package simulation_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// callHeader tells the provider a call's model and tokens, and whether it is quick, which spares it parsing the body.
const callHeader = "X-Call"

// A provider plays a world's limits in OpenAI's format. It shares no code with retrywise or llmtest.
type provider struct {
	world
	start time.Time

	mu            sync.Mutex
	random        *rand.Rand
	quotas, shown []quota       // shown are those that understated headers describe
	servers       [][]quota     // behind each of the quotas, if there are several
	slowFull      time.Duration // when the lopsided model's own bucket, of two calls, is full again
	refusals, cut int
}

// A quota is what has been used of one limit.
type quota struct {
	used float64
	at   time.Duration // when used was worked out
	log  []charge      // of a window
	open int
}

type charge struct {
	until  time.Duration
	amount float64
}

func newProvider(w world) *provider {
	p := &provider{
		world: w, start: time.Now(), random: rand.New(rand.NewPCG(w.seed, 16)),
		quotas: make([]quota, w.models), shown: make([]quota, w.models),
	}
	for range w.models {
		p.servers = append(p.servers, make([]quota, w.backends))
	}
	return p
}

// limitOf returns the index of a model's quota.
func (p *provider) limitOf(model int) int {
	if p.separate {
		return model
	}
	return 0
}

// cost returns what a call of so many tokens takes from its quota.
func (p *provider) cost(tokens int) float64 {
	if p.tokens {
		return float64(tokens)
	}
	return 1
}

// take charges a call to q, or returns how long it must wait. It writes the limit headers.
func (p *provider) take(q *quota, perSecond, cost float64, h http.Header) (wait time.Duration) {
	now, unit := time.Since(p.start), "Requests"
	if p.tokens {
		perSecond, unit = perSecond*meanTokens, "Tokens"
	}
	size, reset := math.Round(60*perSecond), time.Duration(0)
	refill := func(n float64) time.Duration { return time.Duration(n / perSecond * float64(time.Second)) }
	switch p.limit {
	case noLimit:
		return 0
	case inFlight:
		if q.open >= p.places(perSecond) {
			return time.Second
		}
		return 0
	case smallBucket, largeBucket:
		if p.limit == smallBucket {
			size = max(2*perSecond, 1)
		}
		if p.tokens {
			size = max(size, 2*meanTokens)
		}
		q.used, q.at = max(q.used-(now-q.at).Seconds()*perSecond, 0), now
		fits := q.used+cost <= size+1e-9
		if fits || p.countsRefusals {
			q.used = min(q.used+cost, 2*size)
		}
		if reset = refill(q.used); !fits {
			wait = refill(q.used+cost-size) + 1
		}
	case fixedWindow, slidingWindow:
		for size = max(size, cost); len(q.log) > 0 && q.log[0].until <= now; q.log = q.log[1:] {
			q.used -= q.log[0].amount
		}
		for i, used := 0, q.used; used+cost > size; i++ {
			used, wait = used-q.log[i].amount, q.log[i].until-now
		}
		if until := now + time.Minute; wait == 0 {
			if p.limit == fixedWindow {
				until -= (now + time.Duration(p.seed%60)*time.Second) % time.Minute
			}
			q.used, q.log = q.used+cost, append(q.log, charge{until, cost})
		}
		reset = q.log[len(q.log)-1].until - now
	}
	if p.says == saysHeaders {
		h["X-Ratelimit-Limit-"+unit] = []string{strconv.Itoa(int(math.Round(60 * perSecond)))}
		h["X-Ratelimit-Remaining-"+unit] = []string{strconv.Itoa(int(max(size-q.used, 0)))}
		h["X-Ratelimit-Reset-"+unit] = []string{reset.Round(time.Millisecond).String()}
	}
	return wait
}

// admit returns the quota in which a call is now open, or nil if it is refused, and how long either takes.
func (p *provider) admit(model, tokens int, h http.Header) (*quota, time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	q, cost, hint := &p.quotas[p.limitOf(model)], p.cost(tokens), p.strayHint
	now := time.Since(p.start)
	capacity := p.capacityOf(model, now)
	if p.backends > 0 {
		q, capacity = &p.servers[p.limitOf(model)][p.random.IntN(p.backends)], capacity/float64(p.backends)
	}
	if calm := now < stormBegins || now >= stormBegins+p.storm; calm && p.random.Float64() >= p.strays {
		var gap time.Duration
		if p.lopsided && model == 0 {
			gap = time.Duration(3 * float64(p.models) / p.capacity * float64(time.Second))
		}
		if hint = p.slowFull - gap - now; gap == 0 || hint <= 0 {
			if hint = time.Second; p.alsoCapped == 0 || q.open < p.places(capacity*p.alsoCapped) {
				hint = p.take(q, capacity, cost, h)
			}
		}
		if p.understated {
			p.take(&p.shown[p.limitOf(model)], capacity/3, cost, h)
		}
		if hint == 0 {
			q.open, p.slowFull = q.open+1, max(p.slowFull, now)+gap
			return q, time.Duration(float64(p.reply.draw(p.random)) * max(1, p.crowding*float64(q.open)/float64(p.places(capacity))))
		}
		if p.says == saysNothing {
			hint = 0
		}
	}
	if p.refusals++; hint > 0 {
		h["Retry-After"] = []string{strconv.Itoa(int(math.Ceil(hint.Seconds())))}
	}
	return nil, time.Duration((0.5 + p.random.Float64()) * float64(p.refusal))
}

// work spends the time that is left of a reply, unless the caller hangs up, and frees its place.
func (p *provider) work(ctx context.Context, q *quota, d time.Duration) error {
	err := sleep(ctx, d)
	p.mu.Lock()
	defer p.mu.Unlock()
	if q.open--; err != nil {
		p.cut++
	}
	return err
}

func (p *provider) RoundTrip(req *http.Request) (*http.Response, error) {
	defer req.Body.Close()
	call := strings.Fields(req.Header.Get(callHeader))
	model, _ := strconv.Atoi(call[0]) // the simulation wrote both
	tokens, _ := strconv.Atoi(call[1])
	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Request: req, ContentLength: -1}
	ctx := req.Context()
	if p.journey > 0 && sleep(ctx, rand.N(p.journey)) != nil {
		return nil, ctx.Err()
	}
	if p.fails() {
		resp.StatusCode, resp.Body = http.StatusServiceUnavailable, http.NoBody
		return unless(resp, sleep(ctx, p.refusal))
	}
	q, took := p.admit(model, tokens, resp.Header)
	if q == nil {
		message := "Too many requests."
		if p.status != 0 {
			message = "The model is overloaded."
		} else if p.limit == inFlight {
			message = "High concurrency usage"
		}
		resp.StatusCode, resp.Body = cmp.Or(p.status, http.StatusTooManyRequests), io.NopCloser(strings.NewReader(`{"error":{"message":"`+message+`"}}`))
		return unless(resp, sleep(ctx, took))
	}
	if call[2] == "true" {
		took /= 10
	}
	usage := fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":1}}`, tokens-1)
	if !p.streams {
		resp.Body = io.NopCloser(strings.NewReader(`{"choices":[{"message":{"content":"Hi"},"finish_reason":"stop"}],` + usage))
		return unless(resp, p.work(ctx, q, took))
	}
	if sleep(ctx, took/5) != nil {
		return nil, p.work(ctx, q, took)
	}
	resp.Header.Set("Content-Type", "text/event-stream")
	resp.Body = io.NopCloser(io.MultiReader(
		strings.NewReader(`data: {"choices":[{"delta":{"content":"Hi"}}]}`+"\n\n"),
		pause(sync.OnceValue(func() error { return p.work(ctx, q, took*4/5) })),
		strings.NewReader(`data: {"choices":[{"delta":{},"finish_reason":"stop"}],`+usage+"\n\ndata: [DONE]\n\n"),
	))
	return resp, nil
}

// A pause is an empty part of a body that takes time to read.
type pause func() error

func (p pause) Read([]byte) (int, error) {
	if err := p(); err != nil {
		return 0, err
	}
	return 0, io.EOF
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func unless(resp *http.Response, err error) (*http.Response, error) {
	if err != nil {
		return nil, err
	}
	return resp, nil
}
