package classify

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxHint is the longest wait that is believed. No allowance has a longer period.
const maxHint = 366 * day

// A hint is a wait that the provider gave. The zero hint is none.
type hint struct {
	wait   time.Duration
	source string
}

func (h hint) given() bool { return h.source != "" }

func later(a, b hint) hint {
	if !a.given() || b.wait > a.wait {
		return b
	}
	return a
}

// waits holds what each part of a reply says about when to come back.
type waits struct {
	header   hint // Retry-After and its kin
	body     hint // a field or prose
	reset    hint // the reset of a limit that is spent
	calendar hint // the provider's documented reset
}

// choose returns the hint that counts for a failure of class c. A header of 0 yields to the body.
func (w waits) choose(c Class) hint {
	if w.header.wait == 0 && w.body.given() {
		w.header = hint{}
	}
	switch c {
	case Throttled:
		return cmp.Or(w.header, w.body, w.reset)
	case Unavailable, Truncated:
		return cmp.Or(w.header, w.body)
	case Quota:
		stated := cmp.Or(later(w.header, w.body), w.reset)
		// Gemini hints at seconds when its day is spent.
		if w.calendar.given() && stated.wait <= 2*shortWait {
			return cmp.Or(w.reset, w.calendar)
		}
		return stated
	default:
		return hint{}
	}
}

// A clock turns the server's times into waits.
type clock struct {
	now time.Time
	// server is the time on the server's clock, which may differ from ours.
	server time.Time
}

func (e *evidence) readWaits(now time.Time) waits {
	c := clock{now: now, server: now}
	// Date is in whole seconds and takes time to arrive, so a small difference is not skew.
	if date, err := http.ParseTime(e.headers.get("date")); err == nil && date.Sub(now).Abs() > 2*time.Second {
		c.server = date
	}
	return waits{
		header:   c.firstWait(e.headers, waitHeaders),
		body:     later(c.firstWait(e.fields, waitFields), e.waitInProse(c)),
		reset:    cmp.Or(c.spentReset(e.headers), c.spentReset(e.fields)),
		calendar: e.calendarReset(now),
	}
}

// A waitName is a header or field that gives a wait. Its unit applies to a bare number.
type waitName struct {
	keys   terms
	unit   time.Duration
	source string
}

var waitHeaders = []waitName{
	{"retryafterms|xmsretryafterms", time.Millisecond, "retry-after-ms"},
	{"xamzretryafter", time.Millisecond, "X-Amz-Retry-After"},
	{"retryafter|xretryafter|xratelimitretryafter|xratelimituserretryafter|xratelimittimeremaining", time.Second, "Retry-After"},
	{"llmproviderretryafter", time.Second, "the relayed Retry-After"},
}

var waitFields = []waitName{
	{"retryafterms|retryaftermilliseconds|retrydelayms", time.Millisecond, "the error's retry delay"},
	{"retrydelay|retryafter|retryafterseconds|retryaftersec|retryin|retryinseconds|waitseconds", time.Second, "the error's retry delay"},
	{"resetsinseconds|resetinseconds|resetafterseconds|resetseconds|resetsin|resetafter|quotaresetdelay", time.Second, "the error's reset time"},
	{"resetsat|resetat|resettime|retryat|quotaresettimestamp|nextresetat", time.Second, "the error's reset time"},
	{"estimatedtime", time.Second, "the error's estimated time"},
}

func (c clock) firstWait(fs fields, names []waitName) hint {
	for _, name := range names {
		if wait, ok := c.parse(fs.get(name.keys), name.unit); ok {
			return hint{wait, name.source}
		}
	}
	return hint{}
}

var quotedNamePattern = lazily(`"(?:[^"\\]|\\.)*"`)

