package transport_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// A vault is a provider at which each stored thing is seen by one key. A thing's ID ends in its key's name.
type vault struct {
	order   string
	revoked string
	down    string
	// reply is the body of the next success, with $ for the ID of the thing that it makes.
	reply string
}

var vaultID = regexp.MustCompile(`thing-([a-z])`)

func (v *vault) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body)
	}
	name := req.Header.Get("Authorization")[len("Bearer "+keyOf("")):]
	v.order += name
	id := vaultID.FindStringSubmatch(req.URL.String() + string(body))
	kind := "application/json"
	switch {
	case strings.Contains(v.revoked, name):
		return chattest.Reply(401, `{"error":{"code":"invalid_api_key"}}`), nil
	case strings.Contains(v.down, name):
		return nil, io.ErrUnexpectedEOF
	case id != nil && id[1] != name:
		return chattest.Reply(404, `{"error":{"message":"No such thing"}}`), nil
	case strings.HasPrefix(v.reply, "data:"):
		kind = "text/event-stream"
	}
	return chattest.Reply(200, strings.ReplaceAll(v.reply, "$", "thing-"+name), "Content-Type", kind), nil
}

// send makes a request such as "POST /v1/files {}" under the key o, and returns where it went.
func (v *vault) send(ctx context.Context, rt http.RoundTripper, request, reply string) (order string, err error) {
	parts := append(strings.SplitN(request, " ", 3), "")
	req, _ := http.NewRequestWithContext(ctx, parts[0], "https://"+poolHost+parts[1], strings.NewReader(parts[2]))
	req.Header.Set("Authorization", "Bearer "+keyOf("o"))
	v.order, v.reply = "", reply
	_, err = chattest.Send(rt, req)
	return v.order, err
}

func (v *vault) want(t *testing.T, rt http.RoundTripper, request, reply, want string) {
	t.Helper()
	if got, err := v.send(t.Context(), rt, request, reply); got != want || err != nil {
		t.Errorf("%s went to %q, want %q (%v)", request, got, want, err)
	}
}

func overVault(v *vault, names ...string) *transport.Transport {
	return transport.New(transport.Config{Base: v, Pools: []transport.Pool{poolOf(poolHost, names...)}})
}

const (
	respond     = `POST /v1/responses {"model":"m","input":"hi"}`
	response    = `{"id":"$","status":"completed","output":[{"type":"message","content":[{"type":"output_text","text":"hi"}]}]}`
	claudeReply = `{"type":"message","content":[{"type":"text","text":"hi"}],"stop_reason":"end_turn","container":{"id":"$"}}`
	geminiReply = `{"candidates":[{"content":{"parts":[{"text":"hi"}]},"finishReason":"STOP"}]}`
)

func respondWith(members string) string { return `POST /v1/responses {"model":"m",` + members + `}` }

func TestPoolSendsStateToItsHolder(t *testing.T) {
	const gemini, upload = "POST /v1beta/models/m:generateContent ", "POST /v1/files content"
	for _, tc := range []struct{ makes, made, uses, reply string }{
		{respond, response, respondWith(`"input":"more","previous_response_id":"thing-b"`), response},
		{respond, response, "GET /v1/responses/thing-b/input_items", "{}"},
		{respond, response, "DELETE /v1/responses/thing-b", "{}"},
		{respond, response, `POST /v1/responses/input_tokens {"previous_response_id":"thing-b"}`, "{}"},
		{
			respondWith(`"input":"hi","stream":true`), "data: " + `{"type":"response.completed","response":` + response + "}\n\n",
			respondWith(`"previous_response_id":"thing-b"`), response,
		},
		{
			respond, `{"id":"r","status":"completed","output":[{"type":"reasoning","encrypted_content":"$"}]}`,
			respondWith(`"input":[{"type":"reasoning","encrypted_content":"thing-b"}]`), response,
		},
		{respond, strings.Replace(response, `"$"`, `"r","extra":{"id":"$"}`, 1), respondWith(`"input":[{"id":"thing-b","type":"item_reference"}]`), response},
		{
			`POST /v1/messages {"model":"m","max_tokens":9}`, claudeReply,
			`POST /v1/messages {"model":"m","max_tokens":9,"container":"thing-b"}`, claudeReply,
		},
		{"POST /v1/conversations {}", `{"id":"$"}`, respondWith(`"conversation":{"id":"thing-b"}`), response},
		{upload, `{"id":"$"}`, respondWith(`"input":[{"content":[{"type":"input_file","file_id":"thing-b"}]}]`), response},
		{upload, `{"id":"$"}`, `POST /v1/batches {"input_file_id":"thing-b"}`, "{}"},
		{upload, `{"id":"$"}`, "GET /v1/files/thing-b/content", "{}"},
		{"POST /v1/vector_stores {}", `{"id":"$"}`, respondWith(`"input":"hi","tools":[{"vector_store_ids":["thing-b"]}]`), response},
		{"POST /v1beta/cachedContents {}", `{"name":"cachedContents/$"}`, gemini + `{"cachedContent":"cachedContents/thing-b"}`, geminiReply},
		{
			"POST /upload/v1beta/files content", `{"file":{"name":"files/$"}}`,
			gemini + `{"contents":[{"parts":[{"fileData":{"fileUri":"https://g.test/v1beta/files/thing-b"}}]}]}`, geminiReply,
		},
	} {
		bubble(t, tc.uses, func(t *testing.T) {
			v := &vault{revoked: "oa"}
			rt := overVault(v, "a", "b", "c")
			if order, err := v.send(t.Context(), rt, tc.makes, tc.made); !strings.HasSuffix(order, "ab") || err != nil {
				t.Fatalf("it was made by %q: %v", order, err)
			}
			v.revoked = ""
			time.Sleep(time.Hour)
			for range 3 {
				v.want(t, rt, tc.uses, tc.reply, "b")
			}
		})
	}
}

