package retrywise_test

import (
	"context"
	"net/http"
	"runtime"
	"testing"

	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/transport"
)

// allocated returns the allocations and the bytes of one call.
func allocated(t *testing.T, rt http.RoundTripper, body []byte) (count, size float64) {
	const runs = 200
	var before, after runtime.MemStats
	once := func() { call(context.Background(), t, rt, body) }
	once()
	runtime.ReadMemStats(&before)
	count = testing.AllocsPerRun(runs-1, once) // it makes one more, to warm up
	runtime.ReadMemStats(&after)
	return count, float64(after.TotalAlloc-before.TotalAlloc) / runs
}

func TestAllocations(t *testing.T) {
	if raceDetector {
		t.Skip("the race detector allocates")
	}
	base := answering(plainReply)
	for _, size := range plainSizes {
		for _, shape := range shapes {
			body := shape.request(size)
			bareCount, bareSize := allocated(t, base, body)
			count, total := allocated(t, ours(base, transport.Config{}), body)
			if t.Logf("%s of %s: %.0f allocations and %.0f bytes added", shape.name, sizeName(size), count-bareCount, total-bareSize); count-bareCount > 12 || total-bareSize > 3000 {
				t.Error("that is over 12 allocations or 3 KB")
			}
		}
	}
	short, _ := allocated(t, ours(answering(streamed(1000)), transport.Config{}), chattest.Chat{Stream: true}.Body())
	long, _ := allocated(t, ours(answering(streamed(2000)), transport.Config{}), chattest.Chat{Stream: true}.Body())
	if long > short {
		t.Errorf("%.0f allocations for 1,000 events, and %.0f for 2,000", short, long)
	}
}
