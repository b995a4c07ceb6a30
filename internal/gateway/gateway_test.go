package gateway

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/config"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

const (
	token, ownKey, clientKey = "fake-token-0123456789", "fake-own-key-0123", "fake-client-key-0123"

	chatPath = "/v1/chat/completions"
	chat     = `{"model":"m","max_tokens":10,"messages":[{"role":"user","content":"hi"}]}`
)

var loopback = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}

type rig struct {
	*testing.T
	*Gateway
	provider *llmtest.Provider
	log      bytes.Buffer
}

func upstreamAt(path, address, key string) config.Upstream {
	u, _ := url.Parse(address)
	return config.Upstream{Path: path, URL: u, APIKey: key}
}

func newRig(t *testing.T, p llmtest.Config, s config.Settings) *rig {
	t.Helper()
	r := &rig{T: t, provider: llmtest.New(p)}
	if s.Transport.Base = r.provider; s.Serve.Upstreams == nil {
		s.Serve.Upstreams = []config.Upstream{upstreamAt("", "https://provider.test", "")}
	}
	var err error
	if r.Gateway, err = New(&s, loopback, slog.New(slog.NewTextHandler(&r.log, &slog.HandlerOptions{Level: slog.LevelDebug}))); err != nil {
		t.Fatal(err)
	}
	return r
}

func keyed() config.Settings {
	return config.Settings{Serve: config.Serve{Token: token, Upstreams: []config.Upstream{upstreamAt("", "https://provider.test", ownKey)}}}
}

// want makes a request such as "POST /v1/messages", with headers such as "Name: value".
func (r *rig) want(status int, request string, headers ...string) *httptest.ResponseRecorder {
	r.Helper()
	method, target, _ := strings.Cut(request, " ")
	req := httptest.NewRequest(method, target, strings.NewReader(map[string]string{"POST": chat}[method]))
	req.Host = "127.0.0.1:8787"
	for _, h := range headers {
		if name, value, _ := strings.Cut(h, ": "); name == "Host" {
			req.Host = value
		} else {
			req.Header.Add(name, value)
		}
	}
	reply := httptest.NewRecorder()
	if r.ServeHTTP(reply, req); reply.Code != status {
		r.Errorf("%s %q: got %d %s, want %d", request, headers, reply.Code, reply.Body, status)
	}
	return reply
}

func (r *rig) wantRequests(n int) {
	r.Helper()
	if got := r.provider.Requests(); got != n {
		r.Errorf("the provider saw %d requests, want %d", got, n)
	}
}

func (r *rig) last() llmtest.Record { return r.provider.Log()[r.provider.Requests()-1] }

func TestWhenATokenIsNeeded(t *testing.T) {
	bare := config.Serve{Upstreams: []config.Upstream{upstreamAt("", "https://provider.test", "")}}
	for name, c := range map[string]struct {
		config.Settings
		ip string
	}{
		"an upstream's key": {keyed(), "127.0.0.1"},
		"a route's key":     {config.Settings{Serve: bare, Transport: transport.Config{Fallback: []transport.Route{{APIKey: ownKey}}}}, "::1"},
		"a member's key":    {config.Settings{Serve: bare, Transport: transport.Config{Pools: []transport.Pool{{Members: []transport.Member{{APIKey: ownKey}}}}}}, "::1"},
		"every address":     {config.Settings{Serve: bare}, "0.0.0.0"},
		"another address":   {config.Settings{Serve: bare}, "192.0.2.1"},
	} {
		for given, starts := range map[string]bool{"": false, "short": false, token: true} {
			c.Serve.Token = given
			_, err := New(&c.Settings, &net.TCPAddr{IP: net.ParseIP(c.ip)}, slog.Default())
			if (err == nil) != starts || err != nil && !strings.Contains(err.Error(), TokenVariable) {
				t.Errorf("%s, with the token %q: %v", name, given, err)
			}
		}
	}
}

