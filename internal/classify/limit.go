package classify

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	day   = 24 * time.Hour
	week  = 7 * day
	month = 30 * day
)

// A namedLimit is a Limit with what else the error says about it.
type namedLimit struct {
	Limit
	used, requested int64
	// zero marks a limit that allows nothing, which no wait refills.
	zero bool
}

const limitWords terms = "limit|quota|exceed|exhaust|too many|allow|allocat|budget|cap |max|reached|used |usage|credit|throttl|request|call|token|" +
	"限|额|次|超"

const (
	tokenWords   terms = "tokens|token count|token rate|token limit|token quota|tpm |tpd |tph |itpm |otpm "
	requestWords terms = "requests|request limit|request rate|request quota|req |call|queries|rpm |rpd |rph |rps |qps |qpm |请求"

	// amountWords has a word of each amountPattern.
	amountWords terms = "limit|最多请求|per |every |each |a |an |rp|tp|qp"

	amount  = `(\d+)(?:\.0+)? `
	counted = `(?:(?:input|prompt|api|total|free|model) )*(requests?|req|calls?|queries|tokens?) `
)

var (
	offerPattern  = lazily(`^(?:please )?(?:upgrade|subscribe|add|buy|purchase|to (?:increase|get|unlock|raise)|need more) `)
	windowPattern = lazily(`\b(?:per|every|each|by|in the last|in the past|for the(?: past| last)?|(?:requests?|calls?|tokens?|\d+) (?:an?|within)) (?:(\d+) ?)?(seconds?|secs?|s|minutes?|mins?|m|hours?|hrs?|h|days?|d|weeks?|months?)\b` +
		`|\b(?:(\d+|five|seven) ?)?(minute|hour|h|day|week|month)s? (?:rolling )?(?:usage|limit|quota|window|allocated|cap|rate|budget|request|token)` +
		`|\blimit (?:reached )?for (\d+) (hour|day)` +
		`|\b(hourly|daily|weekly|monthly|todays?|this (?:minute|hour|week|month)|[rtq]p[smhd]|[io]tpm)\b` +
		`|(?:(\d+) 个?|每个?|[今当本单])(秒|分钟|小时|[天日周月])(?:[^后钟]|$)`)
	// An amount follows the word "limit", or else comes before its unit and window.
	amountPatterns = [...]func() *regexp.Regexp{
		lazily(`(?:\blimit(?: value| is| of|ed to)?|\bmax [rt]p[smhd]|最多请求) ` + amount + `(?:` + counted + `|([rtq]p[smhd]|k|m|thousand|million) )?`),
		lazily(`(?:^| )` + amount + `(?:` + counted + `(?:per|every|each|an?) |([rtq]p[smhd]) )`),
	}
	usedPattern      = lazily(`\b(?:used|current) (\d+)\b`)
	requestedPattern = lazily(`\brequested (\d+)\b`)
	// Google and the OpenAI family. "limit 0.5" and "remaining limit: 0" are something else.
	zeroPattern = lazily(`(?:(?:[,.:] |\n|\bcurrent )limit:? |\b(?:limit|quota)(?: for [^.]{1,80})? of |\blimited to )0(?:$|[^\d.]|\.(?:\s|$))`)
)

var windowNames = []struct {
	names  terms
	window time.Duration
}{
	{"s|sec|secs|second|seconds|rps|tps|qps|秒", time.Second},
	{"m|min|mins|minute|minutes|this minute|rpm|tpm|qpm|itpm|otpm|分钟", time.Minute},
	{"h|hr|hrs|hour|hours|hourly|this hour|rph|tph|qph|小时", time.Hour},
	{"d|day|days|daily|today|todays|rpd|tpd|qpd|天|日", day},
	{"week|weeks|weekly|this week|周", week},
	{"month|months|monthly|this month|月", month},
}

func periodNamed(name string) time.Duration {
	for _, w := range windowNames {
		if w.names.has(name) {
			return w.window
		}
	}
	return 0
}

// readLimit prefers Google's structured account to prose. In prose, the first limit named is the
// one that was met; later ones are offers.
func (e *evidence) readLimit() namedLimit {
	l := e.violatedQuota()
	if l.Window == 0 {
		l.Limit = e.limitInProse()
	}
	if l.Window == 0 && e.status == http.StatusTooManyRequests {
		l.Window = e.spentWindow()
	}
	all := strings.Join(e.sentences, "")
	if strings.Contains(all, "requested ") {
		l.used, l.requested = numberAfter(usedPattern(), all), numberAfter(requestedPattern(), all)
	}
	saysZero := strings.Contains(e.lower, " 0") && zeroPattern().MatchString(e.lower)
	l.zero = l.zero || saysZero || e.zeroLimitHeader()
	return l
}

func (e *evidence) limitInProse() (l Limit) {
	for i, s := range e.sentences {
		if !limitWords.in(s) || offerPattern().MatchString(s) {
			continue
		}
		if i+1 < len(e.sentences) && strings.HasPrefix(e.sentences[i+1], "limit ") {
			s += e.sentences[i+1] // "... per min. Limit: 3"
		}
		here := limitIn(s)
		if here.Window != 0 {
			return here
		}
		if l.Amount == 0 && (here.Amount != 0 || l.Unit == "") {
			l = here
		}
	}
	return l
}

