package classify

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"
)

// noon is a Wednesday in Pacific daylight time.
var noon = time.Date(2026, 4, 8, 12, 0, 0, 0, time.UTC)

// said is a reply in OpenAI's envelope. Headers are given as names and values.
func said(status int, message string, headers ...string) Reply {
	return coded(status, "", message, headers...)
}

func coded(status int, code, message string, headers ...string) Reply {
	body, _ := json.Marshal(map[string]map[string]string{"error": {"message": message, "code": code}})
	return raw(status, string(body), headers...)
}

func raw(status int, body string, headers ...string) Reply {
	r := Reply{Host: "llm.example", Status: status, Header: http.Header{}, Body: []byte(body)}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return r
}

func from(host string, r Reply) Reply {
	r.Host = host
	return r
}

func classify(r Reply) Failure { return (Classifier{}).Reply(r, noon) }

// fixtures holds, under each built-in rule's name, replies that it must decide.
var fixtures = map[string][]Reply{
	"token rate called a quota": {coded(429, "insufficient_quota", "Over quota, see https://help.example/error-code#token-limit")},
	"credit held by calls in flight": {
		said(402, "Your credits are reserved by in-flight calls."),
		from("openrouter.ai", said(402, "Not now.", "Retry-After", "9")),
	},
	"spending rate": {said(429, "The spending rate of this billing account is over its limit.")},
	"limit of zero": {
		said(429, "Quota exceeded for metric: requests, limit: 0, model: m. Please retry in 4s."),
		said(429, "Over the limit for this team (t1) of 0 tokens per minute."),
		said(429, "Slow down", "X-Ratelimit-Limit-Req-Minute", "0"),
		raw(429, `{"error":{"details":[{"violations":[{"quotaId":"RequestsPerDay"},{"quotaId":"RequestsPerMinute"}]}]}}`),
	},
	"shared context full":           {coded(500, "server_error", "Context size has been exceeded."), said(200, "Context size has been exceeded.")},
	"request larger than the limit": {said(429, "Refused on tokens per minute (TPM): Limit 500, Requested 501.")},
	"paid feature":                  {said(429, "Long context calls need extra usage.")},
	"credit short of this request":  {said(402, "You asked for 900 tokens and can only afford 20.")},
	"size code":                     {coded(500, "context_length_exceeded", "no")},
	"text over the maximum length":  {coded(400, "string_above_max_length", "Expected a string with maximum length 256000.")},
	"content code":                  {coded(400, "content_filter", "no"), raw(200, `{"promptFeedback":{"blockReason":"OTHER"}}`)},
	"credential code":               {raw(400, `{"error":{"details":[{"reason":"API_KEY_INVALID"}]}}`), coded(404, "model_not_found", "The organization must be verified first.")},
	"billing code":                  {coded(400, "billing_hard_limit_reached", "no")},
	"request code": {
		coded(400, "string_above_max_length", "The ID is too long: expected a string with maximum length 40."),
		said(400, "Unknown parameter: rate limit exceeded"),
	},
	"numbered balance code":    {from("api.z.ai", coded(429, "1113", "no"))},
	"numbered quota code":      {from("api.cloudflare.com", raw(429, `{"errors":[{"code":3036}]}`))},
	"numbered rate code":       {raw(200, `{"base_resp":{"status_code":1002,"status_msg":"no"}}`)},
	"numbered capacity code":   {from("open.bigmodel.cn:443", coded(429, "1305", "no"))},
	"numbered credential code": {raw(200, `{"base_resp":{"status_code":1004,"status_msg":"no"}}`)},
	"numbered content code":    {raw(200, `{"base_resp":{"status_code":1026,"status_msg":"no"}}`)},
	"numbered request code":    {raw(200, `{"base_resp":{"status_code":1042,"status_msg":"no"}}`)},
	"credit that renews":       {said(400, "Credits are used up until they reset.")},
	"no credit":                {said(500, "Refused: insufficient balance"), said(429, "账户余额不足")},
	"payment needed":           {said(403, "The team does not have any credits."), said(400, "Your invoice is past due."), said(429, "This model requires credits.")},
	"short window": {
		said(429, "You may send 9 calls/minute and 900 a day. Check your plan and billing."),
		said(403, "Exceeded 5 requests per second"),
		said(429, "The token quota is exhausted for this minute."),
	},
	"long window": {
		said(429, "Daily tokens are gone: over the limit."), said(403, "The 5-hour usage limit is reached."), said(429, "今日调用次数已达上限"),
		said(429, "Limit hit for the past 2 days. Insufficient balance to go beyond it."),
		raw(402, `{"title":"Payment Required","detail":"The 3-hour limit is reached."}`),
		said(429, "no", "X-Ratelimit-Remaining-Tokens-Day", "0", "X-Ratelimit-Remaining-Tokens-Minute", "0"),
	},
	"budget for a period":  {said(429, "Exceeded budget of the deployment: 4.1 >= 7d")},
	"spending cap":         {said(429, "This project hit its monthly spend cap."), said(412, "Paused after reaching the spending limit"), said(500, "The budget is exceeded.")},
	"no plan":              {said(403, "A subscription is required for this model."), said(429, "The coding plan has expired."), said(404, "It is only for paid teams.")},
	"monthly window":       {said(429, "This key is limited to 500 calls per month.")},
	"unnamed Google quota": {from("generativelanguage.googleapis.com", said(429, "You exceeded your current quota."))},
	"quota that is bought": {coded(429, "insufficient_quota", "no")},
	"allowance spent": {
		said(429, "Session usage limit hit."),
		said(429, "Usage limit reached: buy credits to go on."),
		said(429, "The limit for this window is reached."),
		coded(429, "insufficient_quota", "The plan quota is used up."),
		said(429, "no", "Anthropic-Ratelimit-Unified-Status", "rejected"),
	},
	"quota exceeded":    {said(403, "The quota was exceeded.")},
	"asked to pay":      {said(403, "Top up to go on."), said(403, "Upgrade the plan to use this model.")},
	"shared rate limit": {said(429, "The model is rate-limited upstream.")},
	"overloaded":        {said(429, "All workers are busy."), said(429, "We are at capacity."), said(429, "系统繁忙")},
	"flex tier full":    {from("api.groq.com", raw(498, ""))},
	"model not ready":   {raw(429, "{}", "X-Amzn-Errortype", "ModelNotReadyException:http://internal/"), said(400, "The model is warming up.")},
	"rate limit": {
		said(403, "You have exceeded a rate limit."),
		raw(200, `{"message":"no"}`, "X-Amzn-Errortype", "throttlingException"),
		said(400, "The search backend responded with status 429: too many requests"),
		said(402, "The rate limit is exceeded."),
		said(429, `Relayed: {"error":{"code":403,"message":"Rate limit exceeded"}}`),
	},
	"server fault in a 4xx": {
		raw(499, `{"error":{"status":"CANCELLED"}}`), said(424, "We encountered an unexpected error."),
		said(400, "The service is unavailable."), said(429, "The server had an error."),
	},
	"asked to come back":        {said(400, "Setup is under way, so try again in a few minutes.")},
	"exhausted resource":        {raw(200, `{"error":{"status":"RESOURCE_EXHAUSTED"}}`)},
	"request too large":         {said(400, "9000 tokens exceed the context window."), said(500, "上下文过长")},
	"input too long":            {said(422, "The input is longer than 512 tokens."), said(400, "max_tokens should be at least 1, got -7")},
	"content policy":            {said(400, "Blocked under our usage policies."), said(500, "输出包含敏感信息"), said(451, "The output was blocked.")},
	"bad credential":            {said(400, "This API key has expired."), said(500, "Default credentials were not found.")},
	"account or access refused": {said(429, "The account was deactivated."), said(400, "User location is not served."), said(500, "The role is not authorized to invoke it.")},
	"model cannot run":          {raw(500, `{"error":"it requires more system memory than there is"}`), said(500, "Unable to load model from disk")},
	"malformed request": {
		said(500, "[json.exception.type_error.302] wrong type"), coded(502, "invalid_request_error", "no"), said(500, "The field model is required"),
	},
	"request is not JSON": {said(500, "Expecting property name: line 1 column 2")},
	"auth type":           {raw(200, "event: error\ndata: {\"error\":{\"type\":\"permission_error\"}}\n\n")},
	"invalid type":        {raw(200, `{"message":"no"}`, "X-Amzn-Errortype", "validationException")},
	"server type":         {raw(200, `data: {"type":"response.failed","response":{"error":{"code":"server_error"}}}`)},
	"status 429": {
		raw(429, ""), said(429, "Not now. Upgrade to the monthly plan for higher limits."),
		said(429, "Usage limits exceeded. Wait, or ask for dedicated capacity."),
		said(429, "Not now. Error doing the fallback: out of credits"),
		said(429, `First {"code":429,"message":"no"}, then a fallback's {"code":401,"message":"no"}`),
	},
	"status 402": {raw(402, "", "Retry-After", "9")},
	"status 401 or 403": {
		raw(403, "<html>Rate limit exceeded? See our billing page.</html>"),
		coded(429, "rate_limit_error", `RateLimitError: {"error":{"code":403,"message":"no"}}`),
		said(429, "RateLimitError: upstream gave 403 Forbidden"),
	},
	"status 413": {raw(413, "")},
	"status 529": {raw(529, "")},
	"status 408 or 5xx": {
		raw(408, ""), said(500, "could not read the balance: pool exhausted"), said(502, "upstream returned status 404"),
		said(500, "context deadline exceeded"), said(500, "disk quota exceeded"),
		said(500, "Expecting value in the upstream's response"), said(500, "Invalid response: the field choices is required"),
		said(500, "error loading model: context deadline exceeded"), said(500, "Authentication failed for the database"),
	},
	"concurrency or frequency limit": {
		coded(429, "insufficient_quota", "You are over your current limit of concurrent requests."),
		coded(403, "permission_error", "Your concurrent request limit is reached. Wait for one to finish."),
		coded(402, "payment_required", "This plan allows only 2 requests at a time. Upgrade your plan to use more."),
		coded(401, "authentication_error", "Too many simultaneous sessions for this key"), said(409, "Max parallel requests reached"),
		said(403, "Quota exceeded for concurrent api requests per user"), said(400, "You are sending requests too quickly"),
		said(422, "Request frequency exceeds the limit"), coded(400, "limit_burst_rate", "Scale up more smoothly"),
		said(409, "Only one generation may be running at a time"), said(403, "Too many pending requests"),
		said(429, "Usage limit hit, so slow down."),
		said(403, "当前账户并发数已达上限"), said(400, "请求过于频繁"),
	},
	"credential could not be checked": {
		coded(401, "auth_error", "Authentication Error, All connection attempts failed"),
		coded(401, "auth_error", "Authentication Error, Can't reach database server at db:5432"),
		said(401, "Authentication Error, Timed out fetching a new connection from the connection pool"),
		said(401, "Authentication Error, Client is not connected to the query engine, you must call connect()"),
		said(401, "FATAL: sorry, too many clients already"), said(403, "The authentication service is unavailable"),
		said(403, "upstream returned status 503"), said(403, "Authorization check timed out"), said(401, "Database error"),
	},
	"gateway's own failure": {
		raw(400, `{"success":false,"error":[{"code":2005,"message":"Failed to get response from provider"}]}`),
		said(400, "the server closed connection before returning the first response byte"), said(400, "The backend is unavailable."),
		said(400, "dial tcp 10.0.0.1:443: connect: connection refused"), said(404, "Upstream request timed out"),
		raw(400, `{"error":{"code":502,"message":"Provider returned error"}}`), said(400, `Post "https://llm.example/v1": EOF`),
		said(400, "TypeError: fetch failed"), said(400, "上游服务请求超时"),
	},
	"missing model under 401": {said(401, "Model small-free is not supported")},
	"other status": {
		said(400, "frequency_penalty exceeds the maximum of 2"), said(400, "Parallel tool calls are limited to one function"),
		said(400, "Failed to download the file: connection refused"), said(400, "Connection error while talking to the MCP server"),
		said(400, "The provider option timeout is invalid"), said(400, "Unable to connect to the URL provided"),
		said(400, "Database error: duplicate key"), said(400, "Upstream request failed: unsupported parameter"),
		raw(501, ""), raw(505, ""), raw(499, ""), said(409, "The server is busy, try again in 5s"), said(400, "timeout must not exceed the limit"),
		said(400, "max_tokens is too large: at most 4096"), said(400, "Could not download the image: status 429"),
		said(400, "That service tier is unavailable."), said(400, "A name is required. Try again later."),
		said(400, "Guardrails need a text content block."), said(400, "InternalError.InvalidParameter: bad range"),
	},
}

