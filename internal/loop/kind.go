package loop

import (
	"errors"
	"time"

	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// A Kind is the part in which a model call, another request and a [Step] differ: how each answers to
// its task.
type Kind interface {
	// standing returns the rules for a call with this effect at this place.
	standing(at *place, effect writes.Effect) standing
	// record returns the name and the kind of the call's checkpoint. With no kind, it has none.
	record(at *place, effect writes.Effect) (string, resume.Kind)
	// prepare readies an attempt for the calls that will be made inside it.
	prepare(a *Attempt)
	// allowance returns how many attempts may end as the leg's last did, and whether they are used up.
	allowance(l *leg) (allowed int, spent bool)
	// describe words a stop that follows this result, where the words for a provider's failure do not fit.
	describe(b *policy.Blocker, last *Result)
	// complete adds to a leg's own stop what only its kind knows.
	complete(s *blame.Stop, l *leg)
	// stopped applies the consequences of the call's error, and returns the error for its caller.
	stopped(r *run, err error) error
}

// A standing is a call's rules, as its kind and its place make them.
type standing struct {
	// writes is set if it changes state, and so is refused after a hard stop.
	writes bool
	// needed is set if its task is not done while it stands stopped.
	needed bool
	// polling is set if it is never refused as a repeat.
	polling bool
	// generation is set if another provider could do it instead.
	generation bool
	// isStep is set if its success is always recorded, and checks if it can find out a write in doubt.
	isStep, checks bool
	// keeper keeps the record of its failure, or is nil.
	keeper *writes.Book
	// answersTo is the try of the step that judges its writes, or nil.
	answersTo *Try
}

// The kinds of request.
var (
	// Generation is a request for a model's reply.
	Generation Kind = modelCall{generation: true}
	// Embedding is a model call that never changes provider, since two models' vectors differ.
	Embedding Kind = modelCall{}
	// Request is any other request. It is not checkpointed: only a step can say what it means to a rerun.
	Request Kind = otherRequest{}
)

// DeadlineMargin leaves a client time to take a request's stop, before its own deadline hides it.
const DeadlineMargin = 50 * time.Millisecond

// request is what model calls and other requests have in common.
type request struct{}

func (request) standing(at *place, effect writes.Effect) standing {
	// A request inside a read-only step, or a step's check, only reads, whatever its method.
	reading := at.checking || at.try != nil && at.try.effect == writes.ReadOnly
	s := standing{answersTo: at.try}
	if at.Scope != nil {
		// A request is the same whichever child task sends it.
		s.writes, s.keeper = effect != writes.ReadOnly && !reading, at.Scope.Book.Root()
	}
	return s
}

// allowance gives each class its own attempts, and the leg the most of any class that it has met.
func (request) allowance(l *leg) (allowed int, spent bool) {
	table, last := l.target.Policy, &l.result().Failure
	allowed = table.Attempts(*last)
	most := allowed
	for class := range l.retries.failures {
		if class != last.Class {
			most = max(most, table.Row(class).Attempts)
		}
	}
	return allowed, l.retries.failures[last.Class] >= allowed || l.attempts >= most
}

func (request) prepare(*Attempt)                  {}
func (request) describe(*policy.Blocker, *Result) {}
func (request) complete(*blame.Stop, *leg)        {}
func (request) stopped(_ *run, err error) error   { return err }

type modelCall struct {
	request
	generation bool
}

func (k modelCall) standing(at *place, effect writes.Effect) standing {
	s := k.request.standing(at, effect)
	s.needed, s.generation = true, k.generation
	return s
}

func (modelCall) record(at *place, effect writes.Effect) (string, resume.Kind) {
	if !at.Stored() {
		return "", ""
	}
	// The name is not the model's, since a route may answer with another.
	return ModelRecord, recordKind(effect, resume.Reply)
}

func recordKind(effect writes.Effect, ifReadOnly resume.Kind) resume.Kind {
	if effect == writes.ReadOnly {
		return ifReadOnly
	}
	return resume.Write
}

type otherRequest struct{ request }

func (k otherRequest) standing(at *place, effect writes.Effect) standing {
	s := k.request.standing(at, effect)
	s.needed, s.polling = s.writes, effect == writes.ReadOnly
	if at.try != nil {
		s.keeper = nil // the step answers for it
	}
	return s
}

func (otherRequest) record(*place, writes.Effect) (string, resume.Kind) { return "", "" }

var errRefused = errors.New("the server refused the request")

func (otherRequest) complete(s *blame.Stop, l *leg) {
	if b := s.Blocker; b.Class == policy.Invalid && b.Cause == nil {
		b.Cause = blame.OwnError{Err: errRefused}
	}
	s.Declined = l.result().Final && s.Failure.Class.Transient()
}
