package simulation_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"time"
)

// hardships are the traits of a world under which a refusal, or a header, says little of what the caller may send.
type hardships struct {
	rival       float64       // the load that another program puts on the same limit
	understated bool          // its headers describe a third of the limit
	backends    int           // a request meets one of so many servers, each with its share of the limit
	swing       time.Duration // the limit falls to a quarter in every second spell of this length
	alsoCapped  float64       // a cap in flight that allows this share of the capacity
	crowding    float64       // replies slow down in step with the calls in flight, and take so many times as long at the capacity
	status      int           // of a refusal, if it is not 429
	faults      float64       // the share of requests that get a 503 by chance
	faultsEnd   time.Duration // when they do so no longer, or 0
	outage      time.Duration // all do for so long, once in outageEvery
}

const outageEvery = 170 * time.Second

// harsher gives w frequent strays or one hardship. Seeds take the kinds in turn.
func (w world) harsher() world {
	r := rand.New(rand.NewPCG(w.seed, 77))
	kinds := []func(){
		func() { w.strays = oneOf(r, 0.15, 0.3, 0.5) },
		func() { w.rival = oneOf(r, 0.3, 0.7, 1.5) },
		func() { w.says, w.understated = saysHeaders, true },
		func() { w.backends = oneOf(r, 2, 4) },
		func() { w.swing = oneOf(r, 20*time.Second, 90*time.Second) },
		func() { w.alsoCapped = oneOf(r, 0.8, 1, 1.3) },
		func() { w.crowding = oneOf(r, 0.5, 2) },
		func() { w.status = oneOf(r, http.StatusServiceUnavailable, 529) },
		func() { w.faults = oneOf(r, 0.02, 0.15, 0.4) },
		func() { w.outage = oneOf(r, 5*time.Second, 20*time.Second, time.Minute) },
	}
	kinds[w.seed%uint64(len(kinds))]()
	return w
}

// fails reports whether a request meets a fault or an outage.
func (p *provider) fails() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Since(p.start)
	faulty := p.faults > 0 && (p.faultsEnd == 0 || now < p.faultsEnd)
	return faulty && p.random.Float64() < p.faults || outageEvery-now%outageEvery < p.outage
}

// compete makes the rival's calls until ctx ends. They are never retried, and hold no place in flight.
func (p *provider) compete(ctx context.Context) {
	r := rand.New(rand.NewPCG(p.seed, 17))
	for p.rival > 0 && sleep(ctx, time.Duration(r.ExpFloat64()/(p.rival*p.capacity)*float64(time.Second))) == nil {
		model := r.IntN(p.models)
		p.mu.Lock()
		p.take(&p.quotas[p.limitOf(model)], p.capacityOf(model, time.Since(p.start)), p.cost(meanTokens), http.Header{})
		p.mu.Unlock()
	}
}
