package transport_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

func TestPoolShowsNoKey(t *testing.T) {
	// A reply echoes the key wherever it has a $. One with no status is a network error.
	echoes := map[string]struct {
		status int
		body   string
	}{
		"a refusal":         {401, `{"error":{"message":"Incorrect key $"}}`},
		"a bad request":     {400, `{"error":{"message":"Bad request from $"}}`},
		"an error in a 200": {200, `{"error":{"code":500,"message":"Failed for $"}}`},
		"a redirect":        {307, ""},
		"a network error":   {0, "cannot send $"},
	}
	for name, echo := range echoes {
		for _, path := range []string{"/v1/chat/completions", "/v1/files"} {
			if name == "an error in a 200" && path == "/v1/files" {
				continue // such a body is the caller's own data
			}
			for _, layers := range []int{1, 2} {
				bubble(t, fmt.Sprint(name, path, layers), func(t *testing.T) {
					var base http.RoundTripper = chattest.Func(func(req *http.Request) (*http.Response, error) {
						key := strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")
						switch body := strings.ReplaceAll(echo.body, "$", key); {
						case key == chattest.Key:
							return chattest.Reply(401, "{}"), nil
						case echo.status == 0:
							return nil, errors.New(body)
						default:
							return chattest.Reply(echo.status, body, "Location", "https://elsewhere.test/?key="+key), nil
						}
					})
					if layers == 2 {
						base = over(base)
					}
					r := newPoolRig(nil, func(c *transport.Config) { c.Base = base })
					var shown strings.Builder
					receipt, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
						resp, err := r.RoundTrip(chat{URL: "https://" + poolHost + path}.Request(ctx))
						if err != nil {
							return err
						}
						defer resp.Body.Close()
						body, err := io.ReadAll(resp.Body)
						fmt.Fprintln(&shown, resp.Header, resp.Request.Header, resp.Request.URL)
						return errors.Join(err, errors.New(string(body)))
					})
					fmt.Fprintf(&shown, "%+v %+v", receipt, r.Lanes())
					for ; err != nil; err = errors.Unwrap(err) {
						fmt.Fprintln(&shown, err)
					}
					if strings.Contains(shown.String(), keyOf("")) {
						t.Errorf("a key shows in %s", &shown)
					}
				})
			}
		}
	}
}

func TestPoolSettings(t *testing.T) {
	one := func(m transport.Member) []transport.Pool {
		return []transport.Pool{{Host: poolHost, Members: []transport.Member{{Name: "a"}, m}}}
	}
	for want, pools := range map[string][]transport.Pool{
		"Pools[0].Host must be a host":         {poolOf("https://"+poolHost, "a")},
		"Pools[0].Members is empty":            {poolOf(poolHost)},
		"Pools[1] has the Host":                {poolOf(poolHost, "a"), poolOf(poolHost, "b")},
		"Pools[0].Members[1].Name is that of":  one(transport.Member{Name: "a"}),
		"Pools[0].Members[1].Name has a contr": one(transport.Member{Name: "a\n"}),
		"Pools[0].Members[1].Name holds":       one(transport.Member{Name: keyOf("b"), APIKey: keyOf("b")}),
		"Pools[0].Members[1].APIKey has a":     one(transport.Member{APIKey: keyOf("b\n")}),
		"Pools[0].Members[1].BaseURL must":     one(transport.Member{BaseURL: "east.test?key=" + keyOf("b")}),
		"Pools[0].Members[1].Weight is neg":    one(transport.Member{Weight: -1}),
		"Pools[0].Members[1].Pace.InFlight":    one(transport.Member{Pace: pace.Limits{InFlight: -1}}),
	} {
		r := newPoolRig(nil, func(c *transport.Config) { c.Pools = pools })
		if _, err := (chat{}).Do(t.Context(), r); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), keyOf("")) {
			t.Errorf("got %v, want %q", err, want)
		}
		r.wantOrder(t, "")
	}
}

func TestPoolTakesOnlyItsOwnCalls(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		r := newPoolRig(nil, func(c *transport.Config) {
			c.Pools = []transport.Pool{poolOf(poolHost+":443", "a"), poolOf(poolHost, "b"), poolOf("only.test", "c")}
			c.Pools[1].ForModel, c.Pools[2].ForModel = "big", "big"
		})
		for _, c := range []chat{
			{}, {Model: "big"}, {URL: "https://only.test/v1/chat/completions"}, {URL: "https://other.test/v1/chat/completions"},
			{URL: "https://" + poolHost + "/admin/users"},
		} {
			c.Key = keyOf("o")
			_, _ = c.Do(t.Context(), r) // the fake does not know the last path
		}
		r.wantOrder(t, "abooo")
	})
}

func TestPoolAnswersALookUpOfModels(t *testing.T) {
	for _, path := range []string{"/v1/models", "/v1/models/big"} {
		var keys []string
		rt := transport.New(transport.Config{Pools: []transport.Pool{poolOf(poolHost, "a")}, Base: chattest.Func(func(req *http.Request) (*http.Response, error) {
			keys = append(keys, req.Header.Get("Authorization"))
			return &http.Response{StatusCode: http.StatusUnauthorized, Header: http.Header{}, Body: http.NoBody}, nil
		})})
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+poolHost+path, nil)
		resp, err := rt.RoundTrip(req)
		if err != nil || resp.Body.Close() != nil || len(keys) != 2 || keys[1] != "Bearer "+keyOf("a") {
			t.Errorf("%s went with the keys %q, and ended in %v", path, keys, err)
		}
	}
}
