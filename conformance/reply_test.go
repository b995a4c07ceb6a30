package conformance_test

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// A respelling sends the fake provider's whole reply in a way of its own. pause reports false once
// the client has gone.
type respelling func(reply string, send func(string), pause func(time.Duration) bool)

func edited(edit func(string) string) respelling {
	return func(reply string, send func(string), _ func(time.Duration) bool) { send(edit(reply)) }
}

func replacing(pattern, with string) respelling {
	re := regexp.MustCompile(pattern)
	return edited(func(reply string) string { return re.ReplaceAllString(reply, with) })
}

// respelled is a provider whose nth reply goes through the nth respelling, unless that is nil.
func (r *rig) respelled(script ...respelling) http.RoundTripper {
	r.provider = llmtest.New(llmtest.Config{})
	return roundTripFunc(func(req *http.Request) (*http.Response, error) {
		n := r.provider.Requests()
		resp, err := r.provider.RoundTrip(req)
		if err != nil || n >= len(script) || script[n] == nil {
			return resp, err
		}
		reply, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		body, w := io.Pipe()
		gone := false
		go func() {
			script[n](string(reply), func(s string) {
				_, err := io.WriteString(w, s)
				gone = err != nil
			}, func(d time.Duration) bool {
				select {
				case <-time.After(d):
					return !gone
				case <-req.Context().Done():
					return false
				}
			})
			w.CloseWithError(req.Context().Err())
		}()
		resp.Body, resp.ContentLength = body, -1
		resp.Header.Del("Content-Length")
		return resp, err
	})
}

func (r *rig) serveRespelled(script ...respelling) {
	r.use(transport.New(transport.Config{Base: r.respelled(script...)}))
}

func speaking(formats ...llmtest.Format) []clients.Client {
	return slices.DeleteFunc(clients.All(), func(c clients.Client) bool { return !slices.Contains(formats, c.Format) })
}

// patientClients have no time limit of their own.
func patientClients() []clients.Client {
	return slices.DeleteFunc(withContext(), func(c clients.Client) bool { return c.Name == clients.LangchainGoogle.Name })
}

// eventClients read server-sent events.
func eventClients() []clients.Client {
	return append(speaking(llmtest.OpenAIChat, llmtest.OpenAIResponses, llmtest.Anthropic, llmtest.GeminiInteractions), clients.GenAI)
}

func TestAStreamThatABareClientReadsIsRead(t *testing.T) {
	for name, respell := range map[string]respelling{
		"unknown field":   replacing(`(?m)^data:`, "x trace.id: 7\ndata:"),
		"bare word":       replacing(`\n\n`, "\n\nping\n\n"),
		"word in a line":  replacing(`\n\n`, "\n\nkeepalive\n"),
		"markup":          replacing(`^|\n\n`, "$0<!-- wait -->\n\n"),
		"unnamed data":    replacing(`\n\nevent:`, "\n\ndata: ping\n\nevent:"),
		"no message_stop": replacing(`event: message_stop\n.*\n\n`, ""),
	} {
		accepted := 0
		t.Run(name, func(t *testing.T) {
			under(t, eventClients(), func(r *rig) {
				r.use(r.respelled(respell))
				if a, err := r.ask(r.Context()); err != nil || a.Text != llmtest.DefaultText {
					return
				}
				accepted++
				r.serveRespelled(respell)
				r.succeed(r.Context())
				r.wantRequests(1, 1)
			}, streamed)
			if accepted == 0 {
				t.Error("no bare client reads this stream")
			}
		})
	}
}

// Bare, some clients take these for an empty answer, or for an error.
func TestEveryClientReadsAStreamThatIsWhole(t *testing.T) {
	for _, respell := range []respelling{replacing(`\n`, "\r"), replacing(`event: message_stop\n.*\n\n`, "")} {
		under(t, eventClients(), func(r *rig) {
			r.serveRespelled(respell)
			r.succeed(r.Context())
			r.wantRequests(1, 1)
		}, streamed)
	}
}

func TestAServerThatSendsNoFinishReason(t *testing.T) {
	unmarked := edited(strings.NewReplacer(`"finish_reason":"stop"`, `"finish_reason":null`,
		"data: [DONE]", `data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":7,"total_tokens":16}}`+"\n\ndata: [DONE]").Replace)
	under(t, []clients.Client{clients.OpenAIChat, clients.GoOpenAI, clients.LangchainOpenAI}, func(r *rig) {
		r.serveRespelled(unmarked, unmarked, nil, unmarked)
		for range 3 {
			r.succeed(r.Context())
		}
		// This lane has shown a finish reason, so the same bytes are a stream that was cut.
		if b, ok := policy.AsBlocker(r.fail(r.Context())); !ok || b.Class != policy.Truncated {
			r.Errorf("got %v", b)
		}
	}, streamed)
}

