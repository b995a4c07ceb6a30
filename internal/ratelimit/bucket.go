package ratelimit

import (
	"time"

	"github.com/retrywise-go/retrywise/internal/span"
)

// A bucket refills at a steady rate, up to its size. It can go into debt and take refunds.
type bucket struct {
	perSecond, size float64
	level, taken    float64   // taken is a running sum, for its owner to clear
	at              time.Time // when it had level
}

// set changes the rate and the size. A bucket that had no rate begins full.
func (b *bucket) set(perSecond, size float64, now time.Time) {
	old := *b
	*b = bucket{perSecond: perSecond, size: size, level: size, at: now}
	if old.perSecond > 0 {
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
	return max(span.ToGain(n-b.level, b.perSecond)-now.Sub(b.at), 0)
}
