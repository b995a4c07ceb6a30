package classify

import (
	"sync"
	"time"
)

var pacific = sync.OnceValue(func() *time.Location { return loadZone("America/Los_Angeles") })

// calendarReset returns the reset of the allowances that their providers document as following
// the calendar. Other daily limits refill continuously or at an unknown hour.
func (e *evidence) calendarReset(now time.Time) hint {
	window := e.limit.Window
	calendarPeriod := window == day || window == week || window == month
	switch {
	case window == day && e.fromGoogle():
		return hint{nextPeriod(now.In(pacific()), day).Sub(now), "the daily reset at midnight Pacific"}
	case window == day && e.says(phrase{"free models per day|neurons|limit rpd"}), // OpenRouter and Cloudflare
		calendarPeriod && e.says(openRouterKeyCap):
		return hint{nextPeriod(now.UTC(), window).Sub(now), "the reset at midnight UTC"}
	}
	return hint{}
}

var openRouterKeyCap = phrase{"key limit exceeded|key budget limit exceeded"}

func (e *evidence) fromGoogle() bool {
	return hostIn(e.reply.Host, "googleapis.com") || e.mentions("googleapis.com|ai.google.dev") || e.fields.get("quotaid") != ""
}

// nextPeriod returns the start of the next day, week (from Monday) or month in t's zone.
func nextPeriod(t time.Time, period time.Duration) time.Time {
	y, m, d := t.Date()
	switch period {
	case month:
		m, d = m+1, 1
	case week:
		d += 7 - (int(t.Weekday())+6)%7
	default:
		d++
	}
	return time.Date(y, m, d, 0, 0, 0, 0, t.Location())
}
