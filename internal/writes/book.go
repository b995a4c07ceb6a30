package writes

import (
	"sync"

	"github.com/retrywise-go/retrywise/resume"
)

// A Book is one task's record of its writes, its failed calls and its hard stop. Books nest as their
// tasks do, and are safe for concurrent use.
type Book struct {
	mu     *sync.Mutex // shared by a whole tree of books
	parent *Book
	root   *Book

	made  int // writes that happened, or may have
	begun int // writes that have started, and are not known to have been refused
	// doubts are the signatures of the writes that may or may not have happened.
	doubts map[resume.Fingerprint]struct{}

	failures failures
	changes  int // that were declared
	// unrecorded is set after a write that a rerun would repeat.
	unrecorded bool
	// waitsFor lists the requests that have met a limit or an outage, if mayWait is set.
	mayWait  bool
	waitsFor []resume.Fingerprint

	hardStop hardStop
}

// NewBook returns an empty book inside parent, which may be nil.
func NewBook(parent *Book) *Book {
	if parent != nil {
		return &Book{mu: parent.mu, parent: parent, root: parent.root}
	}
	b := &Book{mu: new(sync.Mutex)}
	b.root = b
	return b
}

// Root returns the outermost book.
func (b *Book) Root() *Book { return b.root }

// Count adds to the writes that were made and begun, in b and the books around it up to end, which
// is left out and may be nil.
func (b *Book) Count(end *Book, made, begun int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ; b != nil && b != end; b = b.parent {
		b.made, b.begun = b.made+made, b.begun+begun
	}
}

// Writes returns how many writes happened or may have, and whether any of them is in doubt.
func (b *Book) Writes() (made int, doubt bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.made, len(b.doubts) > 0
}

// Wrote reports whether a write was made, or has begun and may yet take effect.
func (b *Book) Wrote() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.made+b.begun > 0
}

// SetDoubt notes whether a write is in doubt, in b and the books around it.
func (b *Book) SetDoubt(signature resume.Fingerprint, doubt bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.setDoubt(signature, doubt)
}

func (b *Book) setDoubt(signature resume.Fingerprint, doubt bool) {
	for ; b != nil; b = b.parent {
		if !doubt {
			delete(b.doubts, signature)
			continue
		}
		if b.doubts == nil {
			b.doubts = map[resume.Fingerprint]struct{}{}
		}
		b.doubts[signature] = struct{}{}
	}
}

// encloses reports whether other is b, or a book inside it.
func (b *Book) encloses(other *Book) bool {
	for other != nil && other != b {
		other = other.parent
	}
	return other != nil
}
