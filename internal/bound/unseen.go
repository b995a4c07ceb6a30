package bound

import "cmp"

// largestInput is the context window of a model whose price does not give it.
const largestInput = 1 << 20

// In a prompt below shortPrompt, an error of the estimate is too small to hide what a server adds.
const shortPrompt = 1000

// A Fetch is a kind of input that the provider gets by itself, and whose size differs each time.
type Fetch int

// The kinds of Fetch.
const (
	ServerTools Fetch = iota
	LinkedImage
	numFetches
)

// Unseen is the input that a request names but does not hold.
type Unseen struct {
	// Stored lists earlier replies, caches and files. Conversation is one that the call adds to.
	Stored       []Ref
	Conversation Ref
	// Fetches counts each kind.
	Fetches [numFetches]int64
	// InlineImages counts the images that it does hold, whose bytes say nothing of their tokens.
	InlineImages int64
}

func (u *Unseen) any() bool { return u.anyStored() || u.Fetches != [numFetches]int64{} }

func (u *Unseen) anyStored() bool { return len(u.Stored) > 0 || u.Conversation != 0 }

// unseenInput returns the range of what the request's unseen input may add. If any part of it has not
// been seen in a reply, known is false and most is a whole context window.
func (p *Plan) unseenInput(f *facts) (least, most int64, known bool) {
	u, known := &p.Unseen, true
	add := func(ref Ref) {
		tokens, ok := p.Memory.size(ref)
		if !ok {
			tokens, known = f.stored, false // it is likely to be like the others
		}
		// A size may be that of all the things that one request named.
		least, most = max(least, tokens), most+tokens
	}
	for _, ref := range u.Stored {
		add(ref)
	}
	if u.Conversation != 0 {
		add(u.Conversation)
	}
	for kind, n := range u.Fetches {
		if n > 0 {
			least, most = max(least, n*f.fetched[kind]), most+2*n*f.fetched[kind]
			known = known && f.hasFetched[kind]
		}
	}
	window := cmp.Or(p.MaxInput, largestInput)
	if !known {
		most = window
	}
	return min(least, window), min(most, window), known
}

// learnInput records what a reply has shown of the unseen input. total is its input and output.
func (p *Plan) learnInput(input, total int64) {
	u, added := &p.Unseen, max(input-p.Input, 0)
	for _, ref := range u.Stored {
		if _, known := p.Memory.size(ref); !known || len(u.Stored) == 1 {
			p.Memory.setSize(ref, added)
		}
	}
	p.Memory.setSize(u.Conversation, total)
	p.Memory.setSize(RefOf([]byte(p.Reply)), total)
	p.Memory.update(p.Model, func(f *facts) {
		if !u.any() && p.Input < shortPrompt {
			f.overhead = added
		}
		if u.anyStored() {
			f.stored = max(f.stored, added)
		}
		for kind, n := range u.Fetches {
			if n > 0 {
				f.fetched[kind], f.hasFetched[kind] = max(f.fetched[kind], added/n), true
			}
		}
	})
}
