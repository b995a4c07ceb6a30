package transport

import "time"

// A stream that its caller leaves alone is read into memory, so that it gives up its connection, its
// reservation and its place in flight. The caller may be waiting for one of those itself.
const (
	// readAheadAfter is how often a stream is looked at, to see whether it has been read meanwhile.
	readAheadAfter = 10 * time.Second
	// abandonAfter is when a stream that is left alone, and has still not ended, is cut.
	abandonAfter = 30 * time.Minute
)

// expectRead arranges for readAhead to run, unless the stream ends first.
func (g *guard) expectRead() {
	g.unread.Reset(min(readAheadAfter, g.exchange.options().IdleTimeout))
}

// readAhead does its caller's reading until the caller is back, or no more can be read or held.
// A caller that comes back first waits for the event that is being read.
func (g *guard) readAhead() {
	cut := time.Now().Add(abandonAfter)
	for !g.read.Swap(false) && g.mu.TryLock() {
		more := g.err == nil && g.ready.Len() < maxBody && time.Now().Before(cut)
		if more {
			if g.advance(time.Until(cut)); g.err == nil {
				g.watchdog.allow(time.Until(cut))
			}
		}
		g.mu.Unlock()
		if !more {
			return
		}
	}
	g.expectRead()
}

// A readLock is a mutex that is held while waiting for the network. It is a channel because
// testing/synctest, in users' tests too, lets no time pass while a goroutine waits for a sync.Mutex.
type readLock chan struct{}

func (l readLock) Lock()   { l <- struct{}{} }
func (l readLock) Unlock() { <-l }

func (l readLock) TryLock() bool {
	select {
	case l <- struct{}{}:
		return true
	default:
		return false
	}
}
