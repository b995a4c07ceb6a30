package wire

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/internal/ratelimit"
)

// ReadLimits returns what the headers of a reply from host say about its limits, and how that
// provider counts tokens. A limit counts only if both its size and its remainder are given.
func ReadLimits(host string, h http.Header, now func() time.Time) ratelimit.Observed {
	var (
		meters    [len(limitNames)]headerMeter
		found     bool
		anthropic bool
	)
	for name, values := range h {
		if len(name) < len("x-ratelimit-limit") || len(values) == 0 {
			continue
		}
		var field, limit string
		if rest, ok := cutNamePrefix(name, "X-Ratelimit-"); ok {
			field, limit, _ = strings.Cut(rest, "-")
		} else if rest, ok := cutNamePrefix(name, "Anthropic-Ratelimit-"); ok && strings.Contains(rest, "-") {
			i := strings.LastIndexByte(rest, '-')
			field, limit, anthropic = rest[i+1:], rest[:i], true
		} else {
			continue
		}
		for i := range limitNames {
			if sameName(limit, limitNames[i].name) {
				meters[i].set(field, values[0], now)
				found = true
				break
			}
		}
	}

	provider, known := limitProviderOf(host)
	seen := ratelimit.Observed{Counting: provider.counting}
	if !found {
		return seen
	}
	for i, m := range meters {
		if m.Limit > 0 && m.hasRemaining {
			m.Window = limitNames[i].window
			keepScarcer(limitNames[i].kind.in(&seen), m.Meter)
		}
	}
	switch {
	case anthropic:
		finishAnthropicLimits(&seen)
	case provider.dailyRequests && seen.Requests.Limit > 0:
		seen.Requests.Window = 24 * time.Hour
	case !known && seen.Tokens.Limit > 0:
		// Assuming a refund that does not come costs rejections. A lane notices one that does.
		seen.Counting = ratelimit.KeepsEstimate
	}
	return seen
}

// keepScarcer keeps whichever of two limits on the same thing runs out first.
func keepScarcer(kept *ratelimit.Meter, m ratelimit.Meter) {
	if kept.Limit == 0 || m.Remaining < kept.Remaining {
		*kept = m
	}
}

func finishAnthropicLimits(seen *ratelimit.Observed) {
	seen.Counting = anthropicCounting
	if seen.Tokens.Limit == seen.InputTokens.Limit+seen.OutputTokens.Limit {
		seen.Tokens = ratelimit.Meter{} // only the sum of the other two
	}
	// Its resets are times on another clock, so they must not be taken to reveal the window.
	for _, m := range [...]*ratelimit.Meter{&seen.Requests, &seen.Tokens, &seen.InputTokens, &seen.OutputTokens} {
		if m.Limit > 0 {
			m.Window = time.Minute
		}
	}
}

// A headerMeter gathers the three headers of one limit.
type headerMeter struct {
	ratelimit.Meter
	hasRemaining bool
}

func (m *headerMeter) set(field, value string, now func() time.Time) {
	switch {
	case sameName(field, "Limit"):
		m.Limit, _ = limitCount(value)
	case sameName(field, "Remaining"):
		m.Remaining, m.hasRemaining = limitCount(value)
	case sameName(field, "Reset"):
		m.Reset = min(max(limitReset(value, now), 0), longestReset)
	}
}

// limitCount reads a count. Azure sends -1 for one that it does not know.
func limitCount(value string) (int64, bool) {
	const most = 1e15
	if n, err := strconv.Atoi(value); err == nil && n >= 0 && int64(n) <= most { // ParseFloat takes four times as long
		return int64(n), true
	}
	n, ok := numberUpTo(value, most)
	return int64(n), ok
}

// numberUpTo reads a number from 0 to most. For anything else, NaN included, it returns 0 and false.
func numberUpTo(value string, most float64) (float64, bool) {
	if n, err := strconv.ParseFloat(value, 64); err == nil && n >= 0 && n <= most {
		return n, true
	}
	return 0, false
}

const longestReset = 366 * 24 * time.Hour

// limitReset reads a Go duration, an RFC 3339 time, bare seconds, or a Unix time in seconds or
// milliseconds. It returns 0 for anything else.
func limitReset(value string, now func() time.Time) time.Duration {
	switch {
	case strings.Contains(value, "T"):
		at, _ := time.Parse(time.RFC3339, value) // the zero time is long past
		return max(at.Sub(now()), 0)
	case value != "" && value[len(value)-1] > '9':
		d, _ := time.ParseDuration(value)
		return d
	}
	n, ok := numberUpTo(value, 1e14)
	switch {
	case !ok:
		return 0
	case n > 1e12:
		return time.UnixMilli(int64(n)).Sub(now())
	case n > 1e9:
		return time.UnixMilli(int64(n * 1e3)).Sub(now())
	}
	return time.Duration(n * float64(time.Second))
}

func cutNamePrefix(s, prefix string) (string, bool) {
	if len(s) < len(prefix) || !sameName(s[:len(prefix)], prefix) {
		return "", false
	}
	return s[len(prefix):], true
}

// sameName compares header names, or parts of them, whatever their case. It is quickest if b is canonical.
func sameName(a, b string) bool { return len(a) == len(b) && (a == b || strings.EqualFold(a, b)) }
