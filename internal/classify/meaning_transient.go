package classify

// permanent are words for a fault that stays, whatever advice a server adds to all its errors.
const permanent terms = "invalid param|invalid input|unsupported|not support|must |required|missing|malformed|not found|not exist|deprecated|" +
	"download|to fetch|not fetch|error fetching|while fetching|fetching the|cannot fetch|be fetched|参数"

// transientMeanings tell the provider's load from the caller's rate, and find both under
// statuses that do not look transient.
var transientMeanings = []meaning{
	{
		name: "shared rate limit", class: Throttled, under: limiting, shared: true,
		says: []phrase{{"rate limit", "upstream|shared pool|shared capacity"}},
		// A gateway that says "upstream error" is only relaying the caller's own limit.
		unless: "upstream error",
	},
	{
		name: "overloaded", class: Unavailable, under: retryable, shared: true,
		says: []phrase{
			{"overload|high demand|high traffic|heavy load|high load|heavy traffic|peak load|saturated|too busy|no slot|all slots|insufficient system resource"},
			{"capacity", "at capacity|maximum capacity|system capacity|over capacity|no capacity|out of capacity|exceeded|exhausted|insufficient|constraint|unavailable|reached|full"},
			{"server|service|system|model|engine|worker", "busy"},
			{"queue", "full|exceeded"},
			{"resource exhausted please try again|resource unavailable|resources unavailable"},
			{"负载|繁忙|过载|拥挤|访问量过大|算力"},
		},
		test:   func(e *evidence) bool { return e.mentions("resource exhausted. please try again|docs/error-code-429") },
		unless: "provisioned throughput exceeded|exceeded the provisioned|your capacity",
	},
	{name: "flex tier full", class: Unavailable, under: is(statusFlexFull), shared: true, says: []phrase{{"capacity|flex"}}, test: onGroq},
	{
		name: "model not ready", class: Unavailable, under: limiting,
		codes: "modelnotreadyexception|modelstreamerrorexception|modeltimeoutexception|overloadederror|serverisoverloaded",
		says: []phrase{
			{"model", "currently loading|is loading|being loaded|loading model please|warming up|still loading|is overloaded|not ready"},
			{"degraded function|scaling up from zero|scaled to zero"},
		},
	},
	{
		name: "rate limit", class: Throttled, under: limiting,
		codes: "ratelimiterror|ratelimited|ratelimit|throttling|throttled|throttlingexception|servicequotaexceededexception|slowdown|requestlimitexceeded",
		says: []phrase{
			{"rate limit|ratelimit|request rate|concurrency limit|concurrent request|qps|tpm |rpm ", "exceeded|reached|hit |triggered"},
			{"too many requests|too many concurrent|request rate is too high|rate limited|rate exceeded|being throttled|was throttled|rate limit error"},
			{"too many tokens", "please wait"},
			{"limit", spent, "try again|retry|wait", "second|moment|shortly"},
			{"频率|速率|并发|限流|请求", "过高|过快|频繁|超限|上限|触发"},
		},
		unless: "service unavailable exception",
	},
	{
		name: "server fault in a 4xx", class: Unavailable, under: is(400, 401, 403, 404, 424, 429, statusClientClosed),
		codes: "cancelled", // Google cancels calls on its own side
		says: []phrase{
			{"internal error|internal server error|internal exception|server had an error|encountered an unexpected error|no healthy|overloaded|model produced invalid"},
			{"temporar|upstream|backend|service unavailable|service is unavailable|server is unavailable", "unavailable"},
			{"temporarily unable|upstream timeout|upstream connect error|网络错误|内部错误"},
		},
		unless: permanent + "|limit|quota|too many",
	},
	{
		name: "asked to come back", class: Unavailable, under: is(400, 401, 403, 424, statusClientClosed),
		says:   []phrase{{"try again|retry", "later|shortly|in a few|in a moment"}, {"try your request again|稍后"}, {"unexpected error occurred|something went wrong"}},
		unless: permanent + "|denied|permission|blocked",
	},
	{name: "exhausted resource", class: Throttled, under: is(0), codes: "resourceexhausted", says: []phrase{{"quota exceeded"}}},
}

func onGroq(e *evidence) bool { return hostIn(e.reply.Host, "groq.com") }
