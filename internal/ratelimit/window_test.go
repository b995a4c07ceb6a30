package ratelimit

import (
	"testing"
	"time"
)

func FuzzParseDay(f *testing.F) {
	now := time.Unix(1_800_000_000, 0)
	for _, record := range []string{"", "[2]", "[1,1800000000,5]", "[2,1799990000,5,720,9,1]", "[2,1800000000,-5]", "[2,9223372036854775807,1]"} {
		f.Add(record)
	}
	f.Fuzz(func(t *testing.T, record string) {
		w := ParseDay(record, 10, now)
		before := w.Used
		w.Add(3, now)
		again := ParseDay(FormatDay(w), 10, now)
		if wait := again.Delay(1, now); before < 0 || again.Used != before+3 || wait > 2*Day {
			t.Errorf("%d and 3 more came to %d, with a wait of %v", before, again.Used, wait)
		}
	})
}
