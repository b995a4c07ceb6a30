package soak_test

import (
	"context"
	"slices"
	"strings"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/resume"
	"github.com/retrywise-go/retrywise/task"
)

// audit compares the accounts of a round that has come to rest with the servers' own.
func (w *world) audit(jobs []*job) {
	for _, j := range jobs {
		w.auditJob(j.runs)
	}
	w.sent.Clear()
	for _, a := range []*account{w.shared, w.overall} {
		balance, err := a.Balance(w.t.Context())
		w.wantBalance(a.name, balance, err, a.want)
	}
	if got, want := int64(w.provider.Requests()), w.counts.get("model requests that arrived"); got != want {
		w.errorf("requests: the provider counts %d, and the calls account for %d", got, want)
	}
	if got, want := w.provider.Billed().Total(), w.counts.get("tokens billed"); got != want {
		w.errorf("tokens: the provider billed %d, and the calls account for %d", got, want)
	}
}

func (w *world) wantBalance(name string, got budget.Balance, err error, tokens int64) {
	switch {
	case err != nil:
		w.errorf("ledger %s: %v", name, err)
	case got.Reserved != budget.Amount{}:
		w.errorf("leaked reservation: ledger %s still holds %d tokens", name, got.Reserved.Tokens)
	case got != budget.Balance{Spent: budget.Amount{Tokens: tokens}}:
		w.errorf("tokens: ledger %s has %+v, and the receipts add up to %d", name, got, tokens)
	}
}

func (w *world) auditJob(runs []*run) {
	var tokens int64
	for _, r := range runs {
		tokens += r.audit()
	}
	r, ctx := runs[0], w.t.Context()
	for tag, value := range r.writes.Range {
		wr := value.(*write)
		wr.mu.Lock()
		if w.counts.add("writes applied", int64(wr.applied)); wr.applied > 1 {
			w.errorf("duplicate write: %s (%v, checked %t, direct %t) was applied %d times in %d runs",
				tag, wr.effect, wr.checked, wr.direct, wr.applied, len(runs))
		}
		wr.mu.Unlock()
	}
	if r.spec.Shared != nil {
		w.shared.want += tokens
	}
	if r.spec.Store != nil {
		balance, err := r.spec.Store.Balance(ctx, resume.Ledger(r.name))
		w.wantBalance(r.name, balance, err, tokens)
		if _, err := r.spec.Store.Forget(ctx, r.name); err != nil {
			w.errorf("leaked lease: %s: %v", r.name, err)
		}
	}
}

// audit checks each call against its lines, and the receipt's totals against the calls. It settles
// every unknown attempt with the provider's bill, and returns the tokens that the task is then charged.
func (r *run) audit() (tokens int64) {
	final := &task.Receipt{}
	if r.task != nil {
		final = r.task.Receipt() // a stream that was left open ends just after its task
	}
	for _, c := range r.calls {
		charged := c.audit(final.Log)
		if r.features&observed != 0 {
			r.overall.want += charged
		}
		if c.tasked {
			tokens += charged
		}
	}
	if r.task == nil {
		return 0
	}
	r.counts.add("task runs", 1)
	r.counts.add("replays", int64(final.Replays))
	r.counts.add("fallbacks in tasks", int64(len(final.Fallbacks)))
	if lines := len(final.Log) - final.Replays; r.receipt.Attempts != lines || final.Attempts != lines {
		r.errorf("requests: %s ended with %d attempts, and has %d lines\n%v", r.name, r.receipt.Attempts, lines, final)
	}
	if settled := r.task.Receipt(); settled.Tokens != tokens || settled.UnknownAttempts != 0 || settled.Unknown.Tokens != 0 {
		r.errorf("tokens: %s should be charged %d, with nothing unknown\n%v", r.name, tokens, settled)
	}
	return tokens
}

