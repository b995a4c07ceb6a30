package transport

import (
	"hash/maphash"
	"io"
	"math"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/pace"
)

const (
	// closingTime is how long a stream whose answer is whole may take to send its usage and end.
	closingTime = 5 * time.Second
	noLimit     = time.Duration(math.MaxInt64)
)

// patience is how much longer a stream may be waited for. Output renews it, and keep-alives do not.
// Only waiting for the provider uses it up, so a slow reader is never taken for a stall.
type patience struct {
	left time.Duration
	// begun is set by the first progress. Until then the attempt's own timeout runs.
	begun bool
	// answered is set while the answer is whole, and left is what remains of closingTime.
	answered bool
}

// await returns the stream's next event, for which it waits no longer than limit.
func (g *guard) await(limit time.Duration) (wire.Event, error) {
	p := &g.patience
	var waitedFrom time.Time
	if p.begun && !g.events.Buffered() {
		waitedFrom = time.Now()
		g.watchdog.allow(min(p.left, limit))
	}
	e, err := g.events.Next()
	if err != nil {
		if p.answered && g.watchdog.bit() {
			g.events.Conclude()
			err = io.EOF
		}
		return e, err
	}
	if m := g.exchange.target.asMember(); m != nil {
		m.learn(e.Raw)
	}
	switch answered := g.events.Answered(); {
	case answered && !p.answered:
		*p = patience{left: min(closingTime, g.exchange.options().IdleTimeout), begun: true, answered: true}
	case !answered && (p.answered || g.progresses(e)):
		*p = patience{left: g.exchange.options().IdleTimeout, begun: true}
	case !waitedFrom.IsZero():
		p.left -= time.Since(waitedFrom)
	}
	return e, nil
}

// progresses reports whether e shows the model at work, as reasoning that is withheld does too.
func (g *guard) progresses(e wire.Event) bool {
	return e.Output || e.Thinks && (g.patience.begun || g.exchange.options().awaitsReasoning())
}

// maxFinishLanes bounds a finishMemory. A lane that is forgotten is learned again from one stream.
const maxFinishLanes = 1 << 14

// A finishMemory knows how the streams of each lane finish.
type finishMemory struct {
	mu    sync.Mutex
	lanes map[uint64]*wire.Habits
}

var finishSeed = maphash.MakeSeed()

func (m *finishMemory) of(key pace.Key) *wire.Habits {
	id := maphash.Comparable(finishSeed, key) // the key's strings may belong to a request
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.lanes[id] == nil {
		if m.lanes == nil || len(m.lanes) >= maxFinishLanes {
			m.lanes = map[uint64]*wire.Habits{}
		}
		m.lanes[id] = new(wire.Habits)
	}
	return m.lanes[id]
}
