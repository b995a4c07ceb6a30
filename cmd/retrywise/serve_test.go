package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/internal/gateway"
	"github.com/retrywise-go/retrywise/llmtest"
)

const chat = `{"model":"m","max_tokens":100,"messages":[{"role":"user","content":"hi"}]}`

// A served is "retrywise serve", running in this process.
type served struct {
	url string
	// wait returns its exit status and its log, once it has ended.
	wait func() (int, string)
}

func serve(t testing.TB, args ...string) served {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	logged, log := io.Pipe()
	exit, text := make(chan int, 1), make(chan string, 1)
	go func() {
		exit <- run(ctx, append([]string{"serve", "-listen", "127.0.0.1:0"}, args...), nil, io.Discard, log)
		_ = log.Close()
	}()
	lines := bufio.NewReader(logged)
	first, _ := lines.ReadString('\n')
	go func() {
		rest, _ := io.ReadAll(lines)
		text <- first + string(rest)
	}()
	s := served{regexp.MustCompile(`http://[\d.:]+`).FindString(first), sync.OnceValues(func() (int, string) { return <-exit, <-text })}
	t.Cleanup(func() { cancel(); s.wait() })
	if s.url == "" {
		t.Fatal(first)
	}
	return s
}

// fetch posts body, or gets if it is empty. The status is 0 after an error, which is then the text.
func fetch(client *http.Client, url, key, body string) (status int, text string) {
	req, _ := http.NewRequest(map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""], url, strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+key)
	resp, err := client.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, err.Error()
	}
	return resp.StatusCode, string(data)
}

func TestServeWithAFile(t *testing.T) {
	const key, token = "fake-key-0123456789", "fake-token-0123456789"
	t.Setenv("FAKE_KEY", key)
	t.Setenv(gateway.TokenVariable, token)
	provider := llmtest.New(llmtest.Config{APIKey: key, Script: []llmtest.Fault{llmtest.BadKey()}, Answer: func(llmtest.Request) llmtest.Answer {
		return llmtest.Answer{Usage: llmtest.Usage{Input: 10, Output: 20}}
	}}).Start()
	defer provider.Close()
	s := serve(t, "-v", "-config", saved(t, "budget: {tokens: 1000}\nserve: {upstreams: [{url: "+provider.URL+", api_key_env: FAKE_KEY}]}"))

	var shown strings.Builder
	for _, c := range []struct {
		path, key, body string
		status          int
		holds           string
	}{
		{"/v1/chat/completions", token, chat, 401, "REDACTED"},
		{"/v1/chat/completions", token, chat, 200, llmtest.DefaultText},
		{"/metrics", "", "", 401, "token"},
		{"/metrics", token, "", 200, `retrywise_budget_tokens_left{retrywise_budget="default"} 970`},
		{"/metrics", token, "", 200, `retrywise_lane_queued{gen_ai_request_model="m",server_address="127.0.0.1",`},
		{"/metrics", token, "", 200, `retrywise_attempts_total{error_type="auth",`},
		{"/retrywise/", token, "", 200, "30 of 1,000"},
	} {
		status, text := fetch(http.DefaultClient, s.url+c.path, c.key, c.body)
		if shown.WriteString(text); status != c.status || !strings.Contains(text, c.holds) {
			t.Errorf("%s: got %d, want %d and %q in:\n%s", c.path, status, c.status, c.holds, text)
		}
	}
	terminate(t)
	exit, log := s.wait()
	if seen := shown.String() + log; exit != 0 || !strings.Contains(log, "class=auth") || strings.Contains(seen, key) || strings.Contains(seen, token) {
		t.Errorf("exit %d, after showing:\n%s", exit, seen)
	}
}

// terminate signals this process, where a running server catches it.
func terminate(t *testing.T) {
	self, _ := os.FindProcess(os.Getpid())
	if err := self.Signal(syscall.SIGTERM); err != nil {
		t.Skip(err) // Windows
	}
}

func TestServeFinishesItsCalls(t *testing.T) {
	t.Setenv(gateway.TokenVariable, "")
	arrived, release := make(chan struct{}), make(chan struct{})
	provider := llmtest.New(llmtest.Config{Answer: func(llmtest.Request) llmtest.Answer {
		close(arrived)
		<-release
		return llmtest.Answer{}
	}}).Start()
	defer provider.Close()
	answer := sync.OnceFunc(func() { close(release) })
	defer answer()
	s, reply := serve(t, "-upstream", provider.URL), make(chan string, 1)
	go func() {
		_, text := fetch(http.DefaultClient, s.url+"/v1/chat/completions", "fake", chat)
		reply <- text
	}()
	<-arrived
	terminate(t)
	for { // until it takes no new calls
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
		if err != nil {
			break
		}
		_ = conn.Close()
		time.Sleep(time.Millisecond)
	}
	answer()
	if exit, log := s.wait(); exit != 0 || !strings.Contains(<-reply, llmtest.DefaultText) {
		t.Errorf("the call was lost, with exit %d and the log:\n%s", exit, log)
	}
}

func TestServeRefusesToStart(t *testing.T) {
	t.Setenv(gateway.TokenVariable, "")
	t.Setenv("FAKE_KEY", "fake-key-0123456789")
	retrywise(t, "", "serve").want(t, 2, "-upstream")
	retrywise(t, "", "serve", "-upstream", "provider.test").want(t, 2, "http or https")
	retrywise(t, "", "serve", "-upstream", "https://me:secret@provider.test").want(t, 2, "no credential")
	retrywise(t, "", "serve", "-upstream", "https://a.test", "-upstream", "https://b.test").want(t, 2, "one URL")
	retrywise(t, "", "serve", "-config", saved(t, "\nlimit: 1")).want(t, 1, "saved:2: limit: is not a setting")
	retrywise(t, "", "serve", "-listen", "127.0.0.1:0", "-config", saved(t, "serve: {upstreams: [{url: https://a.test, api_key_env: FAKE_KEY}]}")).
		want(t, 1, gateway.TokenVariable)
}