func TestBrowsersSpendNothing(t *testing.T) {
	open, locked := newRig(t, llmtest.Config{}, config.Settings{}), newRig(t, llmtest.Config{}, keyed())
	for _, header := range []string{"Origin: https://site.test", "Origin: null", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-origin"} {
		for _, request := range []string{"POST " + chatPath, "OPTIONS " + chatPath, "GET /v1/models"} {
			open.want(403, request, header)
			locked.want(403, request, header, "Retrywise-Token: "+token)
		}
	}
	for _, request := range []string{"POST " + chatPath, "GET /v1/models", "GET /retrywise/"} {
		for _, host := range []string{"rebound.test:8787", "localhost.rebound.test", "127.0.0.1.rebound.test", "0.0.0.0:8787"} {
			open.want(403, request, "Host: "+host)
			locked.want(401, request, "Host: "+host)
		}
	}
	password := &http.Request{Header: http.Header{}}
	password.SetBasicAuth("", token)
	locked.want(401, "POST "+chatPath, "Authorization: "+password.Header.Get("Authorization"))
	locked.want(200, "GET /retrywise/", "Authorization: "+password.Header.Get("Authorization"), "Sec-Fetch-Site: none")
	if got := locked.want(401, "GET /retrywise/").Header().Get("WWW-Authenticate"); !strings.HasPrefix(got, "Basic ") {
		t.Errorf("a browser is not asked for the token: %q", got)
	}
	open.wantRequests(0)
	locked.wantRequests(0)
	for _, host := range []string{"localhost:8787", "LOCALHOST", "[::1]:8787"} {
		open.want(200, "POST "+chatPath, "Host: "+host, "Sec-Fetch-Mode: cors") // as Node's fetch sends
	}
}

func TestWhoseKeyIsSent(t *testing.T) {
	passing := keyed()
	passing.Serve.Upstreams[0].APIKey = ""
	for _, c := range []struct {
		config.Settings
		path    string
		headers []string
		want    string
	}{
		{config.Settings{}, chatPath, []string{"Authorization: Bearer " + clientKey}, "Authorization: Bearer " + clientKey},
		{passing, chatPath, []string{"Authorization: Bearer " + clientKey, "Retrywise-Token: " + token}, "Authorization: Bearer " + clientKey},
		{passing, chatPath, []string{"Authorization: Bearer " + token}, "Authorization: "},
		{keyed(), chatPath, []string{"Authorization: bearer " + token, "Connection: Authorization"}, "Authorization: Bearer " + ownKey},
		{keyed(), chatPath, []string{"Api-Key: " + token, "Authorization: Bearer " + clientKey}, "Api-Key: " + ownKey},
		{keyed(), "/v1/messages", []string{"Retrywise-Token: " + token}, "X-Api-Key: " + ownKey},
		{keyed(), chatPath + "?key=" + clientKey, []string{"Retrywise-Token: " + token}, "X-Goog-Api-Key: " + ownKey},
		{keyed(), chatPath + "?key=" + token, nil, "X-Goog-Api-Key: " + ownKey},
		{passing, chatPath + "?key=" + token, []string{"X-Goog-Api-Key: " + token}, "X-Goog-Api-Key: "},
	} {
		r := newRig(t, llmtest.Config{}, c.Settings)
		r.want(200, "POST "+c.path, c.headers...)
		name, value, _ := strings.Cut(c.want, ": ")
		sent := fmt.Sprint(r.last().URL, r.last().Header)
		if r.last().Header.Get(name) != value || strings.Contains(sent, token) || strings.Contains(sent, ownKey) && strings.Contains(sent, clientKey) {
			t.Errorf("%q: the provider got %s, want %s", c.headers, sent, c.want)
		}
	}
	r := newRig(t, llmtest.Config{}, keyed())
	for _, wrong := range []string{"Authorization: Bearer " + ownKey, "Authorization: Bearer ", "Retrywise-Token: " + token[1:], "X-Api-Key: " + token + "x"} {
		r.want(401, "POST "+chatPath, wrong)
	}
	r.wantRequests(0)
}

func TestPoolBehindAToken(t *testing.T) {
	r := newRig(t, llmtest.Config{APIKey: ownKey}, config.Settings{Serve: config.Serve{Token: token}, Transport: transport.Config{
		Pools: []transport.Pool{{Host: "provider.test", Members: []transport.Member{{Name: "old", APIKey: "fake-revoked"}, {Name: "new", APIKey: ownKey}}}},
	}})
	for _, path := range []string{chatPath, "/v1/messages", chatPath} {
		if got := r.want(200, "POST "+path, "X-Api-Key: "+token).Header().Get(transport.HeaderMember); got != "new" {
			t.Errorf("%q answered", got)
		}
	}
	shown := r.want(200, "GET /retrywise/status.json", "Retrywise-Token: "+token).Body.String()
	if gjson.Get(shown, `lanes.#(member=="old").state`).Str != "refused" || strings.Contains(fmt.Sprint(r.provider.Log()), token) {
		t.Errorf("the status is %s, after %v", shown, r.provider.Log())
	}
}

