package main

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/llmtest"
)

var streams = flag.Int("streams", 0, "hold this many streams open through serve for a minute")

func TestRealServeUnderCurl(t *testing.T) {
	upstream := os.Getenv("LLM_BASE_URL")
	if u, err := url.Parse(upstream); os.Getenv("RETRYWISE_REAL") != "1" || err != nil || !net.ParseIP(u.Hostname()).IsLoopback() {
		t.Skip("needs RETRYWISE_REAL=1, and nginx and llama-server on loopback at LLM_BASE_URL")
	}
	s := serve(t, "-upstream", upstream)
	curl := func(fields string) *exec.Cmd {
		return exec.CommandContext(t.Context(), "curl", "-sSN", "--noproxy", "*", "--fail-with-body", s.url+"/v1/chat/completions",
			"-H", "Authorization: Bearer "+os.Getenv("LLM_API_KEY"),
			"--json", fmt.Sprintf(`{"model":%q,"messages":[{"role":"user","content":"Count."}],%s}`, os.Getenv("LLM_MODEL"), fields))
	}
	var begun, answered atomic.Int64
	var workers sync.WaitGroup
	start := time.Now()
	for range 16 {
		workers.Go(func() {
			for begun.Add(1) <= 100 {
				if out, err := curl(`"max_tokens":4`).CombinedOutput(); err != nil || !gjson.GetBytes(out, "choices.0.finish_reason").Exists() {
					t.Errorf("%v: %s", err, out)
				} else {
					answered.Add(1)
				}
			}
		})
	}
	workers.Wait()
	t.Logf("%d of 100 answered in %v", answered.Load(), time.Since(start))

	// A stream that was held whole would never be in flight when its first event came. On a loaded
	// machine, a live one may now and then have ended too.
	for range 5 {
		stream := curl(`"max_tokens":400,"ignore_eos":true,"stream":true`)
		out, _ := stream.StdoutPipe()
		if err := stream.Start(); err != nil {
			t.Fatal(err)
		}
		events := bufio.NewReader(out)
		first, _ := events.ReadString('\n')
		_, status := fetch(http.DefaultClient, s.url+"/retrywise/status.json", "", "")
		rest, _ := io.ReadAll(events)
		if err := stream.Wait(); err != nil || !strings.HasSuffix(string(rest), "data: [DONE]\n\n") {
			t.Fatalf("%v, in the stream that began %s", err, first)
		}
		if gjson.Get(status, "lanes.0.in_flight").Int() == 1 {
			return
		}
	}
	t.Error("each stream had ended before its first event came")
}

// The server is a process of its own here, so that the memory is its alone.
func TestServeHoldsManyStreams(t *testing.T) {
	if *streams == 0 {
		t.Skip("give -streams 2000")
	}
	const words = 70 // one a second
	provider := llmtest.New(llmtest.Config{Gap: time.Second, NoLog: true, Answer: func(llmtest.Request) llmtest.Answer {
		return llmtest.Answer{Text: strings.Repeat("word ", words)}
	}}).Start()
	defer provider.Close()
	address := startProgram(t, "serve", "-listen", "127.0.0.1:0", "-upstream", provider.URL)
	metric := func(name string) float64 {
		_, text := fetch(http.DefaultClient, address+"/metrics", "", "")
		value, _ := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + `\S* (\S+)$`).FindStringSubmatch(text)[1], 64)
		return value
	}
	var clients sync.WaitGroup
	for range *streams {
		clients.Go(func() {
			status, text := fetch(http.DefaultClient, address+"/v1/chat/completions", "fake", `{"model":"m","stream":true,"messages":[]}`)
			if status != http.StatusOK || strings.Count(text, "word") != words {
				t.Errorf("got %d: %.200s", status, text)
			}
		})
	}
	var resident []float64
	for wait := 8 * time.Second; len(resident) < 7; wait = 10 * time.Second {
		time.Sleep(wait)
		if open := metric("retrywise_lane_in_flight"); int(open) != *streams {
			t.Errorf("%v streams are open", open)
		}
		resident = append(resident, metric("process_resident_memory_bytes")/(1<<20))
	}
	clients.Wait()
	t.Logf("resident MiB, every 10 s: %.0f", resident)
	if most := 50 + 0.15*float64(*streams); slices.Max(resident) > most {
		t.Errorf("want at most %.0f MiB", most)
	}
}

// startProgram builds and starts the command, and returns the URL that it first logs.
func startProgram(t *testing.T, args ...string) string {
	program := filepath.Join(t.TempDir(), "retrywise")
	if out, err := exec.Command("go", "build", "-o", program, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = []string{}
	log, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
	first, _ := bufio.NewReader(log).ReadString('\n')
	go func() { _, _ = io.Copy(io.Discard, log) }()
	return regexp.MustCompile(`http://[\d.:]+`).FindString(first)
}

// BenchmarkServe makes each call three ways in turn, so that load on the machine meets all alike.
func BenchmarkServe(b *testing.B) {
	provider := llmtest.New(llmtest.Config{NoLog: true}).Start()
	defer provider.Close()
	target, _ := url.Parse(provider.URL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	bare := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // or a quick reply closes the body that is still being sent
		proxy.ServeHTTP(w, r)
	}))
	defer bare.Close()
	ways := map[string]string{"direct": provider.URL, "bare": bare.URL, "serve": serve(b, "-upstream", provider.URL).url}
	for _, stream := range []bool{false, true} {
		b.Run(fmt.Sprint("stream=", stream), func(b *testing.B) {
			body := fmt.Sprintf(`{"model":"m","stream":%v,"messages":[{"role":"user","content":%q}]}`, stream, strings.Repeat("word ", 200))
			took := map[string][]time.Duration{}
			for b.Loop() {
				for way, address := range ways {
					start := time.Now()
					if status, text := fetch(http.DefaultClient, address+"/v1/chat/completions", "fake", body); status != http.StatusOK {
						b.Fatal(way, text)
					}
					took[way] = append(took[way], time.Since(start))
				}
			}
			median := func(way string) float64 {
				return float64(slices.Sorted(slices.Values(took[way]))[b.N/2]) / float64(time.Microsecond)
			}
			for way := range ways {
				b.ReportMetric(median(way), way+"-µs")
			}
			b.ReportMetric(median("serve")/median("bare"), "serve/bare")
		})
	}
}