func TestPoolSeeksStateThatItDoesNotKnow(t *testing.T) {
	follow := func(name string) string { return respondWith(`"previous_response_id":"thing-` + name + `"`) }
	const other = `{"id":"r","status":"completed","output":[{"type":"message","content":[{"type":"output_text","text":"hi"}]}]}`
	bubble(t, "and remembers", func(t *testing.T) {
		v := new(vault)
		rt := overVault(v, "a", "b", "c")
		v.want(t, rt, follow("c"), other, "abc")
		v.want(t, rt, follow("c"), other, "c")
		v.want(t, rt, follow("o"), other, "abco")
		v.want(t, rt, follow("o"), other, "o")
		v.want(t, rt, "GET /v1/files/thing-b", `{"id":"$"}`, "oab")
		v.want(t, rt, "GET /v1/files/thing-b", `{"id":"$"}`, "b")
		v.want(t, rt, "GET /v1/chat/completions/thing-a", "{}", "oa")
		v.want(t, rt, respond, other, "a") // no member was taken to be at fault
	})
	bubble(t, "under the request's own key first, if a member has it", func(t *testing.T) {
		v := new(vault)
		v.want(t, overVault(v, "a", "o"), follow("a"), other, "oa")
	})
	bubble(t, "past a member that is down", func(t *testing.T) {
		v := &vault{down: "a"}
		v.want(t, overVault(v, "a", "b", "c"), follow("c"), other, "abc")
	})
	bubble(t, "and reports that nobody has it", func(t *testing.T) {
		v := &vault{revoked: "ob"}
		for _, request := range []string{follow("z"), "GET /v1/files/thing-z"} {
			if order, err := v.send(t.Context(), overVault(v, "a", "b"), request, ""); len(order) != 3 || !strings.Contains(fmt.Sprint(err), "No such thing") {
				t.Errorf("%s went to %q, and gave %v", request, order, err)
			}
		}
	})
	bubble(t, "but never leaves a holder that it knows", func(t *testing.T) {
		v := new(vault)
		rt := overVault(v, "a", "b")
		v.want(t, rt, respond, response, "a")
		v.revoked = "a"
		if order, err := v.send(t.Context(), rt, follow("a"), other); order != "a" || err == nil {
			t.Errorf("it went to %q, and gave %v", order, err)
		}
	})
}

func TestPoolSettlesABackgroundJob(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		east := llmtest.New(llmtest.Config{APIKey: keyOf("a"), JobTime: time.Second})
		ledger := budget.New(budget.Config{Limits: budget.Limits{Tokens: 1 << 20}})
		rt := transport.New(transport.Config{Base: east, Budget: ledger, Pools: []transport.Pool{
			{Host: poolHost, Members: []transport.Member{{APIKey: keyOf("a"), BaseURL: "https://east.test/v1"}}},
		}})
		receipt, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
			const url = "https://" + poolHost + "/v1/responses"
			req, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(`{"model":"m","input":"hi","background":true}`))
			body, err := chattest.Send(rt, req)
			if err != nil {
				return err
			}
			time.Sleep(2 * time.Second)
			req, _ = http.NewRequestWithContext(ctx, http.MethodGet, url+"/"+gjson.Get(body, "id").Str, nil)
			_, err = chattest.Send(rt, req)
			return err
		})
		if err != nil || receipt.Log[0].Tokens != east.Billed().Total() || receipt.Log[1].Host != "east.test" {
			t.Errorf("got %+v and %v, want a charge of %d", receipt.Log, err, east.Billed().Total())
		}
	})
}
