package soak_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
)

// counts are the run's totals, by name.
type counts struct {
	mu sync.Mutex
	n  map[string]int64
}

func (c *counts) add(name string, n int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.n == nil {
		c.n = map[string]int64{}
	}
	c.n[name] += n
}

func (c *counts) get(name string) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.n[name]
}

func (c *counts) print(t *testing.T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c.n)) {
		fmt.Fprintf(&b, "\n%9d  %s", c.n[name], name)
	}
	t.Logf("seed %d%s", *seed, &b)
}

// wantCoverage fails a run that passed only because it did too little.
func (w *world) wantCoverage() {
	names := []string{"replays", "fallbacks in tasks", "writes applied", "write requests left with no reply"}
	names = append(names, "races lost by a first attempt", "requests to another member of a pool")
	for _, f := range allFaults {
		names = append(names, "fault: "+f.String())
	}
	for _, s := range w.sites {
		names = append(names, "replies over "+s.protocol)
	}
	for _, c := range w.sites[0].sdks {
		names = append(names, "answers from "+c.Name)
	}
	for _, name := range names {
		if w.counts.get(name) == 0 {
			w.t.Errorf("coverage: the count of %q is 0", name)
		}
	}
	if reached, all := w.counts.get("model calls that reached the provider"), w.counts.get("model calls"); reached < all/2 {
		w.t.Errorf("coverage: only %d of %d model calls reached the provider", reached, all)
	}
}
