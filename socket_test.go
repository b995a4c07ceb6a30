//go:build unix

package retrywise_test

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// asServer is set in the environment of the copy of this program that is the provider.
const asServer = "RETRYWISE_BENCH_SERVER"

func TestMain(m *testing.M) {
	if os.Getenv(asServer) == "" {
		m.Run()
		return
	}
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		panic(err)
	}
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { //nolint:errcheck // the client reports any failure
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", plainReply.contentType)
		_, _ = w.Write(plainReply.body)
	}))
	_, _ = io.Copy(io.Discard, os.Stdin) // it ends with the parent
}

// serverProcess starts a provider on loopback, in another process, and returns its URL.
func serverProcess(b *testing.B) string {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(err)
	defer func() { check(listener.Close()) }()
	file, err := listener.File()
	check(err)
	defer file.Close()
	cmd := exec.CommandContext(b.Context(), os.Args[0])
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), asServer+"=1"), []*os.File{file}
	_, err = cmd.StdinPipe()
	check(err)
	check(cmd.Start())
	b.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
	return "http://" + listener.Addr().String() + "/v1/chat/completions"
}

// BenchmarkSocket times an agent's 1 KB call over HTTP/1.1. It reports the bare client's median, and what
// each other's adds to that. They take turns call by call, in random order.
func BenchmarkSocket(b *testing.B) {
	url, body, base := serverProcess(b), agent(1<<10), http.DefaultTransport.(*http.Transport).Clone()
	defer base.CloseIdleConnections()
	rt := ours(base, transport.Config{})
	_, err := task.Run(context.Background(), task.Spec{Budget: roomy}, func(budgeted context.Context) error {
		type client struct {
			name string
			ctx  context.Context //nolint:containedctx // it is what the clients differ in
			rt   http.RoundTripper
		}
		none := context.Background()
		clients := []client{{"bare", none, base}, {"peer", none, peer(base)}, {"ours", none, rt}, {"budget", budgeted, rt}}
		took := map[string][]float64{}
		for b.Loop() {
			for range 200 {
				for _, i := range rand.Perm(len(clients)) {
					c, start := clients[i], time.Now()
					status := post(c.ctx, b, c.rt, url, body, io.Discard)
					if took[c.name] = append(took[c.name], float64(time.Since(start))); status != http.StatusOK {
						b.Fatalf("%s got status %d", c.name, status)
					}
				}
			}
		}
		bare := median(took["bare"])
		b.ReportMetric(bare, "ns/op")
		b.ReportMetric(median(took["ours"])/bare, "of-bare")
		for _, c := range clients[1:] {
			b.ReportMetric(median(took[c.name])-bare, c.name+"-added-ns")
		}
		return nil
	})
	if err != nil {
		b.Fatal(err)
	}
}
