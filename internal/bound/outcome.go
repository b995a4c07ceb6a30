package bound

import (
	"errors"
	"net/http"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/classify"
	"github.com/retrywise-go/retrywise/policy"
)

// ErrCut is the failure of an answer that the budget has cut short.
var ErrCut = errors.New("the answer was longer than the budget could pay for")

// Cuts reports whether the added cap is what ended a reply, which may say that it was capped. output
// is 0 if the reply reports none.
func (p *Plan) Cuts(capped bool, output int64) bool {
	if p.Cap == 0 {
		return false
	}
	if !capped { // llama-server calls a cut response completed
		return output == p.Cap*p.Choices
	}
	return output == 0 || output >= p.Cap-p.Cap/16 // any shorter, and a limit of the server's own ended it
}

// Overrun reports whether a stream must be cut, once it has delivered an estimated so many tokens.
func (p *Plan) Overrun(delivered int64) bool {
	switch {
	case p.paid == 0:
		return false
	case p.Cap > 0: // the server ignores the cap, by more than any error of the estimate
		return delivered > 2*p.paid
	}
	return delivered > p.paid-p.paid/8
}

// Learn records the usage of a whole reply, which is an estimate unless reported is set.
func (p *Plan) Learn(u budget.Usage, reported bool) {
	if reported {
		p.learnInput(u.Input, u.Tokens())
	}
	if p.suspects != (additions{}) {
		p.Memory.update(p.Model, p.suspects.convict)
	}
	// A cap holds for each step of a server tool's loop, and not for all together.
	if reported && p.Unseen.Fetches[ServerTools] == 0 && Exceeds(p.Output, u) {
		p.Memory.Distrust(p.Model)
	}
	if p.Capped && !p.Memory.facts(p.Model).exceedsCap {
		return
	}
	p.Memory.update(p.Model, func(f *facts) {
		f.longest, f.silent = max(f.longest, u.Output/p.Choices, 1), !reported
		if reported && p.Cap > 0 && u.Output > p.paid+p.paid/16 {
			f.exceedsCap, f.otherCapName = true, true // some servers read only one of the names
		}
	})
}

// Cut records that the budget has cut the answer, which was therefore longer than what was paid for.
func (p *Plan) Cut() {
	p.Memory.update(p.Model, func(f *facts) { f.longest = max(f.longest, p.paid/p.Choices) })
	p.again, p.floor = p.shared && !p.Final, 2*p.paid
}

// Refused reads a server's refusal, and remembers if it was for something that was added. If it gives
// no clear cause, the next attempt goes as the caller wrote it, and only its success is remembered.
func (p *Plan) Refused(failure policy.Failure, text []byte) {
	unfit := failure.Class == policy.Invalid || failure.Class == policy.TooLarge
	if !unfit || !p.Adds() {
		return
	}
	o := classify.ReadObjection(text, p.Cap, 2*p.SafeInput)
	// A rate limit's figure does not bound an answer.
	ofRate := failure.Status == http.StatusTooManyRequests || failure.Status == http.StatusRequestEntityTooLarge
	overflow := failure.Class == policy.TooLarge && !ofRate
	vague := !o.ToOther && (failure.Status == http.StatusBadRequest || failure.Status == http.StatusUnprocessableEntity)
	if p.again, p.overflowed = true, 0; overflow {
		p.overflowed = p.Cap
	}
	p.Memory.update(p.Model, func(f *facts) {
		switch {
		case p.AskUsage && o.ToUsage:
			f.refusesUsage = true
		case overflow && !o.ToCap: // a window may have to hold the cap too
			p.again, p.bare = p.Cap > 0, p.Cap > 0
		case p.Cap == 0 || !o.ToCap:
			if p.again = vague; vague {
				p.bare, p.suspects = true, additions{cap: p.Cap > 0, usage: p.AskUsage}
			}
		case overflow && o.Limit <= 2*p.SafeInput, o.ToThinking: // the cause may be this request's own
			p.bare = true
		case o.Limit > 0 && !ofRate:
			f.maxOutput = o.Limit
		case o.ToCapName && !p.OtherCapName:
			f.otherCapName = true
		default:
			f.refusesCap = true
		}
	})
}

// additions are what a budget can add to a request.
type additions struct{ cap, usage bool }

// convict records that a request went through once these were left out. Of two, it blames the one that
// more servers reject and that a ceiling needs less, until a refusal of the cap alone shows otherwise.
func (a additions) convict(f *facts) {
	switch {
	case !a.cap:
		f.refusesUsage = true
	case !a.usage:
		f.refusesCap, f.doubtsUsage = true, false
	case !f.refusesCap:
		f.doubtsUsage = true
	}
}

// HandedDown records that a layer below has taken over the attempt, and will take those to come.
func (p *Plan) HandedDown() { p.Memory.update(p.Model, func(f *facts) { f.boundBelow = true }) }

// Again reports whether the attempt failed only for what was added to it, so that another should follow.
func (p *Plan) Again() bool { return p.again }
