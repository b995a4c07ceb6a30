package pool

import (
	"cmp"
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// A Call says which members may serve one call. It does not change.
type Call struct {
	Pool *Pool
	// Lanes and Row are nil for a request that is not paced.
	Lanes *lane.Lanes
	Row   []*Seat
	// Order, if not nil, lists the only members that may serve. Each is tried only once those before it
	// are out, whatever their waits. It may hold [Own].
	Order []int
	// Seeks is set if the call refers to state whose holder is unknown.
	Seeks bool
}

// A Visit is one call's way through a pool. Only its methods that say so may be called at once.
type Visit struct {
	Call
	// Member has the latest attempt, or the next.
	Member int

	task  *scope.Scope
	stays map[int]*Stay // nil until a member fails the call
}

// A Stay is how a call has fared with one member.
type Stay struct {
	// Failures counts its attempts by class, and Attempts is their sum.
	Failures map[policy.Class]int
	Attempts int
	// NotBefore is the end of its backoff.
	NotBefore time.Time
	// Stop is set once the call is done with the member.
	Stop *policy.Blocker
}

// noStay is that of a member that has not failed the call. It is never changed.
var noStay Stay

// Visit begins a visit for the task that s, which may be nil, belongs to.
func (c *Call) Visit(s *scope.Scope) Visit { return Visit{Call: *c, task: s} }

// Stay returns the current member's, to be changed.
func (v *Visit) Stay() *Stay { return v.stay(v.Member) }

func (v *Visit) stay(member int) *Stay {
	if v.stays[member] == nil {
		if v.stays == nil {
			v.stays = map[int]*Stay{}
		}
		v.stays[member] = &Stay{Failures: map[policy.Class]int{}}
	}
	return v.stays[member]
}

// With returns how the call has fared with a member, to be read.
func (v *Visit) With(member int) *Stay { return cmp.Or(v.stays[member], &noStay) }

// settling is the time that a lane may need to learn from a burst of throttles.
const settling = time.Second

// Throttled notes that the current member has throttled the call, which then keeps away from any other that
// has just throttled one. A burst would otherwise be refused by each member in turn, before any lane knew.
func (v *Visit) Throttled(now time.Time) {
	v.Pool.mu.Lock()
	defer v.Pool.mu.Unlock()
	for m, s := range v.Row {
		if m == v.Member {
			s.throttled = now
		} else if settled := s.throttled.Add(settling); settled.After(now) && settled.After(v.With(m).NotBefore) {
			v.stay(m).NotBefore = settled
		}
	}
}

func (v *Visit) inPlay(member int) bool { return v.With(member).Stop == nil }

// Others reports whether any member but the current one is still in play.
func (v *Visit) Others() bool {
	if v.Order != nil {
		return slices.ContainsFunc(v.Order, func(m int) bool { return m != v.Member && v.inPlay(m) })
	}
	for m := range v.Row {
		if m != v.Member && v.inPlay(m) {
			return true
		}
	}
	return false
}

// A standing says how good a choice a member is, before its wait is weighed. Lower is better.
type standing int

const (
	// serving is that of a healthy member, and of one whose probe is due if the call can afford to be it.
	serving standing = iota
	// failing is that of one that is down or spent, or has been unavailable to this call.
	failing
	// stopping is that of one whose lane would stop the call, unsent.
	stopping
	// doubted is that of one that has lately refused its key or a request, and refusing of one whose key is bad.
	doubted
	refusing
)

// A prospect is what a call can expect of one member.
type prospect struct {
	member   int
	standing standing
	// wait is the likely time until the attempt is sent, and least the shortest.
	wait, least time.Duration
	// lag is the time that a slow member takes beyond the others.
	lag time.Duration
	due float64
}

func (p *prospect) free() bool { return p.standing == serving && p.wait == 0 }

func (p *prospect) before(other *prospect) bool {
	return cmp.Or(cmp.Compare(p.standing, other.standing), cmp.Compare(p.wait+p.lag, other.wait+other.lag), cmp.Compare(p.due, other.due)) < 0
}

func (v *Visit) prospect(member int, r lane.Request) prospect {
	seat, stay := v.Row[member], v.With(member)
	r.Key, r.Attempt, r.Last = seat.Key, stay.Attempts+1, false
	outlook := v.Lanes.Outlook(&r)
	p := prospect{member: member, wait: outlook.Wait, least: outlook.Least}
	if !stay.NotBefore.IsZero() {
		p.wait = max(p.wait, stay.NotBefore.Sub(r.Now))
	}
	v.Pool.mu.Lock()
	defer v.Pool.mu.Unlock()
	p.lag, p.due = seat.lag(v.Row, r.Now), seat.due
	switch resting := seat.resting(r.Now); {
	case resting && seat.sure:
		p.standing = refusing
	case resting:
		p.standing = doubted
	case outlook.Stops:
		p.standing = stopping
	case stay.Failures[policy.Unavailable]+stay.Failures[policy.Truncated] > 0:
		p.standing = failing
	case outlook.Probing && (p.wait > 0 || v.stays != nil):
		p.standing = failing
	}
	return p
}

// best returns the best prospect among the members in play that are not ruled out.
func (v *Visit) best(r *lane.Request, ruledOut func(member int) bool) (best prospect, found bool) {
	for m := range v.Row {
		if !v.inPlay(m) || ruledOut(m) {
			continue
		}
		if p := v.prospect(m, *r); !found || p.before(&best) {
			best, found = p, true
		}
	}
	return best, found
}

// noWait is a wait too short to be worth a prompt's cache.
const noWait = 50 * time.Millisecond

// Choose sets Member for an attempt that asks r of its lane, and reports false if none is left.
func (v *Visit) Choose(r *lane.Request) bool {
	if v.Order != nil {
		i := slices.IndexFunc(v.Order, v.inPlay)
		if i >= 0 {
			v.Member = v.Order[i]
		}
		return i >= 0
	}
	p, found := v.choose(r)
	if !found || p.standing == refusing && v.Soonest(r.Now) != nil {
		return false // such a member is asked only by a call that has no other stop, so that none is refused on our word alone
	}
	v.Member = p.member
	v.Row[p.member].take(r.Now)
	return true
}

func (v *Visit) choose(r *lane.Request) (prospect, bool) {
	usual := prospect{standing: refusing}
	if m, ok := v.usual(); ok && v.inPlay(m) {
		if usual = v.prospect(m, *r); usual.free() && usual.lag == 0 {
			return usual, true
		}
	}
	best, found := prospect{standing: refusing}, true
	if m := v.Pool.takeTurn(v.Row, v.inPlay, r.Now); m >= 0 {
		best = v.prospect(m, *r)
	}
	if !best.free() || best.lag > 0 {
		best, found = v.best(r, func(int) bool { return false })
	}
	if usual.standing == serving && usual.wait+usual.lag <= best.wait+best.lag+noWait {
		return usual, true
	}
	return best, found
}

// usual returns the member that last served the call's task, or else a task around it.
func (v *Visit) usual() (int, bool) {
	for id := range v.task.Tasks {
		if m, ok := v.Pool.tasks.get(id); ok {
			return m, true
		}
	}
	return 0, false
}

// Served notes that a member has answered a call of the task that s, which may be nil, belongs to.
func (p *Pool) Served(s *scope.Scope, member int) {
	for id := range s.Tasks {
		p.tasks.put(id, member)
		break
	}
}

const (
	// SoonestLook and latestLook bound the time between a waiting call's looks at the other members.
	SoonestLook, latestLook = 100 * time.Millisecond, time.Second
	// clearGain is what a move must save, if it costs the call its place and only leads to another queue.
	clearGain = time.Second
)

// Reconsider reports whether a call that waits in its member's lane would do better with another. If
// not, it says when to ask again.
func (v *Visit) Reconsider(r *lane.Request) (leave bool, again time.Duration) {
	other, found := v.best(r, func(m int) bool { return m == v.Member })
	if !found || other.standing != serving {
		return false, latestLook
	}
	own := v.prospect(v.Member, *r)
	if other.wait+other.lag == 0 || own.standing > serving || other.wait+other.lag+clearGain < own.least {
		return true, 0
	}
	return false, min(max(other.wait+other.lag, SoonestLook), latestLook)
}

// Beside returns the best healthy member that is not busy, to race a silent one. It changes nothing.
func (v *Visit) Beside(r *lane.Request, busy func(member int) bool) (int, bool) {
	p, found := v.best(r, busy)
	return p.member, found && p.standing == serving
}

// Soonest sets Member to the one whose stop passes first, and returns that stop.
func (v *Visit) Soonest(now time.Time) *policy.Blocker {
	var soonest *policy.Blocker
	for m := Own; m < len(v.Pool.members); m++ {
		if b := v.With(m).Stop; b != nil && (soonest == nil || passes(b, now).Before(passes(soonest, now))) {
			soonest, v.Member = b, m
		}
	}
	return soonest
}

// lasting ranks the failures that give no time, after the transient ones. A refused key comes last, since
// any other member's stop says more about the call.
var lasting = []policy.Class{policy.Quota, policy.Billing, policy.TooLarge, policy.Invalid, policy.Auth}

// passes ranks a stop, and is never reported. A transient one with no time counts as passing in minutes.
func passes(b *policy.Blocker, now time.Time) time.Time {
	if !b.ReadyAt.IsZero() {
		return b.ReadyAt
	}
	return now.Add(5*time.Minute).AddDate(slices.Index(lasting, b.Class)+1, 0, 0)
}

// Likeliest returns the lane of the member that would probably serve the call now.
func (c *Call) Likeliest() pace.Key {
	v := c.Visit(nil)
	p, _ := v.best(&lane.Request{Now: time.Now()}, func(int) bool { return false })
	return c.Row[p.member].Key
}
