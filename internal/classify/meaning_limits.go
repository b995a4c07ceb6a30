package classify

import (
	"net/http"
	"time"
)

const (
	spent terms = "exceed|reached|breached|reaching|hit |exhaust|used up|used all|use up|depleted|out of|crossed|over the|over your|consumed|spent|met |no remaining|" +
		"用尽|用完|耗尽|已达|达到|超出|超过|超限"
	lacking terms = "insufficient|not enough|too low|not sufficient|exhaust|depleted|out of|used up|used all|negative|expired|no remaining|" +
		"have enough|have any|is zero|is empty|no credit|no usable|不足|不够|用尽|用完|耗尽"
	money terms = "balance |credit |credits|funds|money|wallet|extra usage|余额|积分"
	// slowDown is advice that makes sense only for a limit that lifts soon.
	slowDown terms = "slow down|few seconds|shortly|in a moment|backoff|back off|concurren|dedicated capacity|too frequent|too quickly|速率|频率|并发"
	renewing terms = "daily|per day|weekly|monthly included|for the past|今日|每日|per min"
)

// someCalls marks a limit that leaves a lane's other calls free: a gateway's on one of the end users who
// share a key, or a provider's on one of its tools.
var someCalls = []phrase{{"end user|enduser|customer|for tag|tag budget", "budget|limit"}, {"grounding|web search"}}

