package classify

import (
	"net/http"
	"slices"
	"time"
)

// Two kinds of passing failure come under any status, and under the codes of lasting ones.

const (
	atOnce terms = "concurren|simultaneous |parallel request|parallel call|parallel session|parallel connection|in parallel|inflight|in flight|" +
		"active request|active session|active connection|ongoing request|outstanding request|requests in progress|" +
		"requests at once|requests at the same time|并发|同时请求|同时进行"
	overLimit terms = "limit|exceed|too many|too high|high concurren|maximum|max |reached|quota|threshold|cap |only |at most|超|上限|过高|过多|限制|已满|已达"
)

var pacePhrases = []phrase{
	{atOnce, overLimit + "|slot"},
	{"at a time", "only |at most|limit", "request|call|generation|stream|session|running"},
	{"another request|previous request|earlier request", "in progress|still running|still processing|to finish|to complete"},
	{"too many pending request|too many queued request|slow down|in a short period|in a short time"},
	{"frequency|burst rate|burst limit|request rate|rate of request|频率|频次|速率", "exceed|too high|too fast|limit|reached|reduce|超|过高|过快|太|限"},
	{"too frequent|too fast|too quickly|too often|too rapidly", "request|call|send|access|operation|visit"},
	{"过于频繁|太频繁|请求频繁|访问频繁|操作频繁|请求过快|请求太快"},
}

var tooManyAtOnce = meaning{
	name: "concurrency or frequency limit", class: Throttled, under: limiting,
	test: func(e *evidence) bool {
		if retryable(e.status) && e.says(phrase{"overload|capacity|busy|负载|繁忙"}) {
			return false // the load is everybody's
		}
		if e.limit.Window >= time.Hour || !e.says(pacePhrases...) {
			return false
		}
		// An offer may promise more concurrency, beside a limit of another kind.
		return !e.says(phrase{money, lacking}) && slices.ContainsFunc(e.sentences, statesPace)
	},
	unless: "frequency penalty|parallel tool|must be|not support|sample rate|sampling|" + // a bad parameter
		"fair usage|restore access|suspended|banned|封禁", // a sanction
}

func statesPace(sentence string) bool {
	offer := offerPattern().MatchString(sentence) || terms("higher |more concurren|更高").in(sentence)
	return !offer && slices.ContainsFunc(pacePhrases, func(p phrase) bool { return p.in(sentence) })
}

const (
	// ownServices are what a gateway needs before it can pass a request on.
	ownServices terms = "database|db |redis|prisma|postgres|mysql|query engine|connection pool|auth service|auth server|authentication service|" +
		"authentication server|authentication backend|authorization service|identity provider|jwks|数据库"
	outOfReach terms = "cant reach|cannot reach|not reach|to reach|unreachable|unavailable|timeout|timed out|is down|not responding|超时|不可用|连接失败"
)

var outagePhrases = []phrase{
	{"connection refused|connection reset|connection closed|closed connection|closed the connection|connection timed out|connection timeout|" +
		"connection error|connection failed|connection failure|connection attempts failed|connection aborted|connection lost|connection terminated|" +
		"failed to connect|unable to connect|cannot connect|cant connect|could not connect|connect error|connect timeout|post eof |server disconnected"},
	{"econnreset|econnrefused|etimedout|eai again|socket hang up|broken pipe|no such host|name resolution|network is unreachable|network error|" +
		"dial tcp|read tcp|write tcp|operation timed out|handshake timeout|read timeout|read timed out|request timed out|context deadline exceeded|bad gateway|gateway timeout|gateway time out"},
	{ownServices, outOfReach + "|not connected|exhausted|is locked|deadlock|starting up|shutting down|recovery mode|too many|查询出错|查询失败"},
	{"fetch failed|too many clients|too many connections|remaining connection slots|queue pool limit"},
	{"upstream|provider|backend|dependency|上游", "cant reach|not reach|to reach|unreachable|timed out|is down|not responding|超时|不可用|连接失败|" +
		"get response|get a response|no response|empty response|request failed|make http request|execute http request|请求失败"},
	{"upstream|backend", "unavailable|timeout"},
	{"no available|无可用|没有可用", "channel|account|upstream|instance|worker|渠道|账号"},
}

// gatewayFaults are failures of what stands between the caller and the model.
var gatewayFaults = []meaning{
	{
		// Nothing that the request names has been fetched yet, so whatever was out of reach is the gateway's.
		name: "credential could not be checked", class: Unavailable, under: is(http.StatusUnauthorized, http.StatusForbidden),
		says: append([]phrase{
			{"database|db |connector", "query|database error|db error|exception"},
			{"check|validat|verif|lookup|look up", "timed out|timeout|at this time|temporar"},
		}, outagePhrases...),
		test:   relaysOutage,
		unless: "invalid api key|invalid proxy server token|not found|no database|not configured|region|country|certificate|permission|not allowed|not authorized",
	},
	{
		name: "gateway's own failure", class: Unavailable, under: is(400, 402, 404, 405, 409, 421, 422, 424, statusClientClosed),
		codes: "providerconnectionfailed|apiconnectionerror|dorequestfailed|upstreamtimeout|upstreamunavailable|badgateway|gatewaytimeout",
		says:  outagePhrases,
		test:  relaysOutage,
		// What could not be reached may be something that the request names.
		unless: permanent + "|the url|this url|provided url|from url|uri |image|file |mcp|webhook|data source|certificate|password|region|country|" +
			"invalid api key|not configured|parameter|invalid timeout",
	},
}

// relaysOutage finds a failure behind a gateway that is named only by its status.
func relaysOutage(e *evidence) bool {
	return e.fields.status() >= http.StatusBadGateway || statusInText(e.text) >= http.StatusInternalServerError
}
