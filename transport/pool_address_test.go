package transport_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/transport"
)

func TestPoolAddressesEachMember(t *testing.T) {
	const (
		own, model = "https://" + poolHost, `{"model":"m"}`
		azure      = own + "/openai/deployments/m/chat/completions?api-version=1"
		vertex     = own + "/v1/projects/p/locations/us-east5/publishers/anthropic/models/m:rawPredict"
		bearer     = "Authorization: Bearer own"
		// This token's one claim is an expiry in the year 2000.
		entra = "Authorization: Bearer eyJ.eyJleHAiOjk0NjY4ODQwMH0.x"
		sigV4 = "Authorization: AWS4-HMAC-SHA256 Credential=AKIA/x, Signature=1; X-Amz-Security-Token: own; X-Amz-Date: 1"
	)
	type member = transport.Member
	for _, tc := range []struct {
		url, headers, body string
		member             member
		want               string
	}{
		{
			own + "/v1/chat/completions", bearer + "; Openai-Organization: org; Helicone-Auth: gate", model, member{APIKey: "k"},
			own + `/v1/chat/completions Authorization: Bearer k; Helicone-Auth: gate {"model":"m"}`,
		},
		{
			own + "/v1/responses?token=own&x=1", bearer + "; Helicone-Auth: gate; Cookie: a=b; Openai-Beta: yes", model,
			member{APIKey: "k", BaseURL: "https://e.test/openai/v1/", Model: "n"},
			`https://e.test/openai/v1/responses?x=1 Authorization: Bearer k; Openai-Beta: yes {"model":"n"}`,
		},
		{own + "/v1/embeddings", bearer, model, member{BaseURL: "http://e.test:81"}, `http://e.test:81/v1/embeddings ` + bearer + ` {"model":"m"}`},
		{own + "/v1/completions", bearer, model, member{BaseURL: "https://u:p@e.test/v1"}, `https://e.test/v1/completions Authorization: Basic dTpw {"model":"m"}`},
		{own + "/v1/messages?beta=true", "x-api-key: own", model, member{APIKey: "k", BaseURL: "https://e.test/claude"}, `https://e.test/claude/v1/messages?beta=true x-api-key: k {"model":"m"}`},
		{own + "/claude/v1/messages", "X-Api-Key: own; " + bearer, model, member{APIKey: "k", BaseURL: "https://e.test"}, `https://e.test/v1/messages Authorization: Bearer k; X-Api-Key: k {"model":"m"}`},
		{own + "/v1/messages", "X-Api-Key: own; Authorization: Bearer gate", model, member{APIKey: "k"}, own + `/v1/messages Authorization: Bearer gate; X-Api-Key: k {"model":"m"}`},
		{own + "/v1/messages", "X-Api-Key: own; Authorization: Bearer gate", model, member{APIKey: "k", BaseURL: "https://e.test"}, `https://e.test/v1/messages X-Api-Key: k {"model":"m"}`},
		{own + "/v1/messages", "", model, member{APIKey: "k"}, own + `/v1/messages X-Api-Key: k {"model":"m"}`},
		{own + "/v1/models/m:streamGenerateContent?key=own&alt=sse", "", "{}", member{APIKey: "k+", Model: "n"}, own + `/v1/models/n:streamGenerateContent?alt=sse&key=k%2B  {}`},
		{
			own + "/v1beta/models/m:batchEmbedContents", "X-Goog-Api-Key: own", `{"requests":[{"model":"models/m"}]}`, member{APIKey: "k", Model: "n", BaseURL: "https://e.test/g"},
			`https://e.test/g/v1beta/models/n:batchEmbedContents X-Goog-Api-Key: k {"requests":[{"model":"models/n"}]}`,
		},
		{own + "/api/chat", "", model, member{BaseURL: "http://e.test:11434"}, `http://e.test:11434/api/chat  {"model":"m"}`},
		{azure, "Api-Key: own", model, member{APIKey: "k", BaseURL: "https://e.test", Model: "n"}, `https://e.test/openai/deployments/n/chat/completions?api-version=1 Api-Key: k {"model":"n"}`},
		{azure, "Api-Key: own", "{}", member{BaseURL: "https://e.test/openai/deployments/d?api-version=2"}, `https://e.test/openai/deployments/d/chat/completions?api-version=2 Api-Key: own {}`},
		{azure, entra, "{}", member{APIKey: "k", BaseURL: "https://e.test/openai"}, `https://e.test/openai/deployments/m/chat/completions?api-version=1 Api-Key: k {}`},
		{azure, "Api-Key: own", model, member{APIKey: "k", BaseURL: "https://e.test/v1"}, `https://e.test/v1/chat/completions Authorization: Bearer k {"model":"m"}`},
		{
			own + "/v1/chat/completions", bearer, model, member{APIKey: "k", BaseURL: "https://e.test/openai/deployments/d?api-version=2"},
			`https://e.test/openai/deployments/d/chat/completions?api-version=2 Api-Key: k {"model":"m"}`,
		},
		{
			vertex, bearer, "{}", member{BaseURL: "https://europe-west1-aiplatform.googleapis.com", Model: "n"},
			`https://europe-west1-aiplatform.googleapis.com/v1/projects/p/locations/europe-west1/publishers/anthropic/models/n:rawPredict ` + bearer + ` {}`,
		},
		{vertex, bearer, "{}", member{BaseURL: "https://e.test/v1/projects/q/locations/l"}, `https://e.test/v1/projects/q/locations/l/publishers/anthropic/models/m:rawPredict ` + bearer + ` {}`},
		{own + "/model/us.m%3A0/converse", sigV4, "{}", member{APIKey: "k", BaseURL: "https://e.test", Model: "arn:a/n"}, `https://e.test/model/arn:a%2Fn/converse Authorization: Bearer k {}`},
		{own + "/model/m/converse", sigV4, "{}", member{BaseURL: "https://e.test"}, "signed for another address"},
	} {
		var got string
		rt := transport.New(transport.Config{
			Pools: []transport.Pool{{Host: poolHost, Members: []member{tc.member}}},
			Base: chattest.Func(func(req *http.Request) (*http.Response, error) {
				var headers []string
				for name, values := range req.Header {
					headers = append(headers, name+": "+values[0])
				}
				slices.Sort(headers)
				body, _ := io.ReadAll(req.Body)
				got = fmt.Sprintf("%s %s %s", req.URL, strings.Join(headers, "; "), body)
				if req.Host != req.URL.Host || req.ContentLength != int64(len(body)) {
					t.Errorf("%s has the host %q and the length %d", got, req.Host, req.ContentLength)
				}
				return chattest.Reply(http.StatusUnprocessableEntity, "{}"), nil
			}),
		})
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, tc.url, strings.NewReader(tc.body))
		for header := range strings.SplitSeq(tc.headers, "; ") {
			if name, value, ok := strings.Cut(header, ": "); ok {
				req.Header[name] = []string{value}
			}
		}
		before := fmt.Sprint(req.URL, req.Header)
		_, err := chattest.Send(rt, req)
		if got != tc.want && (got != "" || !strings.Contains(err.Error(), tc.want)) {
			t.Errorf("%s to %+v:\n got %s\nwant %s", tc.url, tc.member, got, tc.want)
		}
		if after := fmt.Sprint(req.URL, req.Header); after != before {
			t.Errorf("the caller's request became %s", after)
		}
	}
}
