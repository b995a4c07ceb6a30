package conformance_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/transport"
)

// A network is a listener in memory, which can lose all traffic on the connections made so far, as a
// router does that has forgotten them.
type network struct {
	accepted   chan net.Conn
	closing    sync.Once
	made, dead atomic.Int64
}

func (n *network) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 443} }
func (n *network) Close() error   { n.closing.Do(func() { close(n.accepted) }); return nil }
func (n *network) forget()        { n.dead.Store(n.made.Load()) }

func (n *network) Accept() (net.Conn, error) {
	if conn, ok := <-n.accepted; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (n *network) dial(context.Context, string, string) (net.Conn, error) {
	id := n.made.Add(1)
	client, near := net.Pipe()
	far, server := net.Pipe()
	relay := func(to, from net.Conn) {
		packets := make(chan []byte, 1024) // a sender never waits for its peer
		go func() {
			defer func() { _ = to.Close() }()
			for packet := range packets {
				_, _ = to.Write(packet)
			}
		}()
		defer close(packets)
		_, _ = io.Copy(writerFunc(func(p []byte) {
			if id > n.dead.Load() {
				packets <- append([]byte(nil), p...)
			}
		}), from)
	}
	go relay(far, near)
	go relay(near, far)
	n.accepted <- server
	return client, nil
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) { f(p); return len(p), nil }

// overHTTP2 runs test with a client whose requests reach p over a network.
func overHTTP2(t *testing.T, c clients.Client, p llmtest.Config, wrapped bool, test func(*rig, *network)) {
	t.Helper()
	r := newRig(t, c, plain, "https://127.0.0.1:443")
	synctest.Test(t, func(t *testing.T) {
		n := &network{accepted: make(chan net.Conn)}
		r.T, r.provider = t, llmtest.New(p)
		server := &httptest.Server{Listener: n, Config: &http.Server{Handler: r.provider}, EnableHTTP2: true}
		server.StartTLS()
		defer server.Close()
		defer server.CloseClientConnections()
		base := server.Client().Transport.(*http.Transport)
		base.DialContext = n.dial
		config := transport.Config{Base: base, FirstOutputTimeout: time.Minute}
		if wrapped {
			config.Base = roundTripFunc(base.RoundTrip)
		}
		r.use(transport.New(config))
		r.succeed(t.Context())
		test(r, n)
	})
}

func TestADeadConnectionIsLeft(t *testing.T) {
	for _, c := range []clients.Client{clients.OpenAIChat, clients.Bedrock} {
		overHTTP2(t, c, llmtest.Config{}, false, func(r *rig, n *network) {
			n.forget()
			var calls sync.WaitGroup
			for range 3 { // they overlap, so the connection is never idle
				calls.Go(func() {
					if _, err := r.ask(r.Context()); err != nil {
						r.Error(err)
					}
				})
				time.Sleep(10 * time.Second)
			}
			calls.Wait()
			r.wantRequests(4, 4)
		})
		overHTTP2(t, c, llmtest.Config{}, true, func(r *rig, n *network) {
			n.forget()
			r.succeed(r.Context())
			r.wantRequests(2, 2)
		})
	}
}

func TestASilentModelCostsOtherCallsNothing(t *testing.T) {
	script := llmtest.Config{Script: []llmtest.Fault{{}, llmtest.Silence(), llmtest.SlowStart(50 * time.Second)}}
	for _, wrapped := range []bool{false, true} {
		overHTTP2(t, clients.OpenAIChat, script, wrapped, func(r *rig, _ *network) {
			var calls sync.WaitGroup
			calls.Go(func() { r.succeed(r.Context()) })
			time.Sleep(30 * time.Second)
			r.succeed(r.Context())
			calls.Wait()
			r.wantRequests(3, 4)
		})
	}
}