// limitIn leaves out an amount that may be of something else, since a lane would pace by it.
func limitIn(sentence string) Limit {
	l := Limit{Unit: unitIn(sentence), Window: windowIn(sentence)}
	if !amountWords.in(sentence) || !strings.ContainsAny(sentence, "0123456789") {
		return l
	}
	for _, pattern := range amountPatterns {
		m := pattern().FindStringSubmatch(sentence)
		if m == nil {
			continue
		}
		unit := m[2] + m[3]
		switch {
		case terms("output tokens|otpm |completion tokens").in(sentence):
		case unit == "" && (!tokenWords.in(sentence) || !requestWords.in(sentence)):
			l.Amount = number(m[1])
		case unitIn(unit+" ") != "":
			l.Unit, l.Amount = unitIn(unit+" "), number(m[1])
			l.Window = cmp.Or(periodNamed(unit), l.Window)
		}
		break
	}
	return l
}

// exceedsWholeLimit reports whether one request asks for more tokens than a whole window allows.
func (l namedLimit) exceedsWholeLimit() bool {
	tokenRate := l.Unit == Tokens && l.Window != 0
	return tokenRate && l.Amount > 0 && l.requested > l.Amount
}

// violatedQuota reads google.rpc.QuotaFailure and ErrorInfo. The longest window decides.
func (e *evidence) violatedQuota() (l namedLimit) {
	var quotas []Limit
	var amounts []int64
	for _, f := range e.fields {
		switch f.key {
		case "quotaid", "quotalimit":
			name := words(f.value)
			quotas = append(quotas, Limit{Unit: unitIn(name), Window: windowIn(name)})
		case "quotavalue", "quotalimitvalue":
			amounts = append(amounts, number(f.value))
			l.zero = l.zero || f.value == "0"
		}
	}
	for i, q := range quotas {
		if len(amounts) == len(quotas) {
			q.Amount = amounts[i]
		}
		if q.Window > l.Window {
			l.Limit = q
		}
	}
	// Protobuf omits a zero value, and a model with no allowance violates all its quotas at once.
	several := slices.ContainsFunc(quotas, func(q Limit) bool { return q.Unit != l.Unit || q.Window != l.Window })
	noAmount := len(amounts) == 0 && !e.mentions("limit: ")
	if len(quotas) > 1 && several && noAmount {
		l.zero = true
	}
	return l
}

// zeroLimitHeader reads only headers that name their window, as Mistral's do. Azure sends 0 and -1
// in the others when it does not know.
func (e *evidence) zeroLimitHeader() bool {
	return slices.ContainsFunc(e.headers, func(h field) bool {
		return h.value == "0" && strings.HasPrefix(h.key, "xratelimitlimit") && strings.HasSuffix(h.key, "minute")
	})
}

// spentWindow returns the longest window that a header such as X-RateLimit-Remaining-Tokens-Day
// shows to have nothing left.
func (e *evidence) spentWindow() (window time.Duration) {
	for _, h := range e.headers {
		if h.value != "0" || !strings.Contains(h.key, "ratelimit") || !strings.Contains(h.key, "remaining") {
			continue
		}
		for name := range terms("minute|hour|day|month").all() {
			if strings.HasSuffix(h.key, name) {
				window = max(window, periodNamed(name))
			}
		}
	}
	return window
}

// windowIn returns the first period that the sentence names, such as "per 5 hours", or 0.
func windowIn(sentence string) time.Duration {
	if !namesPeriod(sentence) {
		return 0
	}
	for _, at := range windowPattern().FindAllStringSubmatchIndex(sentence, 4) {
		count, period := int64(1), time.Duration(0)
		for i := 2; i < len(at); i += 2 {
			if at[i] >= 0 {
				part := sentence[at[i]:at[i+1]]
				period = periodNamed(part)
				count = cmp.Or(number(part), map[string]int64{"five": 5, "seven": 7}[part], count)
			}
		}
		if period != 0 && count <= int64(maxHint/period) {
			return time.Duration(count) * period
		}
	}
	return 0
}

// namesPeriod is false only if windowPattern, which is slow, cannot match.
func namesPeriod(sentence string) bool {
	if terms("sec|min|hour|day|daily|week|month|秒|分钟|小时|天|日|周|月").within(sentence) {
		return true
	}
	const longestAbbreviation = len("itpm")
	for word := range strings.SplitSeq(sentence, " ") {
		if word = word[digitsAtStart(word):]; len(word) <= longestAbbreviation && periodNamed(word) != 0 {
			return true
		}
	}
	return false
}

// unitIn prefers tokens, because a message about either may speak of requests.
func unitIn(sentence string) Unit {
	switch {
	case tokenWords.in(sentence), sentence == "token ":
		return Tokens
	case requestWords.in(sentence), sentence == "request ":
		return Requests
	}
	return ""
}

// number returns a plausible count, or 0.
func number(digits string) int64 {
	const maxDigits = 12
	if n, err := strconv.ParseInt(digits, 10, 64); err == nil && n > 0 && len(digits) <= maxDigits {
		return n
	}
	return 0
}

func numberAfter(pattern *regexp.Regexp, text string) int64 {
	if m := pattern.FindStringSubmatch(text); m != nil {
		return number(m[1])
	}
	return 0
}

// refillWindow works out the window of a bucket that refills continuously, from how long it
// takes to make up the shortfall. It returns 0 unless that fits a minute or a day.
func (l namedLimit) refillWindow(wait time.Duration) time.Duration {
	short := l.used + l.requested - l.Amount
	if l.requested == 0 || short <= 0 {
		return 0
	}
	implied := wait.Seconds() * float64(l.Amount) / float64(short)
	for _, window := range [...]time.Duration{time.Minute, day} {
		if ratio := implied / window.Seconds(); ratio > 0.95 && ratio < 1.05 {
			return window
		}
	}
	return 0
}