// audit checks that the call has one true line for each request, and returns what they are charged.
func (c *call) audit(log []task.Attempt) (tokens int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.count()
	direct := c.write != nil && c.write.direct
	switch {
	case direct && c.write.checked: // a try may be only its Check
		return 0
	case !c.tasked && (direct || c.features&observed == 0): // nothing has kept a record
		return 0
	case !c.tasked:
		log = c.events
	}
	lines := slices.DeleteFunc(slices.Clone(log), func(a task.Attempt) bool {
		return c.tasked && a.Step != c.tag || a.Charge == task.Replayed || strings.HasPrefix(a.Op, "step ") != direct
	})
	if len(lines) != len(c.sends) {
		c.errorf("requests: %s has %d attempts on record, and sent %v", c.tag, len(lines), c.sends)
		return 0
	}
	for _, s := range c.sends {
		// Lines are in the order of their ends, which in a race is not that of their requests.
		i := slices.IndexFunc(lines, func(a task.Attempt) bool { return direct || s.to == destination{a.Host, a.Provider == routeName} })
		if i < 0 {
			c.errorf("requests: %v has no line for %v", s, s.to)
			return 0
		}
		tokens += s.audit(lines[i])
		lines = slices.Delete(lines, i, i+1)
	}
	return tokens
}

// count adds what the servers saw of the call to the totals.
func (c *call) count() {
	kind, reached := "write", false
	if c.write == nil {
		kind = "model"
		c.counts.add("model calls", 1)
	}
	for _, s := range c.sends {
		reached = reached || s.arrivals > 0
		c.counts.add(kind+" requests that arrived", int64(s.arrivals))
		c.counts.add("tokens billed", s.billed.Total())
		switch {
		case s.arrivals > 1 && c.write != nil && c.write.effect == task.ReadOnly:
			c.counts.add("GETs that net/http repeated by itself", int64(s.arrivals-1))
		case s.arrivals > 1:
			c.errorf("requests: %v arrived %d times", s, s.arrivals)
		case s.arrivals == 0 && s.err == nil:
			c.errorf("requests: %v was answered, and never arrived", s)
		case s.arrivals == 0:
			c.counts.add(kind+" requests cut off before they arrived", 1)
		case c.write == nil:
			c.counts.add("fault: "+s.fault.String(), 1)
		}
	}
	if reached && c.write == nil {
		c.counts.add("model calls that reached the provider", 1)
	}
}

// audit checks the send's line, and returns what it is charged once any unknown outcome is settled.
func (s *send) audit(line task.Attempt) (tokens int64) {
	s.counts.add("attempts matched to their requests", 1)
	if lost := line.Rule == "lost a race"; lost && line.Reason == task.Race {
		s.counts.add("races lost by a rival", 1)
	} else if lost {
		s.counts.add("races lost by a first attempt", 1)
	}
	billed, honest := s.billed.Total(), false
	mayLackUsage := s.fault == llmtest.NoUsage() || s.streamed || s.blocked // a stream may end before its usage
	switch tokens = line.Tokens; line.Charge {
	case task.Free:
		honest = billed == 0 && tokens == 0
	case task.Reported:
		honest = tokens == billed
	case task.Estimated:
		honest = tokens > 0 && mayLackUsage
	case task.Unknown:
		keptReservation := mayLackUsage && tokens >= billed // as a budget does for a whole reply
		honest, tokens = tokens > 0 && (line.Class != "" || keptReservation), billed
		s.settle(line.ID)
	default:
	}
	if !honest || s.err != nil && line.Class == "" {
		s.errorf("tokens: %v is on record for %s as %q (%s), charged %d tokens as %q", s, line.Op, line.Class, line.Rule, line.Tokens, line.Charge)
	}
	if line.Charge != task.Free {
		s.counts.add("charges "+string(line.Charge)+": attempts", 1)
		s.counts.add("charges "+string(line.Charge)+": tokens on record", line.Tokens)
		s.counts.add("charges "+string(line.Charge)+": tokens billed", billed)
	}
	return tokens
}

func (s *send) settle(id budget.AttemptID) {
	var ok bool
	var err error
	if s.tasked {
		ok, err = s.task.Settle(context.Background(), id, budget.Usage{Input: s.billed.Input, Output: s.billed.Output})
	} else {
		ok, err = s.overall.SettleLate(context.Background(), id, budget.Amount{Tokens: s.billed.Total()})
	}
	if !ok {
		s.errorf("tokens: %v is unknown, and does not take its late usage: %v", s, err)
	}
}
