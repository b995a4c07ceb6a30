package estimate

import (
	"math"
	"sync"
	"sync/atomic"
)

const (
	// No tokenizer is further than this from the estimate. A report outside the range counts
	// something else, or nothing.
	minRatio, maxRatio = 0.55, 4
	// Below this many tokens a chat template's fixed overhead sways the ratio, so such a
	// report teaches only the estimates of prompts less than twice as long.
	shortPrompt = 100
	// A ratio above usualRatio may come of a fixed addition, such as an image given by its URL, so
	// it holds only for prompts up to reach times the longest that showed it.
	usualRatio, reach = 1.6, 4

	maxSubjects  = 4096
	maxModelName = 512
)

// A Calibration corrects estimates by the median of the last five ratios of reported to estimated
// tokens, so that one or two odd reports change nothing. The zero value is ready, and it is safe
// for concurrent use.
type Calibration struct {
	latest atomic.Pointer[history] // spares most programs the map

	mu      sync.Mutex
	learned map[subject]*history
}

type subject struct {
	model string
	kind  Kind
}

type history struct {
	subject

	mu        sync.Mutex
	all, long ratios
	longest   int64
}

// ratios holds each ratio less 1, so that its zero value is five estimates that were right.
type ratios struct {
	last   [5]float64
	next   int
	median float64
}

func (r *ratios) add(ratio float64) {
	r.last[r.next] = ratio - 1
	r.next = (r.next + 1) % len(r.last)
	// The median is among the middle two of any four, and the fifth.
	v := &r.last
	a, b := max(min(v[0], v[1]), min(v[2], v[3])), min(max(v[0], v[1]), max(v[2], v[3]))
	r.median = min(max(v[4], min(a, b)), max(a, b))
}

// find returns a subject's history, which it makes if need be.
func (c *Calibration) find(s subject) *history {
	if h := c.latest.Load(); h != nil && h.subject == s {
		return h
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.learned[s]
	if h == nil {
		if c.learned == nil || len(c.learned) >= maxSubjects {
			c.learned = make(map[subject]*history)
		}
		h = &history{subject: s}
		c.learned[s] = h
	}
	c.latest.Store(h)
	return h
}

// Correct returns the estimate raw, scaled by what model has reported for that kind of text.
func (c *Calibration) Correct(model string, kind Kind, raw int64) int64 {
	if len(model) > maxModelName {
		return raw
	}
	h := c.find(subject{model, kind})
	h.mu.Lock()
	defer h.mu.Unlock()
	ratio := 1 + h.long.median
	if raw < 2*shortPrompt {
		ratio = 1 + h.all.median
	} else if raw/reach > h.longest {
		ratio = min(ratio, usualRatio)
	}
	return int64(math.Round(float64(raw) * ratio))
}

// Learn records that model reported so many input tokens for a request estimated at raw.
func (c *Calibration) Learn(model string, kind Kind, raw, reported int64) {
	ratio := float64(reported) / float64(max(raw, 1))
	plausible := raw > 0 && minRatio <= ratio && ratio <= maxRatio
	if kind == Opaque || !plausible || len(model) > maxModelName {
		return
	}
	h := c.find(subject{model, kind})
	h.mu.Lock()
	defer h.mu.Unlock()
	h.all.add(ratio)
	if raw >= shortPrompt {
		h.long.add(ratio)
		h.longest = max(h.longest, raw)
	}
}
