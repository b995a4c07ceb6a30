package loop

import (
	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/bound"
)

// A Measurer is a [Sender] that can say what limits its input. It is asked only under a budget.
type Measurer interface {
	Content() bound.Content
}

// A spare is what an attempt could use beyond its estimates, if they are all wrong. The zero spare is none.
//
// It is reserved on top of them, but never refuses or caps a call. A call for which too little is
// left takes all that there is, and so runs alone: no other can overshoot beside it.
type spare struct {
	bill          *Bill
	content       bound.Content
	input, output int64
}

// newSpare returns the spare of an attempt on t that reserves this output.
func (b *Bill) newSpare(t *Target, output int64) spare {
	s := spare{bill: b, input: t.safeInput(), output: output}
	if m, ok := t.Sender.(Measurer); ok {
		s.content = m.Content()
	}
	if t.Counted {
		s.content.Text = s.input
	}
	return s
}

// amount changes as replies show more of the input.
func (s spare) amount() budget.Amount {
	b := s.bill
	if b == nil {
		return budget.Amount{}
	}
	input, output, blind := s.input, s.output, false
	if b.plan != nil {
		input, output, blind = b.plan.Most()
	}
	if blind {
		s.content.Pieces = 0
	}
	window, _ := b.tariff.Limits()
	return beyond(b.tariff.Worst(input+s.content.Excess(s.input, window), output), b.most(input, output))
}

// keptPart is the part of a budget, one in so many, that a spare can keep if no usage comes. Any
// more, and one timeout of a long prompt would leave a small budget nothing for the retry.
const keptPart = 8

// kept returns as much of the spare as stays charged if the attempt ends with no usage. sized is what
// it has reserved without that.
func (s spare) kept(sized budget.Amount) budget.Amount {
	kept := s.amount()
	for _, r := range s.bill.reservations {
		limits := r.in.Limits()
		if limits.Tokens > 0 {
			kept.Tokens = min(kept.Tokens, limits.Tokens/keptPart, max(r.Amount.Tokens-sized.Tokens, 0))
		}
		if limits.USD > 0 {
			kept.Cost = min(kept.Cost, budget.Dollars(limits.USD)/keptPart, max(r.Amount.Cost-sized.Cost, 0))
		}
	}
	return kept
}

// outputCap returns the cap that the attempt is sent with, for all choices together, or 0.
func (b *Bill) outputCap(t *Target) int64 {
	if p := b.plan; p != nil && p.Cap > 0 {
		return p.Cap * p.Choices
	}
	return t.Cap
}
