package pool

import (
	"hash/maphash"
	"sync"
)

// generation is how many names a recent is sure to remember. It holds at most twice as many, in about 9 MB.
const generation = 100_000

var seed = maphash.MakeSeed()

// A recent maps the names that were last used to members. It keeps only their hashes. The zero recent is empty.
type recent struct {
	mu         sync.Mutex
	young, old map[uint64]int32
}

func (r *recent) put(name string, member int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.set(maphash.String(seed, name), int32(member))
}

func (r *recent) set(hash uint64, member int32) {
	if r.young == nil || len(r.young) >= generation {
		r.young, r.old = map[uint64]int32{}, r.young
	}
	r.young[hash] = member
}

func (r *recent) get(name string) (int, bool) {
	hash := maphash.String(seed, name)
	r.mu.Lock()
	defer r.mu.Unlock()
	member, ok := r.young[hash]
	if !ok {
		if member, ok = r.old[hash]; ok {
			r.set(hash, member)
		}
	}
	return int(member), ok
}
