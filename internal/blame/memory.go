package blame

import "sync"

// maxStops is how many stops a Memory keeps. It covers a wide fan-out that fails at once.
const maxStops = 256

// A Memory keeps the latest stops of the calls in a task, a step or a wrapper. The zero Memory is
// empty, and it is safe for concurrent use.
type Memory struct {
	mu         sync.Mutex
	stops      []*Stop // elements never change, so a reader may keep the slice
	lastFailed bool
}

// Note records how a call ended: in s, or in success if s is nil.
func (m *Memory) Note(s *Stop) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.lastFailed = s != nil; s == nil {
		return
	}
	if len(m.stops) == maxStops {
		m.stops = m.stops[1:]
	}
	m.stops = append(m.stops, s)
}

// Find returns the stop that err stands for, or nil.
func (m *Memory) Find(err error) *Stop {
	m.mu.Lock()
	stops := m.stops
	m.mu.Unlock()
	return find(stops, err)
}

// Latest returns the latest stop, or nil, and whether no call has succeeded since.
func (m *Memory) Latest() (s *Stop, last bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.stops) == 0 {
		return nil, false
	}
	return m.stops[len(m.stops)-1], m.lastFailed
}

// Forget drops the stops, and with them the providers' words.
func (m *Memory) Forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stops = nil
}
