package conformance_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/transport"
)

// thinking opens a piece of reasoning whose text is withheld, and then sends only keep-alives for a time.
func thinking(r *rig, d time.Duration) respelling {
	opening := "event: response.output_item.added\n" + `data: {"type":"response.output_item.added","item":{"type":"reasoning","summary":[]}}`
	if r.client.Format == llmtest.Anthropic {
		opening = "event: content_block_start\n" + `data: {"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}`
	}
	return func(reply string, send func(string), pause func(time.Duration) bool) {
		first, rest, _ := strings.Cut(reply, "\n\n")
		send(first + "\n\n" + opening + "\n\n")
		for end := time.Now().Add(d); time.Now().Before(end) && pause(time.Minute); {
			send(keepAlive(r))
		}
		send(strings.ReplaceAll(rest, `"index":0`, `"index":1`))
	}
}

func TestWithheldReasoningIsProgress(t *testing.T) {
	under(t, []clients.Client{clients.Anthropic, clients.OpenAIResponses}, func(r *rig) {
		r.serveRespelled(thinking(r, 25*time.Minute))
		r.succeed(r.Context())
		r.wantRequests(1, 1)

		// Nothing has been delivered, so a model that thinks for ever is asked again unseen.
		r.serveRespelled(thinking(r, time.Hour))
		r.succeed(r.Context())
		r.wantRequests(1, 2)

		r.use(transport.New(transport.Config{Base: r.respelled(thinking(r, 5*time.Minute)), FirstOutputTimeout: time.Minute}))
		r.succeed(r.Context())
		r.wantRequests(1, 2)

		r.use(transport.New(transport.Config{Base: r.respelled(thinking(r, 5*time.Minute)), IdleTimeout: time.Minute}))
		r.succeed(r.Context())
		r.wantRequests(1, 1)
	}, streamed)
}

func TestAWholeReplyWhoseBodyEndsBadly(t *testing.T) {
	under(t, []clients.Client{clients.GoOpenAI, clients.LangchainOpenAI}, func(r *rig) {
		r.provider = llmtest.New(llmtest.Config{})
		unterminated := roundTripFunc(func(req *http.Request) (*http.Response, error) {
			resp, err := r.provider.RoundTrip(req)
			resp.Body, resp.ContentLength = io.NopCloser(io.MultiReader(resp.Body, iotest.ErrReader(io.ErrUnexpectedEOF))), -1
			return resp, err
		})
		for _, rt := range []http.RoundTripper{unterminated, transport.New(transport.Config{Base: unterminated})} {
			r.use(rt)
			r.succeed(r.Context())
		}
		r.wantRequests(1, 2)
	}, plain)
}

func TestAnSDKsLongerTimeoutIsHonoured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := llmtest.New(lasting(llmtest.SlowStart(40 * time.Minute)))
		err := message(t.Context(), clients.NewAnthropic(paced(p, 0)), anthropicoption.WithRequestTimeout(time.Hour))(prompt)
		if err != nil || p.Requests() != 1 {
			t.Errorf("%v after %d requests", err, p.Requests())
		}
	})
}

func TestAStoredPromptIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := llmtest.New(once(errorWith(500)))
		sdk := clients.NewOpenAI(paced(p, 0))
		_, err := sdk.Responses.New(t.Context(), responses.ResponseNewParams{Prompt: responses.ResponsePromptParam{ID: "pmpt_1"}})
		if err != nil || p.Requests() != 2 {
			t.Errorf("%v after %d requests", err, p.Requests())
		}
	})
}

func TestSpeechEndsWithItsExpiry(t *testing.T) {
	speech := func(last string) respelling {
		return replacing(`(?m)^data: .*"finish_reason":"stop".*$`, `data: {"choices":[{"index":0,"delta":{"audio":`+last+`},"finish_reason":null}]}`)
	}
	under(t, []clients.Client{clients.OpenAIChat}, func(r *rig) {
		r.serveRespelled(nil, speech(`{"expires_at":1800000000}`), speech(`{"expires_at":1800000000,"data":"AAAA"}`))
		r.succeed(r.Context())
		r.succeed(r.Context())
		if err := r.fail(r.Context()); !strings.Contains(err.Error(), "truncated") {
			r.Errorf("got %v", err)
		}
	}, streamed)
}

func TestAServerThatGoesOnAfterAFinishReason(t *testing.T) {
	early := func(gap time.Duration, whole bool) respelling {
		return func(reply string, send func(string), pause func(time.Duration) bool) {
			end := strings.Index(reply, "Hello")
			end += strings.Index(reply[end:], "\n\n") + 2
			send(reply[:end] + `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}` + "\n\n")
			if pause(gap); whole {
				send(reply[end:])
			} else {
				send(strings.SplitAfter(reply[end:], "\n\n")[0])
			}
		}
	}
	under(t, []clients.Client{clients.OpenAIChat, clients.GoOpenAI}, func(r *rig) {
		r.serveRespelled(early(time.Second, true), early(time.Minute, true))
		r.succeed(r.Context())
		r.succeed(r.Context())
		r.serveRespelled(early(time.Second, false))
		wantBrokenStream(r)
	}, streamed)
}

func TestGenaiGoesOnFromItsCheckpoints(t *testing.T) {
	under(t, []clients.Client{clients.GenAI}, func(r *rig) {
		var script []respelling
		for _, token := range []string{"QQ==", "Qg==", "Qw==", "RA=="} {
			hop := `{"candidates":[{"continuationToken":"` + token + `"}]}`
			if r.mode == streamed {
				hop = "data: " + hop + "\n\n"
			}
			script = append(script, edited(func(string) string { return hop }))
		}
		r.serveRespelled(script...)
		r.succeed(r.Context())
		r.wantRequests(5, 5)
	})
}

func TestAToolsQuotaLeavesTheLaneOpen(t *testing.T) {
	under(t, []clients.Client{clients.GenAI}, func(r *rig) {
		r.serve(once(llmtest.Raw(429, nil, `{"error":{"code":429,"message":"Quota exceeded for metric: search_grounding_requests_per_day"}}`)))
		wantStop(r, r.fail(r.Context()), policy.StopTerminal, policy.Quota, 1)
		r.succeed(r.Context())
	}, plain)
}

func TestMessageStopAloneEndsNoTurn(t *testing.T) {
	closed := replacing(`event: message_delta\n.*\n\n`, "")
	under(t, []clients.Client{clients.Anthropic}, func(r *rig) {
		r.serveRespelled(closed, nil, closed)
		r.succeed(r.Context())
		r.succeed(r.Context())
		// This lane has shown a stop reason, so the same bytes are a gateway closing a dead stream.
		if err := r.fail(r.Context()); !strings.Contains(err.Error(), "truncated") {
			r.Errorf("got %v", err)
		}
	}, streamed)
}
