package lane

import "time"

// A bucket refills at a steady rate, up to its size. It can go into debt and take refunds.
type bucket struct {
	perSecond, size float64
	level, taken    float64   // taken is a running sum, for its owner to clear
	at              time.Time // when it had level
}

// set changes the rate and the size. A bucket that had no rate begins full.
func (b *bucket) set(perSecond, size float64, now time.Time) {
	old := *b
	if *b = (bucket{perSecond, size, size, 0, now}); old.perSecond > 0 {
		b.level = min(old.levelAt(now), size)
	}
}

func (b *bucket) levelAt(now time.Time) float64 {
	return min(b.level+b.perSecond*now.Sub(b.at).Seconds(), b.size)
}

func (b *bucket) take(n float64, now time.Time) {
	b.level, b.at, b.taken = min(b.levelAt(now)-n, b.size), now, b.taken+n
}

// delay returns the time until n fits, with a reserve beside it. More than the size fits a full bucket.
func (b *bucket) delay(n, reserve float64, now time.Time) time.Duration {
	if n = min(n, b.size) + reserve; n <= b.level {
		return 0
	}
	return max(timeToGain(n-b.level, b.perSecond)-now.Sub(b.at), 0)
}

// timeToGain returns how long a shortfall takes to make up. A rate of 0 is no limit.
func timeToGain(short, perSecond float64) time.Duration {
	const roundingError = 1e-6
	if short < roundingError || perSecond == 0 {
		return 0
	}
	return seconds(short / perSecond)
}

// windowSlots is how finely a window remembers. An amount counts for up to one slot too long.
const windowSlots = 120

// A window keeps the sum of what was spent over any span of windowSlots slots within a limit, unless that is 0.
type window struct {
	limit, used int64
	slot        time.Duration
	start       time.Time // of the first slot
	counts      []int64
}

// delay returns the time until n fits. More than the limit fits an empty window.
func (w *window) delay(n int64, now time.Time) time.Duration {
	for i, excess := 0, w.used+min(n, w.limit)-w.limit; excess > 0 && w.limit > 0; i++ {
		if excess -= w.counts[i]; excess <= 0 {
			return max(time.Duration(i+1+windowSlots)*w.slot-now.Sub(w.start), 0)
		}
	}
	return 0
}

// add spends n at the present time, or with a negative n refunds what was spent at an earlier one.
func (w *window) add(n int64, at time.Time) {
	if w.limit == 0 || n < 0 && at.Before(w.start) {
		return
	}
	i := max(int(at.Sub(w.start)/w.slot), 0)
	for ; len(w.counts) > 0 && i > windowSlots; i-- {
		w.used, w.start, w.counts = w.used-w.counts[0], w.start.Add(w.slot), w.counts[1:]
	}
	if len(w.counts) == 0 {
		w.start, i = at, 0
	}
	w.counts = append(w.counts, make([]int64, max(i+1-len(w.counts), 0))...)
	n = max(n, -w.counts[i])
	w.counts[i], w.used = w.counts[i]+n, w.used+n
}
