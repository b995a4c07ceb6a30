//go:build unix

package retrywise_test

import (
	"fmt"
	"testing"

	"github.com/retrywise-go/retrywise/transport"
)

// BenchmarkPool sets an agent's call through a pool against the same call with none, which is its "peer".
func BenchmarkPool(b *testing.B) {
	for _, members := range []int{3, 50} {
		pool := transport.Pool{Host: "llm.example"}
		for i := range members {
			pool.Members = append(pool.Members, transport.Member{APIKey: fmt.Sprint("sk-member-0123456789-", i)})
		}
		for _, size := range []int{1 << 10, 256 << 10} {
			b.Run(fmt.Sprintf("members=%d/%s", members, sizeName(size)), func(b *testing.B) {
				body, plain := agent(size), feature{reply: plainReply}
				pooled := feature{reply: plainReply, config: transport.Config{Pools: []transport.Pool{pool}}}
				compare(b, plain.round(b, body), pooled.round(b, body))
			})
		}
	}
}
