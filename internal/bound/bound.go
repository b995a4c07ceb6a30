// Package bound keeps what one attempt can be billed within what it has reserved.
//
// An attempt reserves its worst case while the budget has that much free, and is then sent as it is.
// Otherwise it reserves less, and is sent with the output cap that this pays for. Where no cap can
// bound it, it reserves all that is left, so that it runs alone and no other call overshoots with it.
// docs/design/budgets.md gives the reasons for each size.
package bound

import (
	"cmp"
	"sort"

	"github.com/retrywise-go/retrywise/budget"
)

// Sizes of the output of one choice.
const (
	// LeastOutput is the least that could be of use, and the smallest cap that OpenAI accepts.
	LeastOutput = 16
	// LargestOutput is the limit of a model whose price does not give it. Few go further.
	LargestOutput = 128_000
	// An attempt waits for others until it can have this much: when a cut answer can be asked for
	// again, and when it cannot.
	room, finalRoom = 4096, 16_384
	// headroom is how many times the longest answer so far it also waits for.
	headroom = 4
	// Below smallRoom, nothing is held back for other attempts.
	smallRoom = 1024
)

// A Request is what a sender knows of the bounds of its request.
type Request struct {
	Memory *Memory
	Model  Model
	// Choices is how many answers it asks for, and at least 1.
	Choices int64
	// Capped is set if the caller has capped the output, even at 0.
	Capped bool
	// Default is the cap on each choice that applies if none is sent, or 0.
	Default int64
	// CanCap and CanAskUsage say what could be added to it.
	CanCap, CanAskUsage bool
	// Stored is set if a later request can name its reply.
	Stored bool
	Unseen Unseen
}

// NeedsPlan reports false if the request's bounds are in plain sight, or a layer below keeps them.
func (r *Request) NeedsPlan() bool {
	f := r.Memory.facts(r.Model)
	open := !r.Capped || f.exceedsCap || r.Unseen.any()
	return (open || r.CanAskUsage || r.Stored) && !f.boundBelow
}

// A Size is what the loop knows of an attempt.
type Size struct {
	// Input is the estimate of the input in the request. It may be as high as LikelyInput and, with
	// room for any error, SafeInput.
	Input, LikelyInput, SafeInput int64
	// Output is the caller's cap on all choices together.
	Output int64
	// MaxInput and MaxOutput are the model's limits, or 0 if they are unknown.
	MaxInput, MaxOutput int64
	// Final is set if an answer that is cut cannot be asked for again.
	Final bool
	// Price returns the most that an attempt with this input and output can use.
	Price func(input, output int64) budget.Amount
}

// A Plan is the bounds of one attempt.
type Plan struct {
	Request
	Size

	// Cap is the cap to add on each choice, or 0, and OtherCapName asks for the format's other name
	// for it. AskUsage says to ask a stream for its usage. [Plan.Hold] sets all three.
	Cap                    int64
	OtherCapName, AskUsage bool
	// Reply is the reply's ID, for the sender to set if the provider stores it.
	Reply string

	// paid is the output that the reservation covers, or 0 if it covers the worst case.
	paid int64
	// shared is set if the attempt took far less than it could have had by waiting.
	shared bool
	// again is set once the attempt has ended in a way that another could mend.
	again bool
	// floor is the least output worth an attempt, after one that was cut. bare forbids a cap.
	floor int64
	bare  bool
	// overflowed is a cap that the model's window had no room for, or 0. That window keeps an answer with no
	// cap below it, so a smaller cap is sent all the same.
	overflowed int64
	// suspects is what an attempt had added when it was refused for no clear cause. Later ones add nothing.
	suspects additions
}

// New returns the plan of an attempt. last is that of the call's attempt before it, or nil.
func New(r Request, s Size, last *Plan) *Plan {
	p := &Plan{Request: r, Size: s}
	if last != nil && last.Model == r.Model {
		p.floor, p.bare, p.overflowed, p.suspects = last.floor, last.bare, last.overflowed, last.suspects
	}
	return p
}

// Adds reports whether anything is added to the request.
func (p *Plan) Adds() bool { return p.Cap > 0 || p.AskUsage }