// spentPolicies reads the IETF's RateLimit header, and returns the resets of the policies that have
// nothing left. A policy is `"api";r=0;t=30`, with its parameters in any order. Later drafts name them
// a and w, and earlier ones sent a single policy as `limit=9, remaining=0, reset=30`.
func spentPolicies(header string) (resets []string) {
	header = strings.ToLower(quotedNamePattern().ReplaceAllString(header, ""))
	if strings.Contains(header, "remaining=") && !strings.Contains(header, ";") {
		header = strings.ReplaceAll(header, ",", ";")
	}
	for policy := range strings.SplitSeq(header, ",") {
		var parameters fields
		for parameter := range strings.SplitSeq(policy, ";") {
			key, value, _ := strings.Cut(parameter, "=")
			parameters = append(parameters, field{strings.TrimSpace(key), strings.TrimSpace(value)})
		}
		if parameters.get("r|a|remaining") == "0" {
			resets = append(resets, cmp.Or(parameters.get("t|reset"), parameters.get("w")))
		}
	}
	return resets
}

// spentReset returns the latest reset among the limits that have nothing left.
func (c clock) spentReset(fs fields) (h hint) {
	const source = "the rate limit's reset"
	for _, reset := range spentPolicies(fs.get("ratelimit")) {
		if wait, ok := c.parse(reset, time.Second); ok {
			h = later(h, hint{wait, source})
		}
	}
	resets := slices.DeleteFunc(slices.Clone(fs), func(f field) bool {
		return !strings.Contains(f.key, "ratelimit") || !strings.Contains(f.key, "reset")
	})
	for _, f := range resets {
		wait, ok := c.parse(f.value, time.Second)
		if !ok || wait == 0 || !fs.spent(f.key, len(resets) == 1) {
			continue
		}
		// OpenAI, Groq and Anthropic give the time of a full bucket, as a duration or a date. A retry
		// works long before, so that time is of use only when it is near.
		if _, err := strconv.ParseFloat(f.value, 64); err != nil && f.key != "xratelimitreset" && wait > shortWait+5*time.Second {
			continue
		}
		h = later(h, hint{wait, source})
	}
	return h
}

// spent reports whether the limit whose reset is under resetKey has nothing left. Where no field
// says, the only reset in a refusal is taken for that of the limit which was met.
func (fs fields) spent(resetKey string, onlyReset bool) bool {
	sibling := func(word string) string { return fs.get(terms(strings.Replace(resetKey, "reset", word, 1))) }
	switch remaining, status := sibling("remaining"), sibling("status"); {
	case remaining == "0":
		return true
	case status == "rejected":
		return !strings.Contains(resetKey, "overage")
	default:
		return onlyReset && remaining == "" && status == ""
	}
}

// parse reads a number of units, a Unix time in seconds or milliseconds, a Go or ISO 8601
// duration, or a date. It refuses a wait that is negative or past belief.
func (c clock) parse(value string, unit time.Duration) (time.Duration, bool) {
	const epochSeconds, epochMillis = 9e8, 9e11 // in 1998, and longer than any wait
	if value == "" {
		return 0, false
	}
	if n, err := strconv.ParseFloat(value, 64); err == nil {
		switch {
		case n >= epochMillis && n < 100*epochMillis:
			return c.until(time.UnixMilli(int64(n)))
		case n >= epochSeconds && n < epochMillis && unit == time.Second:
			return c.until(time.UnixMilli(int64(n * 1000)))
		}
		return scaled(n, unit)
	}
	if d, err := time.ParseDuration(strings.ToLower(strings.TrimPrefix(value, "PT"))); err == nil {
		return d, d >= 0 && d <= maxHint
	}
	for _, layout := range [...]string{time.RFC3339, http.TimeFormat, time.RFC1123Z, "Mon, 02 Jan 2006 15:04:05 UTC", time.RFC850, time.ANSIC} {
		if t, err := time.Parse(layout, value); err == nil {
			return c.until(t)
		}
	}
	return 0, false
}

func scaled(n float64, unit time.Duration) (time.Duration, bool) {
	if wait := math.Round(n * float64(unit)); wait >= 0 && wait <= float64(maxHint) { // false for NaN
		return time.Duration(wait), true
	}
	return 0, false
}

// until refuses a time that is past, or too far off to believe.
func (c clock) until(t time.Time) (time.Duration, bool) {
	wait := t.Sub(c.server)
	if wait > maxHint {
		wait = t.Sub(c.now) // the Date header may be what is wrong
	}
	return wait, wait >= 0 && wait <= maxHint
}