// firstOutput splits a stream between two events, after its first word, whatever the framing.
func firstOutput(r *rig, reply string) (before, after string) {
	at := strings.Index(reply, "Hello")
	switch r.client.Format {
	case llmtest.BedrockConverse, llmtest.BedrockInvoke:
		for at = 0; at < len(reply)/2; {
			at += int(binary.BigEndian.Uint32([]byte(reply[at:])))
		}
	case llmtest.OllamaChat:
		at += strings.Index(reply[at:], "\n") + 1
	default:
		at += strings.Index(reply[at:], "\n\n") + 2
	}
	return reply[:at], reply[at:]
}

func keepAlive(r *rig) string {
	switch r.client.Format {
	case llmtest.BedrockConverse:
		return awsFrame(`{}`, ":message-type", "event", ":event-type", "ping")
	case llmtest.BedrockInvoke:
		return awsFrame(`{"bytes":"eyJ0eXBlIjoicGluZyJ9"}`, ":message-type", "event", ":event-type", "chunk") // {"type":"ping"}
	case llmtest.OllamaChat:
		return `{"message":{"content":""},"done":false}` + "\n"
	case llmtest.Anthropic:
		return "event: ping\ndata: {\"type\":\"ping\"}\n\n"
	case llmtest.Gemini:
		return "data: {}\n\n"
	}
	return ": keep-alive\n"
}

func awsFrame(payload string, headers ...string) string {
	var h []byte
	for pair := range slices.Chunk(headers, 2) {
		h = append(append(h, byte(len(pair[0]))), pair[0]...)
		h = append(binary.BigEndian.AppendUint16(append(h, 7), uint16(len(pair[1]))), pair[1]...)
	}
	sum := func(b []byte) []byte { return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)) }
	prelude := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(16+len(h)+len(payload))), uint32(len(h)))
	return string(sum(slices.Concat(sum(prelude), h, []byte(payload))))
}

func TestALongSilenceInsideAStream(t *testing.T) {
	under(t, patientClients(), func(r *rig) {
		r.serveRespelled(func(reply string, send func(string), pause func(time.Duration) bool) {
			before, after := firstOutput(r, reply)
			send(before)
			pause(330 * time.Second)
			send(after)
		})
		r.succeed(r.Context())
		r.wantRequests(1, 1)
	}, streamed)
}

func TestKeepAlivesAreNoProgress(t *testing.T) {
	under(t, patientClients(), func(r *rig) {
		r.serveRespelled(func(reply string, send func(string), pause func(time.Duration) bool) {
			before, _ := firstOutput(r, reply)
			for send(before); pause(time.Minute + time.Second); {
				send(keepAlive(r))
			}
		})
		start := time.Now()
		wantBrokenStream(r)
		if took := time.Since(start); took != 30*time.Minute {
			r.Errorf("the stream ended after %v", took)
		}
	}, streamed)
}

func TestAStreamEndsSoonAfterItsFinishReason(t *testing.T) {
	closing := regexp.MustCompile(`data: \[DONE\]\n\n$|event: message_stop\n.*\n\n$|\]$`)
	under(t, clients.All(), func(r *rig) {
		r.serveRespelled(func(reply string, send func(string), pause func(time.Duration) bool) {
			if r.client.Name != clients.Bedrock.Name && r.client.Name != clients.LangchainBedrock.Name {
				reply = closing.ReplaceAllString(reply, "")
			}
			for send(reply); pause(2 * time.Second); {
				if r.client.Name == clients.LangchainGoogle.Name {
					send("\n")
				} else {
					send(keepAlive(r))
				}
			}
		})
		start := time.Now()
		r.succeed(r.Context())
		if took := time.Since(start); took > 5*time.Second {
			r.Errorf("the stream ended after %v", took)
		}
	}, streamed)
}

// inStoredTask makes one call in a task that checkpoints it.
func (r *rig) inStoredTask(s task.Spec) (receipt *task.Receipt, text string, err error) {
	receipt, err = task.Run(r.Context(), s, func(ctx context.Context) error {
		a, err := r.ask(ctx)
		text = a.Text
		return err
	})
	return receipt, text, err
}

