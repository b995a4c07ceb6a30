package moving_test

import (
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/internal/moving"
)

func TestAnAverageIsExactAtFirstAndThenForgets(t *testing.T) {
	var a moving.Average
	for i, step := range []struct{ value, mean float64 }{{10, 10}, {20, 15}, {30, 20}, {50, 30}, {0, 20}} {
		if a.Add(3, step.value); a.Mean != step.mean {
			t.Fatalf("after %d values the mean is %v, want %v", i+1, a.Mean, step.mean)
		}
	}
}

func TestAPeakRisesAtOnceAndFallsSlowly(t *testing.T) {
	if got := moving.Peak(time.Second, 9*time.Second, 4); got != 9*time.Second {
		t.Errorf("it rose to %v, want 9s", got)
	}
	if got := moving.Peak(9.0, 1, 4); got != 7 {
		t.Errorf("it fell to %v, want 7", got)
	}
}
