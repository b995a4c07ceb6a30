package classify

import (
	"encoding/json"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestHealthyRepliesAreNotFailures(t *testing.T) {
	for _, body := range []string{
		"", "Rate limit exceeded", "<html>error</html>", "[]", "null",
		`{"error":null}`, `{"error":""}`, `{"error":false}`, `{"error":{}}`, `{"error":{"code":0,"message":""}}`,
		`{"choices":[{"message":{"content":"{\"error\":{\"code\":429}} means rate limit exceeded"},"finish_reason":"length"}]}`,
		`{"base_resp":{"status_code":0,"status_msg":"success"}}`,
		`{"success":true,"errors":[],"code":200,"message":"ok"}`,
		`{"promptFeedback":{"safetyRatings":[]},"candidates":[]}`,
		`{"response":"{\"error\":\"overloaded\"}","done":true}`,
		"event: response.created\ndata: {\"response\":{\"error\":null}}\n\n: ping\n\ndata: [DONE]\n\n",
		`data: {"type":"content_block_start","content_block":{"content":{"type":"error","error_code":"unavailable"}}}`,
	} {
		if f := classify(raw(200, body, "Retry-After", "5")); f != (Failure{}) {
			t.Errorf("%s: got %+v", body, f)
		}
	}
}

func TestErrorsInsideA200(t *testing.T) {
	for _, c := range []struct {
		body   string
		class  Class
		status int
	}{
		{`{"error":{"code":429}}`, Throttled, 429},
		{"\ufeff\n\n" + `[{"candidates":[]},{"error":{"code":503}}]`, Unavailable, 503},
		{"data:{\"error\":\r\ndata:{\"code\":\"401\"}}\r\n\r\n", Auth, 401},
		{"data: {\"candidates\":[]}\n\n{\n  \"error\": {\n    \"code\": 429\n  }\n}", Throttled, 429},
		{"event: error\ndata: too many requests\n\n", Throttled, 0},
		{"data: {\"code\":\"Throttling\"}\nevent: error\n", Throttled, 0},
		{"error: {\"code\":400,\"message\":\"no\"}\n\n", Invalid, 400},
		{`{"response":"out of credits"}` + "\n" + `{"error":"it broke"}`, Unavailable, 0},
		{`{"choices":[{"delta":{"content":"prompt is too long"},"finish_reason":"error"}]}`, Unavailable, 0},
		{`{"choices":[{"finish_reason":"error"}],"error":{"code":402}}`, Billing, 402},
		{`{"choices":[{"error":{"code":502}}]}`, Unavailable, 502},
		{`{"x_groq":{"error":"over capacity"}}`, Unavailable, 0},
		{`{"throttlingException":{"message":"no"}}`, Throttled, 0},
		{`{"object":"response","status":"failed","instructions":"out of credits","error":null}`, Unavailable, 0},
		{`{"error":{"message":"prompt is too long: ` + strings.Repeat("x", 1<<20), TooLarge, 0},
	} {
		if f := classify(raw(200, c.body)); f.Class != c.class || f.Status != c.status {
			t.Errorf("%.90s: got %+v, want %s with status %d", c.body, f, c.class, c.status)
		}
	}
}

func TestRelayedErrorsAreReadThroughTheirQuoting(t *testing.T) {
	r := raw(429, `{"error":{"code":429,"message":"no","details":[{"quotaId":"RequestsPerDay","quotaValue":"20"}]}}`)
	for depth := range 4 {
		if f := classify(r); f.Class != Quota || f.Limit != (Limit{Requests, 20, day}) || f.Status != r.Status {
			t.Errorf("quoted %d times: got %+v", depth, f)
		}
		r = said(500, "Upstream said: "+string(r.Body))
	}
	if f := classify(said(500, "Error code: 401 - {'error': {'message': 'no'}}")); f.Class != Auth {
		t.Errorf("as Python prints it: got %+v", f)
	}
}

func TestLimit(t *testing.T) {
	for message, want := range map[string]Limit{
		"Limit hit on tokens per min (TPM): Limit 9000, Used 8000, Requested 2000.": {Tokens, 9000, time.Minute},
		"Limit hit on requests per min. Limit: 3.000000 / min.":                     {Requests, 3, time.Minute},
		"This request would exceed the limit of 20,000 input tokens per minute.":    {Tokens, 20000, time.Minute},
		"This request would exceed the limit of 8,000 output tokens per minute.":    {Tokens, 0, time.Minute},
		"You made 75 requests in the last minute, the limit is 60":                  {Requests, 60, time.Minute},
		"Over the limit of 3 RPM and 10K TPM":                                       {Requests, 3, time.Minute},
		"Over the limit of 2 million tokens per minute":                             {Tokens, 0, time.Minute},
		"Over the limit of 0.5 requests per second":                                 {Requests, 0, time.Second},
		"Only 40 API calls / minute are allowed":                                    {Requests, 40, time.Minute},
		"Reached max RPM: 20":                                                       {Requests, 20, time.Minute},
		"Rate limit of 50 per 86400s exceeded":                                      {"", 50, day},
		"1分钟内最多请求10次":                                                               {Requests, 10, time.Minute},
		"Limit 8640, Used 8640, Requested 20. Try again in 200s.":                   {"", 8640, day},
		"Limit 99999999999999999999 requests per 99999999999 days":                  {Requests, 0, 0},
		"Limit reached, try again in a minute":                                      {},
	} {
		if got := classify(said(429, message)).Limit; got != want {
			t.Errorf("%s: got %+v, want %+v", message, got, want)
		}
	}
}

func TestTraits(t *testing.T) {
	type traits struct{ shared, narrow, silent bool }
	for _, c := range []struct {
		reply Reply
		want  traits
	}{
		{raw(429, ""), traits{}},
		{raw(524, ""), traits{silent: true}},
		{said(429, "overloaded"), traits{shared: true}},
		{said(429, "rate-limited upstream"), traits{shared: true}},
		{said(402, "You can only afford 9 tokens"), traits{narrow: true}},
		{said(400, "Exceeded budget for End User=u1"), traits{narrow: true}},
		{said(400, "Exceeded budget for this key"), traits{}},
	} {
		if f := classify(c.reply); (traits{f.SharedPool, f.Narrow, f.Silent}) != c.want {
			t.Errorf("%d %s: got %+v, want %+v", c.reply.Status, c.reply.Body, f, c.want)
		}
	}
}

func asking(prompt string, r Reply) Reply {
	r.Request, _ = json.Marshal(map[string][]map[string]string{"messages": {{"content": prompt}}})
	return r
}

func TestEchoedTextIsIgnored(t *testing.T) {
	const long = "Dear team,\nmy daily quota is exhausted and the credit balance is too low. Try again in 5s."
	for _, c := range []struct {
		reply Reply
		want  Class
	}{
		{asking(long, said(400, "Cannot parse "+long)), Invalid},
		{asking("Hello. "+long+" Bye.", said(500, "Crashed on "+long[5:])), Unavailable},
		{asking("rate limit exceeded", said(400, "Cannot parse rate limit exceeded")), Invalid},
		{said(400, "No tool is named 'insufficient balance'."), Invalid},
		{raw(422, `{"detail":[{"msg":"not a number","input":"insufficient balance"}]}`), Invalid},
		// A prompt that quotes the server's words does not hide them.
		{asking("Why: the prompt is too long for this model's window?", said(400, "the prompt is too long for this model's window")), TooLarge},
		{asking(long, said(429, "Sorry: "+long[11:73])), Quota},
	} {
		if f := classify(c.reply); f.Class != c.want || !f.ReadyAt.IsZero() {
			t.Errorf("%s: got %+v, want %s", c.reply.Body, f, c.want)
		}
	}
}

func TestCodeCarriesNoSecret(t *testing.T) {
	for code, want := range map[string]string{
		"rate_limit_exceeded": "rate_limit_exceeded", "RESOURCE_EXHAUSTED": "RESOURCE_EXHAUSTED", "ThrottlingException": "ThrottlingException",
		"Throttling.RateQuota": "Throttling.RateQuota", "1308": "1308", "429": "",
		"sk-invalid-key": "", "gsk_invalidAbCdEfGh": "", "correct_horse_battery": "", "invalid key abc": "", "error\x1b[2J": "",
		"4111111111111111": "", "invalid_" + strings.Repeat("abcdef_", 7) + "ab": "", "My_Failed_Exam": "",
	} {
		if got := classify(asking("about my_failed_exam", coded(400, code, "no"))).Code; got != want {
			t.Errorf("%q: got %q, want %q", code, got, want)
		}
	}
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		key := make([]byte, 20+random.IntN(20))
		for i := range key {
			key[i] = alphabet[random.IntN(len(alphabet))]
		}
		if got := classify(coded(401, string(key), "no")).Code; got != "" {
			t.Fatalf("the key %s became a code", got)
		}
	}
}

