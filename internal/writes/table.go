// Package writes keeps a write from happening twice, and a task that has gone wrong from doing more.
//
// All its rules are the table in this file. Its first half says what one failed attempt means, and
// its second what follows for the task once the call has stopped. A [Book] applies the second half.
package writes

import (
	"math"
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

// An Effect says what a call does to the world. The first four are task.Effect's, in its order.
type Effect int

// The effects.
const (
	Write       Effect = iota // a step about which nothing is declared
	AtomicWrite               // a step that is one request, which its server refuses whole
	Keyed                     // a step or a request that sends an idempotency key
	ReadOnly                  // it changes nothing
	Request                   // a request that changes state, and has no key
)

// Repeatable reports whether making the call twice does no more than making it once.
func (e Effect) Repeatable() bool { return e == ReadOnly || e == Keyed }

// A Fate is what is known of a failed attempt.
type Fate int

// The fates.
const (
	Refused     Fate = iota // it was never sent, or the server turned it away
	Correctable             // it was rejected, and the caller will correct its input
	Rejected                // it failed for a reason of its own, and shows no sign of a change
	Overloaded              // it met a bare 503, which a proxy may send after the work was done
	Lost                    // it timed out, was cut, met another 5xx, or failed after a change
)

// A Verdict is what a failed attempt means for its call.
type Verdict struct {
	// Repeat is set if another attempt is safe. Whether one is of any use is for the policy to say.
	Repeat bool
	// Doubt is set if the attempt may have changed state.
	Doubt bool
}

var (
	repeat        = Verdict{Repeat: true}
	repeatInDoubt = Verdict{Repeat: true, Doubt: true}
	stop          = Verdict{}
	stopInDoubt   = Verdict{Doubt: true}
)

var verdicts = [...][Lost + 1]Verdict{
	ReadOnly:    {Refused: repeat, Correctable: repeat, Rejected: repeat, Overloaded: repeat, Lost: repeat},
	Keyed:       {Refused: repeat, Correctable: repeat, Rejected: repeat, Overloaded: repeatInDoubt, Lost: repeatInDoubt},
	Request:     {Refused: repeat, Correctable: repeat, Rejected: repeat, Overloaded: stopInDoubt, Lost: stopInDoubt},
	AtomicWrite: {Refused: repeat, Correctable: repeat, Rejected: stop, Overloaded: repeat, Lost: stopInDoubt},
	Write:       {Refused: stop, Correctable: stop, Rejected: stop, Overloaded: stopInDoubt, Lost: stopInDoubt},
}

// After returns the verdict on an attempt with this effect that has met f.
func (e Effect) After(f Fate) Verdict { return verdicts[e][f] }

// A State is where a stop leaves its call.
type State struct {
	is func(*policy.Blocker) bool

	// Halts is set if a step that ends so is a hard stop, after which its task makes no more writes.
	Halts bool
	// Escapes is set if it halts the task even from inside another step, which could otherwise yet
	// succeed in another way.
	Escapes bool
	// Again is what lets an identical call be sent.
	Again Opening
	// LongestWait bounds the wait of an Again that includes AfterWait.
	LongestWait time.Duration
}

// An Opening is a set of things that let an identical call be sent. Unless it is Always, a call
// that none of them lets through is refused unsent.
type Opening uint8

// The openings.
const (
	Always        Opening = 1 << iota // no record is kept
	AfterWait                         // its ready time or its next backoff has come; it gets one attempt
	AfterChange                       // its credential or a header differs, or any task has declared a change
	AfterVouching                     // its own task, or one around it, has declared a change
)

// states is read from the top, and the first row that fits is the call's state.
var states = [...]State{
	// The write may have happened. Nothing but a person's word can say that it did not.
	{is: stopped(policy.StopInDoubt), Halts: true, Escapes: true, Again: AfterVouching},
	// The write is not the one that an earlier run recorded.
	{is: stopped(policy.StopDiverged), Halts: true, Escapes: true, Again: Always},
	// The budget is spent, and a repair pass may extend it.
	{is: stopped(policy.StopBudget), Again: Always},
	// A throttle or an outage outlasted the call's attempts.
	{is: classed(policy.Class.Transient), Halts: true, Again: AfterWait | AfterChange, LongestWait: math.MaxInt64},
	// A quota or a balance is spent. Its lane has probes of its own, which notice a top-up.
	{is: classed(policy.Class.RateLimit), Halts: true, Again: AfterWait | AfterChange, LongestWait: time.Minute},
	// A first permanent failure, which the caller may correct.
	{is: stopped(policy.StopTerminal), Again: AfterChange},
	// The same failure again, spent corrections, the deadline, or a lost lease.
	{is: func(*policy.Blocker) bool { return true }, Halts: true, Again: AfterChange},
}

func stopped(s policy.Stop) func(*policy.Blocker) bool {
	return func(b *policy.Blocker) bool { return b.Stop == s }
}

func classed(test func(policy.Class) bool) func(*policy.Blocker) bool {
	return func(b *policy.Blocker) bool { return test(b.Class) }
}

// StateOf returns the state in which b leaves its call.
func StateOf(b *policy.Blocker) State {
	i := 0
	for !states[i].is(b) {
		i++
	}
	return states[i]
}
