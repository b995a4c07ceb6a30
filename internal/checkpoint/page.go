package checkpoint

import (
	"context"
	"slices"
	"sync"
)

// A page has at most so many outputs and bytes, unless it is one output. A run holds at most heldPages.
const pageOutputs, pageBytes, heldPages = 256, 256 << 10, 16

// A page is outputs that were saved one after another. A rerun is likely to want them in that order, so
// they are read from the store together, and only once.
type page struct {
	keys []string
	read sync.Once
	// outputs holds those that have yet to be taken. The run's lock guards it.
	outputs map[string][]byte
}

// paginate puts each entry on a page. lengths has those of their outputs.
func paginate(entries []*entry, lengths map[string]int) {
	slices.SortFunc(entries, func(a, b *entry) int { return a.At.Compare(b.At) })
	p, size := new(page), 0
	for _, e := range entries {
		if size += lengths[e.Key]; size > pageBytes || len(p.keys) == pageOutputs {
			p, size = new(page), lengths[e.Key]
		}
		e.page, p.keys = p, append(p.keys, e.Key)
	}
}

// take returns an output and forgets it. It returns nil if p is nil or no longer has that output.
func (p *page) take(r *Run, key string) []byte {
	if p == nil || len(p.keys) == 1 {
		return nil
	}
	p.read.Do(func() {
		outputs, _ := r.read(p.keys) // each is then asked for by itself, and fails by itself
		r.mu.Lock()
		defer r.mu.Unlock()
		if p.outputs, r.pages = outputs, append(r.pages, p); len(r.pages) > heldPages {
			r.pages[0].outputs, r.pages = nil, r.pages[1:]
		}
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	output := p.outputs[key]
	delete(p.outputs, key)
	return output
}

func (r *Run) read(keys []string) (map[string][]byte, error) {
	ctx, cancel := storeContext(context.Background())
	defer cancel()
	return r.pager.Outputs(ctx, r.id, keys)
}