func TestAddedRules(t *testing.T) {
	table := Classifier{Rules: []Rule{
		{Name: "text", Class: Quota, Host: "corp.example", Statuses: []int{429}, Text: regexp.MustCompile(`(?i)pot is empty`), Narrow: true},
		{Name: "code", Class: Unavailable, Codes: []string{"Lock_Held"}},
		{Name: "func", Class: Auth, Host: "corp.example:8443", Match: func(r Reply) bool { return r.Header.Get("X-Sso") != "" }},
	}}
	empty := said(429, "The POT is empty", "Retry-After", "5")
	for _, c := range []struct {
		reply Reply
		rule  string
	}{
		{from("llm.CORP.example:443", empty), "text"},
		{from("notcorp.example", empty), "status 429"},
		{from("corp.example", said(400, "pot is empty")), "other status"},
		{coded(409, "lock_held", "no"), "code"},
		{from("corp.example:8443", raw(503, "", "X-Sso", "1")), "func"},
		{from("corp.example", raw(503, "", "X-Sso", "1")), "status 408 or 5xx"},
		{from("corp.example:8443", raw(200, "{}", "X-Sso", "1")), ""},
	} {
		if f := table.Reply(c.reply, noon); f.Rule != c.rule {
			t.Errorf("%+v: got rule %q, want %q", c.reply, f.Rule, c.rule)
		}
	}
	if f := table.Reply(from("corp.example", empty), noon); f.Class != Quota || !f.Narrow || f.ReadyAt.Sub(noon) != 5*time.Second {
		t.Errorf("got %+v, want a narrow quota that is ready in 5s", f)
	}
}

func BenchmarkClassify(b *testing.B) {
	const size = 1 << 20
	fill := func(s string) string { return strings.Repeat(s, size/len(s)) }
	var many []string
	for i := range 256 {
		many = append(many, strings.Repeat("x", i)+strings.Repeat("limit 1 per 1 try again in 1 '", 130))
	}
	messages, _ := json.Marshal(map[string][]string{"errors": many})
	for name, r := range map[string]Reply{
		"bare":        raw(503, ""),
		"throttle":    said(429, "Rate limit reached on tokens per min (TPM): Limit 9000, Used 8000, Requested 2000. Please try again in 6.6s."),
		"1MiB-prose":  said(400, fill("the limit of 'a' ")),
		"1MiB-many":   raw(400, string(messages)),
		"1MiB-html":   raw(502, fill("<p>error</p>")),
		"1MiB-nested": raw(500, fill(`{"error":`)),
		"1MiB-stream": raw(200, fill("data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n")),
		"1MiB-echo":   asking(fill("a"), said(400, "no "+fill("a"))),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				classify(r)
			}
		})
	}
}