// limitMeanings tell a limit that lifts soon from one that lifts at a reset, or when someone pays.
var limitMeanings = []meaning{
	{
		name: "credit that renews", class: Quota, under: notServerFault,
		test: func(e *evidence) bool {
			return e.says(phrase{money, lacking}) && e.says(phrase{"resets|will reset|they reset|reset at|reset on|reset in|renews|will renew|refreshes|will refresh|be refreshed|be replenished|重置"}) && e.limit.Window != time.Minute
		},
	},
	{
		name: "no credit", class: Billing, fixed: true,
		says: []phrase{
			{"insufficient balance|insufficient credit|insufficient account balance|balance is too low|balance is insufficient|out of credits|余额不足|欠费"},
			{"credit limit exceeded|positive balance|in arrears|account is in good standing|invalid payment instrument|no payment method"},
		},
		unless: renewing,
	},
	{
		// In a 5xx these looser words are a server's own trouble: "failed to load balance: pool exhausted".
		name: "payment needed", class: Billing, loose: true, under: notServerFault, fixed: true,
		says: []phrase{
			{money, lacking},
			{"credits", "are required|is required|credits required|requires credits"},
			{"account|balance|payment|invoice|bill", "overdue|unpaid|past due|delinquent|outstanding|failure to pay"},
			{"payment", "is required|payment required|failed|declined|valid payment"},
			{"billing", "not active|not enabled|disabled|inactive|be enabled|enable billing|requires billing|billing issue"},
			{"billed users|dunning|from your extra usage|逾期"},
		},
		unless: renewing + "|were charged|not charged|out of range",
	},
	{
		name: "short window", class: Throttled, under: limiting,
		test: func(e *evidence) bool {
			short := e.limit.Window > 0 && e.limit.Window < time.Hour
			return short && (e.status == http.StatusTooManyRequests || e.says(phrase{spent}))
		},
		unless: "request too large",
	},
	{
		name: "long window", class: Quota,
		test: func(e *evidence) bool {
			w := e.limit.Window
			// Other monthly limits may be spending caps, whose rules come first.
			renews := w < month || e.says(openRouterKeyCap, phrase{"included"})
			return w >= time.Hour && renews && e.refusesUse()
		},
	},
	{
		name: "budget for a period", class: Quota, // LiteLLM
		test: func(e *evidence) bool {
			return e.says(phrase{"budget", spent}) && budgetPeriodPattern().MatchString(e.lower)
		},
	},
	{
		name: "spending cap", class: Billing, under: func(s int) bool { return notServerFault(s) || s == http.StatusInternalServerError },
		says: []phrase{
			{"spend|budget|hard limit|billing limit|cost limit|key limit|credit limit|total limit|消费", spent},
			{"credits", "exceeded|reached"},
			{"limit", spent, "paused|suspended"},
		},
		unless: "thinking budget|budget tokens|reasoning budget|context budget|retry budget|time budget|token budget",
	},
	{
		name: "no plan", class: Billing, loose: true, under: is(0, 400, 401, 402, 403, 404, 429),
		says: []phrase{
			{
				"subscription|subscribe to|paid |pro plan|paying|credit card|a license",
				"requires|required|only available|available only|only for|expired|inactive|no active|must have|must subscribe|need",
			},
			{"plan |package|trial|套餐|资源包", "expired|has ended|not include|not yet include|not support model|到期|过期|未开放"},
			{"free quota tier|no free tier|free allocated quota|not available on your plan|not included in your"},
			{"free tier|free trial|free quota|trial quota|免费额度", "exhaust|used up|ended|not available|用尽|用完|耗尽"},
			{"额度", "不足|令牌|预扣"},
			{"user quota|token quota|account quota", "not enough|insufficient|exhaust|used up"},
		},
		unless: "subscription key|rate limit|higher limit|not authorized",
	},
	{
		name: "monthly window", class: Quota,
		test: func(e *evidence) bool { return e.limit.Window >= month && e.refusesUse() },
	},
	{
		name: "unnamed Google quota", class: Quota, loose: true,
		test: func(e *evidence) bool {
			return e.says(phrase{"exceeded your current quota"}) && (e.fromGoogle() || e.hasCode("resourceexhausted"))
		},
	},
	{
		name: "quota that is bought", class: Billing, loose: true,
		says:   []phrase{{"insufficient quota|exceeded your current quota|exceeded current quota|plan and billing"}},
		unless: "plan quota",
	},
	{
		name: "asked to pay", class: Billing, loose: true, under: is(0, 400, 401, 403, 429),
		says: []phrase{
			{"top up|recharge|add funds|add credits|purchase credits|purchase more credits|buy credits|add a payment|充值"},
			{"upgrade", "plan|tier|subscription|account", "to use|to access|for access"},
		},
		unless: "limit|too many|频|限|负载",
	},
	{
		name: "allowance spent", class: Quota, loose: true,
		codes: "quotaexhausted|freeusagelimiterror",
		says: []phrase{
			{"usage limit|usage cap|usage quota|usage threshold|session limit|plan limit|free limit|free usage|allowance|premium request|使用上限|用量|额度|限额", spent},
			{"quota|配额", "exhausted|quota reached|used up|depleted|out of|no quota|will reset|will be re|用尽|用完|耗尽"},
			{"subscription quota|plan quota|account quota|free quota|credit quota", spent},
			{"exhausted your capacity|hit your limit|reached your limit|regain access"},
			{"tomorrow|明天|明日", "again|come back|再"},
			{"limit", spent, "this window|current window|this period|billing period|billing cycle"},
		},
		test:   func(e *evidence) bool { return e.headers.get("anthropicratelimitunifiedstatus") == "rejected" },
		unless: slowDown + "|check quota|not your usage|disk|memory|cpu",
	},
	{
		// Under 429 the same words are as often a per-minute limit.
		name: "quota exceeded", class: Quota, loose: true, under: is(400, 401, 402, 403),
		says:   []phrase{{"quota", "exceeded|reached"}},
		unless: "service quota exceeded exception|rate limit|disk|storage",
	},
}

var budgetPeriodPattern = lazily(`(?:>= |budget_duration\W+)\d+(?:mo|[dh])\b`)

// refusesUse tells a limit that was met from a message that merely names a period.
func (e *evidence) refusesUse() bool {
	return e.status == http.StatusTooManyRequests || e.status == http.StatusPaymentRequired ||
		e.says(phrase{"limit|quota|allocation|allowance|budget|credit|cap |限|额", spent}, phrase{"too many tokens|too many requests"})
}