func TestA200WithNoAnswerIsRetriedAndNeverSaved(t *testing.T) {
	malformed := edited(func(reply string) string {
		const doc = `{"candidates":[{"content":{"role":"model"},"finishReason":"MALFORMED_FUNCTION_CALL"}]}`
		switch reply[0] {
		case '[':
			return "[" + doc + "]"
		case 'd':
			return "data: " + doc + "\n\n"
		}
		return doc
	})
	for name, c := range map[string]struct {
		set     []clients.Client
		respell respelling
	}{
		"an empty object":  {withContext(), replacing(`(?s)^.+$`, `{}`)},
		"no choices":       {[]clients.Client{clients.OpenAIChat, clients.GoOpenAI, clients.LangchainOpenAI}, replacing(`(?s)^.+$`, `{"id":"1","choices":[]}`)},
		"a malformed call": {speaking(llmtest.Gemini), malformed},
	} {
		t.Run(name, func(t *testing.T) {
			under(t, c.set, func(r *rig) {
				r.serveRespelled(c.respell, c.respell, c.respell, c.respell)
				spec := task.Spec{ID: "job", Store: memory.New()}
				_, _, err := r.inStoredTask(spec)
				wantStop(r, err, policy.StopAttempts, policy.Truncated, 3)
				if _, text, err := r.inStoredTask(spec); err != nil || text != llmtest.DefaultText {
					r.Errorf("the rerun gives %q, %v", text, err)
				}
				r.wantRequests(2, 5)
			})
		})
	}
}

func TestAnEmptyTurnIsAnAnswer(t *testing.T) {
	words := strings.Join(strings.Fields(regexp.QuoteMeta(llmtest.DefaultText)), "|")
	silent := replacing(`" ?((`+words+`) ?)+"`, `""`)
	set := []clients.Client{clients.OpenAIChat, clients.OpenAIResponses, clients.GoOpenAI, clients.Anthropic, clients.GenAI, clients.GenAIInteractions, clients.LangchainOllama}
	under(t, set, func(r *rig) {
		r.serveRespelled(silent)
		for _, empty := range []bool{true, false} {
			receipt, text, err := r.inStoredTask(task.Spec{})
			if err != nil || len(receipt.Log) != 1 || (text == "") != empty {
				r.Fatalf("got %q, %v and %+v", text, err, receipt.Log)
			}
			if receipt.Log[0].Empty != empty || strings.Contains(receipt.String(), "ok (empty)") != empty {
				r.Errorf("the receipt of %q is\n%v", text, receipt)
			}
		}
	})
}

func TestDeepNestingIsRefused(t *testing.T) {
	deep := strings.Repeat("[", 8<<20)
	exception := awsFrame(deep, ":message-type", "exception", ":exception-type", "validationException")
	under(t, []clients.Client{clients.Bedrock}, func(r *rig) {
		r.serveRespelled(edited(func(string) string { return exception }))
		wantStop(r, r.fail(r.Context()), policy.StopTerminal, policy.Invalid, 1)
	}, streamed)
	under(t, []clients.Client{clients.OpenAIChat, clients.Anthropic}, func(r *rig) {
		r.serve(lasting(llmtest.Raw(http.StatusOK, nil, `{"content":`+deep[:20_000])))
		if err := r.fail(r.Context()); !strings.Contains(err.Error(), "10,000 levels") {
			r.Errorf("the error does not name the limit: %v", err)
		}
	}, plain)
}

func TestAPassingFailureInDisguiseIsRetried(t *testing.T) {
	jsonType := http.Header{"Content-Type": {"application/json"}}
	eachFault(t, []llmtest.Fault{
		llmtest.Raw(http.StatusForbidden, jsonType, `{"error":{"type":"permission_error","message":"Too many requests at once for this key."}}`),
		llmtest.Raw(http.StatusUnauthorized, jsonType, `{"error":{"type":"auth_error","message":"Authentication Error, the database is unreachable"}}`),
	}, wantRescued(transport.Config{}), plain)
}

func TestRateLimitHeaderInAnyOrder(t *testing.T) {
	under(t, []clients.Client{clients.OpenAIChat}, func(r *rig) {
		r.serve(once(llmtest.Raw(http.StatusTooManyRequests, http.Header{"Ratelimit": {`"day";r=9;t=900`, `"api";t=40;r=0`}}, "")))
		start := time.Now()
		r.succeed(r.Context())
		if took := time.Since(start); took < 40*time.Second || took > time.Minute {
			r.Errorf("the call took %v", took)
		}
	}, plain)
}