// An outlook is the range of what an attempt may use, by what is known at one moment.
type outlook struct {
	facts
	least, worst budget.Amount
	// input is the most input, and leastOutput and output the range of the output.
	input, leastOutput, output int64
	// blind is set if the input is unknown, and caps if a cap can be sent.
	blind, caps bool
}

func (p *Plan) outlook() outlook {
	o := outlook{facts: p.Memory.facts(p.Model), leastOutput: p.Output, output: p.Output}
	leastUnseen, unseen, known := p.unseenInput(&o.facts)
	o.input, o.blind = max(p.SafeInput, p.LikelyInput+o.overhead)+unseen, !known
	if !p.Capped || o.exceedsCap {
		o.caps = p.CanCap && !p.Capped && !o.refusesCap && !p.bare
		if o.output = p.Choices * p.Default; p.Default == 0 || o.exceedsCap {
			o.output = max(p.Output, p.Choices*max(cmp.Or(o.maxOutput, p.MaxOutput, LargestOutput), o.longest))
		}
		o.leastOutput = max(p.Output, p.Choices*LeastOutput, p.floor)
		if !o.caps || o.exceedsCap { // nothing but a refusal keeps it from overshooting
			o.leastOutput = max(o.leastOutput, p.Choices*o.longest)
		}
		o.leastOutput = min(o.leastOutput, o.output)
	}
	o.least, o.worst = p.Price(p.LikelyInput+o.overhead+leastUnseen, o.leastOutput), p.Price(o.input, o.output)
	return o
}

func (o *outlook) unbounded() bool { return o.blind || !o.caps || o.exceedsCap }

// Unbounded reports whether reserving less than its worst case would do nothing to bound the attempt.
func (p *Plan) Unbounded() bool {
	o := p.outlook()
	return o.blind || o.exceedsCap || !p.Capped && !o.caps
}

// Range returns the least with which the attempt can go, and its worst case.
func (p *Plan) Range() (least, worst budget.Amount) {
	o := p.outlook()
	return o.least, o.worst
}

// Fit returns the least with which the attempt can go, and what it should reserve. left is what the
// budget has not spent, free the part of that which is not reserved, and others how many attempts wait.
func (p *Plan) Fit(left, free budget.Amount, others int) (least, most budget.Amount) {
	o := p.outlook()
	if o.unbounded() || o.worst.Within(free) {
		return o.least, o.worst
	}
	enough := max(room, headroom*o.longest)
	if p.Final {
		enough = max(enough, finalRoom)
	}
	// A quarter stays free for a retry, should this attempt be lost, and for calls made while it runs.
	all := p.payable(o.input, o.output, left)
	alone := min(all, max(all-all/4, p.Choices*max(2*o.longest, smallRoom), p.floor))
	want := p.Choices * enough
	switch {
	case p.floor > 0, o.longest == 0: // until one has answered, the server may ignore caps
		want = alone
	case !o.silent: // or all that it reserves will stay charged
		want = max(want, p.payable(o.input, o.output, free)/int64(others+1))
	}
	p.shared = p.shared || want < alone/2
	return o.least, p.Price(o.input, max(min(want, alone), o.leastOutput))
}

// payable returns the most output, up to limit, that amount pays for after the input.
func (p *Plan) payable(input, limit int64, amount budget.Amount) int64 {
	return int64(sort.Search(int(min(limit, maxSearch)), func(n int) bool { return !p.Price(input, int64(n)+1).Within(amount) }))
}

// maxSearch fits an int on any platform.
const maxSearch = 1 << 30

// Hold decides what is added to the request, now that the attempt has reserved held.
func (p *Plan) Hold(held budget.Amount) {
	o := p.outlook()
	unwelcome := o.refusesUsage || o.doubtsUsage || p.suspects != additions{}
	p.AskUsage, p.OtherCapName = p.CanAskUsage && !unwelcome, o.otherCapName
	if p.Capped || o.worst.Within(held) {
		return
	}
	paid := p.payable(o.input, o.output, held)
	if o.blind { // half is left for the input
		paid = max(paid, p.payable(p.SafeInput+o.stored, 2*o.output, held)/2)
	}
	if paid = max(paid, o.leastOutput); paid >= o.output {
		return
	}
	if p.paid = paid; o.caps || paid/p.Choices < p.overflowed {
		p.Cap = paid / p.Choices
	}
}