func TestNoClientLearnsAKey(t *testing.T) {
	echo := llmtest.Raw(404, http.Header{"X-Seen": {ownKey}, "Set-Cookie": {"session=1"}}, "no such key as "+ownKey)
	r := newRig(t, llmtest.Config{Script: []llmtest.Fault{llmtest.BadKey(), echo}}, keyed())
	auth := "Authorization: Bearer " + token
	seen := fmt.Sprint(r.want(401, "POST "+chatPath, auth), r.want(404, "POST "+chatPath, auth),
		r.want(200, "GET /retrywise/", auth), r.want(200, "GET /retrywise/status.json", auth), r.log.String())
	for _, secret := range []string{ownKey, token, "session=1"} {
		if strings.Contains(seen, secret) || !strings.Contains(seen, "no such key as REDACTED") {
			t.Errorf("%q is in, or the provider's words are not in: %s", secret, seen)
		}
	}
}

func TestOnlyTheGivenUpstreamsAreReached(t *testing.T) {
	r := newRig(t, llmtest.Config{}, config.Settings{Serve: config.Serve{Upstreams: []config.Upstream{
		upstreamAt("/a", "https://a.test", ""), upstreamAt("/a/b", "https://b.test/openai/v1/", ""),
	}}})
	for path, want := range map[string]string{
		"/a/v1/chat/completions?x=1":      "https://a.test/v1/chat/completions?x=1",
		"/a//other.test/chat/completions": "https://a.test//other.test/chat/completions",
		"/a/x%2Fy/chat/completions":       "https://a.test/x%2Fy/chat/completions",
		"/a/b/chat/completions":           "https://b.test/openai/v1/chat/completions",
		"/a/b/v1/chat/completions":        "https://b.test/openai/v1/chat/completions",
		"/a/b/openai/v1/chat/completions": "https://b.test/openai/v1/chat/completions",
	} {
		if r.want(200, "POST "+path, "X-Forwarded-Host: other.test"); r.last().URL.String() != want || r.last().Header.Get("X-Forwarded-Host") != "" {
			t.Errorf("%s went to %s with %v", path, r.last().URL, r.last().Header)
		}
	}
	r.want(404, "POST /ab"+chatPath)
	r.want(400, "POST http://other.test/a"+chatPath)
	r.want(400, "CONNECT other.test:443")
	r.want(400, "GET /a/b/../../admin")
	r.want(400, "GET /a/b/%2e%2e%2fadmin")
	r.want(405, "TRACE /a/")
	r.want(501, "GET /a/v1/realtime", "Connection: Upgrade", "Upgrade: websocket")
	r.wantRequests(6)
}

func TestBodyLimit(t *testing.T) {
	r := newRig(t, llmtest.Config{}, config.Settings{Serve: config.Serve{MaxBody: int64(len(chat))}})
	for _, announced := range []bool{true, false} {
		for body, want := range map[string]int{chat: 200, chat + " ": 413} {
			req, reply := httptest.NewRequest(http.MethodPost, chatPath, strings.NewReader(body)), httptest.NewRecorder()
			if req.Host = "localhost"; !announced {
				req.ContentLength = -1
			}
			if r.ServeHTTP(reply, req); reply.Code != want {
				t.Errorf("%d bytes: got %d %s", len(body), reply.Code, reply.Body)
			}
		}
	}
	r.wantRequests(2)
}

func TestConnectionLimit(t *testing.T) {
	r := newRig(t, llmtest.Config{}, config.Settings{Serve: config.Serve{MaxConnections: 1}})
	server := httptest.NewUnstartedServer(nil)
	server.Config = r.Server()
	server.Start()
	defer server.Close()
	ask := func() (net.Conn, int) {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(conn, "GET /retrywise/ HTTP/1.1\r\nHost: localhost\r\n\r\n")
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			return conn, http.StatusServiceUnavailable // on a loaded machine, its second ran out
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		return conn, resp.StatusCode
	}
	first, admitted := ask()
	second, refused := ask()
	_, _ = first.Close(), second.Close()
	for r.limit.open.Load() > 0 {
		time.Sleep(time.Millisecond)
	}
	third, again := ask()
	if _ = third.Close(); admitted != 200 || refused != 503 || again != 200 {
		t.Errorf("got %d, %d and %d", admitted, refused, again)
	}
}

