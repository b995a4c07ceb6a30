package span_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/internal/span"
)

func TestAWaitIsNeverTooShortToMakeUpItsShortfall(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		short, perSecond := 1e-3+1e3*r.Float64(), 1e-2+1e4*r.Float64()
		wait := span.ToGain(short, perSecond)
		if over := wait.Seconds() - short/perSecond; over < -1e-11 || over > 2e-9 {
			t.Fatalf("ToGain(%v, %v) = %v, which is off by %v s", short, perSecond, wait, over)
		}
	}
}

func TestWaitsAtTheExtremes(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for name, c := range map[string]struct{ got, want time.Duration }{
		"under a nanosecond":    {span.Seconds(1e-12), time.Nanosecond},
		"infinite":              {span.Seconds(math.Inf(1)), year},
		"far in the past":       {span.Seconds(-1e300), -year},
		"a multiple of Forever": {span.Scale(span.Forever, 3), year},
		"no limit":              {span.ToGain(5, 0), 0},
		"a surplus":             {span.ToGain(-5, 1), 0},
		"a rounding error":      {span.ToGain(1e-9, 1e-9), 0},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}
