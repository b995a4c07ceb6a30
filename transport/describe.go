package transport

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/retrywise-go/retrywise/internal/loop"
)

var _, _ loop.Describer = (*modelTarget)(nil), (*otherCall)(nil)

func (r *request) Port() uint16 {
	u := r.req.URL
	port, err := strconv.ParseUint(cmp.Or(u.Port(), strings.TrimPrefix(defaultPorts[u.Scheme], ":")), 10, 16)
	if err != nil {
		return 0
	}
	return uint16(port)
}

func (*otherCall) Request() *loop.Settings { return nil }

func (t *modelTarget) Request() *loop.Settings {
	info := &t.call.info
	s := info.Sampling(t.body.data)
	return &loop.Settings{Stream: info.Stream, Choices: s.Choices, Seed: s.Seed}
}