func costing(tokens int64) llmtest.Config {
	return llmtest.Config{Answer: func(llmtest.Request) llmtest.Answer {
		return llmtest.Answer{Usage: llmtest.Usage{Input: 10, Output: tokens - 10}}
	}}
}

func TestNamedTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var journal bytes.Buffer
		r := newRig(t, costing(20), config.Settings{
			Transport: transport.Config{Observers: []task.Observer{task.NewJournal(&journal)}},
			Serve:     config.Serve{MaxTasks: 2, TaskBudget: budget.Config{Limits: budget.Limits{Tokens: 55, RepairShare: -1}}},
		})
		call := func(status int, name string) { t.Helper(); r.want(status, "POST "+chatPath, "Retrywise-Task: "+name) }
		call(200, "nightly")
		call(200, "nightly")
		call(402, "nightly")
		if r.last().Header.Get(taskHeader) != "" {
			t.Error("the provider was told the task")
		}
		lines := gjson.Get(journal.String(), `..#(event=="attempt")#`).Array()
		if len(lines) != 2 || lines[0].Get("task_name").Str != "nightly" || lines[0].Get("task").Str != lines[1].Get("task").Str {
			t.Errorf("the calls are not of one task: %s", &journal)
		}
		shown := r.want(200, "GET /retrywise/status.json").Body.String()
		if gjson.Get(shown, `budgets.#(name=="task nightly").tokens.left`).Int() != 15 {
			t.Errorf("the status is %s", shown)
		}
		call(400, "<b>")
		call(400, strings.Repeat("x", 129))
		time.Sleep(30 * time.Minute)
		call(200, "résumé 2")
		call(503, "third")
		r.want(200, "POST "+chatPath)
		time.Sleep(31 * time.Minute)
		call(200, "third")
		call(503, "fourth")
	})
}

func TestTenants(t *testing.T) {
	r := newRig(t, costing(20), config.Settings{Transport: transport.Config{
		Budget: budget.New(budget.Config{PerTenant: func(tenant string) budget.Limits {
			return budget.Limits{Tokens: map[string]int64{"a": 35, "b": 35}[tenant]}
		}}),
	}})
	r.want(200, "POST "+chatPath, "Retrywise-Tenant: a", "Retrywise-Task: same")
	r.want(402, "POST "+chatPath, "Retrywise-Tenant: a")
	r.want(200, "POST "+chatPath, "Retrywise-Tenant: b", "Retrywise-Task: same")
	r.want(402, "POST "+chatPath, "Retrywise-Tenant: unknown")
	r.want(402, "POST "+chatPath)
	r.want(400, "POST "+chatPath, "Retrywise-Tenant: "+strings.Repeat("x", 257))
	r.want(400, "POST "+chatPath, "Retrywise-Priority: high")
}

func TestPriority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, llmtest.Config{Latency: time.Second}, config.Settings{Transport: transport.Config{Pace: pace.Limits{InFlight: 1}}})
		var calls sync.WaitGroup
		for _, priority := range []string{"1", "-1", "0", "5"} {
			calls.Go(func() { r.want(200, "POST "+chatPath+"?"+priority, "Retrywise-Priority: "+priority) })
			synctest.Wait()
		}
		calls.Wait()
		var order []string
		for _, record := range r.provider.Log() {
			order = append(order, record.URL.RawQuery)
		}
		if fmt.Sprint(order) != "[1 5 0 -1]" {
			t.Errorf("the order was %v", order)
		}
	})
}

// A name outlasts the script that used it, so one run's failure must not refuse the next run.
func TestNamedTaskOutlivesAFailure(t *testing.T) {
	for fault, status := range map[llmtest.Fault]int{llmtest.Overload(): 503, llmtest.Reset(): 502, llmtest.BadKey(): 401, llmtest.EmptyBalance(): 429, llmtest.Status(404): 404} {
		synctest.Test(t, func(t *testing.T) {
			mended := time.Now().Add(time.Hour)
			r := newRig(t, llmtest.Config{Fault: func(r llmtest.Request) llmtest.Fault {
				return map[bool]llmtest.Fault{true: fault}[r.Time.Before(mended)]
			}}, config.Settings{})
			r.want(status, "POST "+chatPath, "Retrywise-Task: nightly")
			if status == 401 {
				r.want(400, "POST "+chatPath, "Retrywise-Task: nightly")
				r.wantRequests(1)
			}
			time.Sleep(24 * time.Hour)
			r.want(200, "POST "+chatPath, "Retrywise-Task: nightly")
		})
	}
}
