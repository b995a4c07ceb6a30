package langchain

import "github.com/retrywise-go/retrywise/internal/loop"

var _ loop.Describer = (*generation)(nil)

// Port is unknown, as the client's host is.
func (*generation) Port() uint16 { return 0 }

func (g *generation) Request() *loop.Settings {
	o := g.resolved
	r := &loop.Settings{Stream: streams(o), Choices: int64(max(o.N, o.CandidateCount, 1))}
	if o.Seed != 0 { // langchaingo cannot tell a seed of 0 from none
		r.Seed = new(int64(o.Seed))
	}
	return r
}
