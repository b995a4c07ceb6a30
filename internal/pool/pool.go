// Package pool chooses among the keys, deployments or regions that serve one model.
//
// Each member has a lane for each model, and the lane knows its limits, its throttles and its outages.
// A [Seat] adds what a lane does not: the member's turn, how quickly it answers, and whether it refuses
// its key. A [Visit] is one call's way through the seats. docs/design/pools.md gives the model.
package pool

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/pace"
)

// A Member is what the choice needs to know of one.
type Member struct {
	Name   string
	Weight int
	Limits pace.Limits
}

// maxSeats bounds the memory of a program that makes up its models' names.
const maxSeats = 10_000

// A Pool is safe for concurrent use.
type Pool struct {
	// Callers are those of all the members' lanes.
	Callers lane.Callers

	members []Member
	// tasks has the member that each task used last, and holders the one that has each stored thing.
	tasks, holders recent

	mu     sync.Mutex // guards the seats too
	byLane map[pace.Key][]*Seat
	rows   map[pace.Key][]*Seat // by the lane that a call would have with no pool
}

// New returns a pool of these members.
func New(members []Member) *Pool {
	return &Pool{members: members, byLane: map[pace.Key][]*Seat{}, rows: map[pace.Key][]*Seat{}}
}

// Row returns the seats that were kept for calls of this lane, or nil.
func (p *Pool) Row(own pace.Key) []*Seat {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.rows[own]
}

// Keep remembers the seats for calls of this lane.
func (p *Pool) Keep(own pace.Key, row []*Seat) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.rows) >= maxSeats {
		clear(p.rows)
	}
	p.rows[cloned(own)] = row
}

// Seats returns each member's seat in the lane that is given for it.
func (p *Pool) Seats(lanes []pace.Key) []*Seat {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.byLane) >= maxSeats {
		clear(p.byLane)
		clear(p.rows)
	}
	row := make([]*Seat, len(lanes))
	for i, key := range lanes {
		m, sharing := &p.members[i], p.byLane[key]
		if at := slices.IndexFunc(sharing, func(s *Seat) bool { return s.member == m }); at >= 0 {
			row[i] = sharing[at]
			continue
		}
		row[i] = &Seat{Key: cloned(key), pool: p, member: m}
		p.byLane[row[i].Key] = append(sharing, row[i])
	}
	return row
}

// cloned keeps a seat from pinning the request that its key was cut from.
func cloned(k pace.Key) pace.Key {
	k.Host, k.Scope, k.Model = strings.Clone(k.Host), strings.Clone(k.Scope), strings.Clone(k.Model)
	return k
}

// Limits returns those of the first member in this lane that sets any.
func (p *Pool) Limits(key pace.Key) pace.Limits {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.byLane[key] {
		if s.member.Limits != (pace.Limits{}) {
			return s.member.Limits
		}
	}
	return pace.Limits{}
}

// Describe names the members in the status of their lanes. Members that were given one lane share its
// line, except for one that is refused, which has a line of its own.
func (p *Pool) Describe(lanes []pace.Status) (described []pace.Status) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, status := range lanes {
		var names []string
		var refused []pace.Status
		for _, s := range p.byLane[status.Key] {
			if s.refusals == 0 {
				names = append(names, s.member.Name)
			} else {
				refused = append(refused, pace.Status{Key: s.Key, Member: s.member.Name, State: pace.Refused, Class: s.class, HeldUntil: s.nextProbe})
			}
		}
		switch {
		case names != nil:
			status.Member = strings.Join(names, ", ")
		case refused != nil:
			refused[0].Queued, refused[0].InFlight, refused[0].Rates = status.Queued, status.InFlight, status.Rates
			status, refused = refused[0], refused[1:]
		}
		described = append(append(described, status), refused...)
	}
	return described
}

// Hold notes which member has the stored thing with this ID. It may be [Own].
func (p *Pool) Hold(id string, member int) { p.holders.put(id, member) }

// Holder returns the member that has the first of these things whose holder is known.
func (p *Pool) Holder(ids []string) (member int, known bool) {
	for _, id := range ids {
		if member, known = p.holders.get(id); known {
			break
		}
	}
	return member, known
}

// Own stands for the request as its caller wrote it, which may hold state that no member does.
const Own = -1

// takeTurn returns the seat whose turn it is, of those that are in play and not passed over, or -1.
//
// Each turn puts a seat back by the inverse of its weight. One that has been away rejoins level with the
// others, and so is owed no turns.
func (p *Pool) takeTurn(row []*Seat, inPlay func(int) bool, now time.Time) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	next := -1
	for i, s := range row {
		if !inPlay(i) || s.resting(now) {
			continue
		}
		if next < 0 || s.due < row[next].due {
			next = i
		}
	}
	if next < 0 {
		return next
	}
	level := row[next].due
	for _, s := range row {
		s.due = max(s.due, level)
	}
	row[next].due += 1 / float64(max(row[next].member.Weight, 1))
	return next
}