func TestAServerFaultThatExpectsARetryGetsOne(t *testing.T) {
	for _, r := range []Reply{
		said(503, "The model was not found on this node.", "Retry-After", "2"),
		said(503, "Authentication failed, please retry."),
		said(500, "The input is too long for the free workers. Try again later."),
		said(502, "The content filter failed temporarily."),
		coded(500, "invalid_request_error", "Sorry, something went wrong."),
		said(500, "The message queue is too long."),
	} {
		if f := classify(r); f.Class != Unavailable {
			t.Errorf("%d %s: got %s by %q", r.Status, r.Body, f.Class, f.Rule)
		}
	}
	for _, r := range []Reply{said(400, "The input is too long. Try again later."), said(500, "The input is too long. Shorten it and try again.")} {
		if f := classify(r); f.Class != TooLarge {
			t.Errorf("%d %s: got %s by %q", r.Status, r.Body, f.Class, f.Rule)
		}
	}
}

func TestEachRuleDecidesItsFixtures(t *testing.T) {
	for _, m := range meanings {
		if len(fixtures[m.name]) == 0 {
			t.Errorf("rule %q has no fixture", m.name)
		}
	}
	classOf := map[string]Class{}
	for _, m := range meanings {
		if classOf[m.name] != "" {
			t.Errorf("two rules are named %q", m.name)
		}
		classOf[m.name] = m.class
	}
	for name, replies := range fixtures {
		for _, r := range replies {
			if f := classify(r); f.Rule != name || f.Class != classOf[name] {
				t.Errorf("%d %s: got %s by %q, want %s by %q", r.Status, r.Body, f.Class, f.Rule, classOf[name], name)
			}
		}
	}
}

// A term that words would never produce can never match.
func TestTermsAreSpelledAsWords(t *testing.T) {
	for _, m := range meanings {
		lists := []terms{m.unless}
		for _, p := range m.says {
			lists = append(lists, p...)
		}
		for _, list := range lists {
			for term := range list.all() {
				if got := words(term); got != term && got != term+" " {
					t.Errorf("rule %q: term %q reads as %q", m.name, term, got)
				}
			}
		}
		for code := range m.codes.all() {
			if code != squash(code) {
				t.Errorf("rule %q: code %q is not squashed", m.name, code)
			}
		}
	}
}
