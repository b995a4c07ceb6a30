package classify

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	spanUnits = `milliseconds?|millis|msecs?|ms|seconds?|secs?|minutes?|mins?|hours?|hrs?|days?|weeks?|[smhd]|毫秒|秒钟?|分钟?|小时|天`
	spanPart  = `(\d+(?:\.\d+)?) ?(?:个|more )?(` + spanUnits + `)(?:\(s\))?`
	span      = `((?:` + spanPart + `(?:,? and |,? )?)+)`
	monthName = `(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*`
	zoneName  = `(?:africa|america|antarctica|arctic|asia|atlantic|australia|brazil|canada|chile|etc|europe|indian|mexico|pacific|us)(?:/\w+(?:[+-]\w+)*)+`
	comeBack  = `\b(?:re-?try(?:ing)?|try(?:ing)? (?:\w+ ){0,2}again|resets?|resetting|refresh(?:es|ed)?|renews?|renewed|available|resumes?|back|regain access|restored|lifts?|expires?|cool ?down|ready|replenish\w*)`
)

var (
	spanPartPattern = lazily(spanPart)
	spanPatterns    = [...]func() *regexp.Regexp{
		lazily(`(?:` + comeBack + `(?: \w+){0,3}? (?:in|after)|\bwait(?: for)?|\bretry[-_]after|\bback off for|\bcool ?down(?: for| of)?)[:= ]+(?:(?:about|approximately|around|at least|another) |~ ?)?` + span + `(?:[^a-z]|$)`),
		lazily(span + ` ?(?:之?后|以后|until (?:\w+ ){0,3}(?:reset|retry))`),
		lazily(`等待 ?` + span),
	}
	// Other spellings of a span: "in an hour", .NET's "in 1.06:09:16" and a header's "retry-after-ms=90".
	oneUnitPattern     = lazily(`\b(in|after) (?:an?|one) (minute|hour|day)\b`)
	timerPattern       = lazily(`\b(in) (?:(\d+)\.)?(\d\d):(\d\d):(\d\d)\b`)
	millisPattern      = lazily(`\b(retry[-_]after)[-_]ms[:= ]+(\d+)`)
	bareSecondsPattern = lazily(`\bretry[-_ ]after[:= ]+(\d+(?:\.\d+)?)(?:$|[,;)\n]|\.(?:\s|$))`)
	// A stamp counts only after words about coming back, or before the Chinese for them.
	stampLeadPattern = lazily(`(?:` + comeBack + `|\buntil|将[在于]|重置时间|恢复时间)[^.\d]{0,24}$`)
	stampPattern     = lazily(`(?:((?:\d{4}-)?\d\d-\d\d|\d\d? ` + monthName + ` \d{4}|` + monthName + ` \d\d?(?:st|nd|rd|th)?(?:,? \d{4})?)(?:t|,? at |,? ))?` +
		`(?:(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?|(\d\d?) ?([ap]m)|(midnight))` +
		`(?: ?\(?(` + zoneName + `|(?:utc|gmt)? ?[+-]\d\d?(?::?\d\d)?|z\b|utc|gmt|pacific|[pe][sd]?t\b))?`)
	epochPattern   = lazily(`(?:limit reached\||\bresets? at:? )(\d{10}(?:\d{3})?)\b`)
	offsetPattern  = lazily(`([+-])(\d\d?):?(\d\d)?$`)
	ordinalPattern = lazily(`(\d)(?:st|nd|rd|th)?,?`)
)

// waitInProse reads "try again in 1m26s", "resets at 2026-09-01 00:00 UTC" and their kin. Vague
// words such as "shortly" are not a time.
func (e *evidence) waitInProse(c clock) hint {
	const source = "the error's message"
	text := oneUnitPattern().ReplaceAllString(e.lower, "$1 1 $2")
	text = timerPattern().ReplaceAllString(text, "$1 0${2}d${3}h${4}m${5}s")
	text = millisPattern().ReplaceAllString(text, "$1 ${2}ms")
	for _, pattern := range spanPatterns {
		if m := pattern().FindStringSubmatch(text); m != nil {
			if wait, ok := parseSpan(m[1]); ok {
				return hint{wait, source}
			}
		}
	}
	for _, pattern := range [...]*regexp.Regexp{bareSecondsPattern(), epochPattern()} {
		if m := pattern.FindStringSubmatch(e.lower); m != nil {
			if wait, ok := c.parse(m[1], time.Second); ok {
				return hint{wait, source}
			}
		}
	}
	for _, at := range stampPattern().FindAllStringIndex(e.lower, 4) {
		if !stampLeadPattern().MatchString(e.lower[max(0, at[0]-64):at[0]]) {
			continue
		}
		if wait, ok := c.until(e.parseStamp(e.lower[at[0]:at[1]], c.server)); ok {
			return hint{wait, source}
		}
	}
	return hint{}
}

func parseSpan(text string) (total time.Duration, ok bool) {
	for _, m := range spanPartPattern().FindAllStringSubmatch(text, 6) {
		unit := periodNamed(m[2])
		switch {
		case m[2] == "分":
			unit = time.Minute
		case m[2] == "秒钟":
			unit = time.Second
		case unit == 0:
			unit = time.Millisecond
		}
		n, _ := strconv.ParseFloat(m[1], 64) // too many digits give infinity, which scaled refuses
		part, ok := scaled(n, unit)
		if !ok {
			return 0, false
		}
		total += part
	}
	return total, total <= maxHint
}

// parseStamp returns the zero time for a stamp whose zone is unknown. With no date, it is the next
// time that the clock shows that hour.
func (e *evidence) parseStamp(stamp string, now time.Time) time.Time {
	m := stampPattern().FindStringSubmatch(stamp)
	if m == nil {
		return time.Time{}
	}
	zone := e.zoneNamed(m[9])
	hour, _ := strconv.Atoi(m[2] + m[6]) // absent parts are 0
	minute, _ := strconv.Atoi(m[3])
	seconds, _ := strconv.ParseFloat(m[4], 64)
	onClock := hour <= 23 && minute <= 59 && seconds <= 60
	if zone == nil || !onClock {
		return time.Time{}
	}
	switch m[5] + m[7] {
	case "am":
		hour %= 12
	case "pm":
		hour = hour%12 + 12
	}
	on := func(date time.Time) time.Time {
		return time.Date(date.Year(), date.Month(), date.Day(), hour, minute, 0, int(seconds*1e9), zone)
	}
	today := now.In(zone)
	if m[1] == "" {
		if t := on(today); t.After(now) {
			return t
		}
		return on(today.AddDate(0, 0, 1))
	}
	text := ordinalPattern().ReplaceAllString(m[1], "$1")
	for _, layout := range [...]string{time.DateOnly, "01-02", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "Jan 2", "January 2"} {
		date, err := time.Parse(layout, text)
		if err != nil {
			continue
		}
		if date.Year() == 0 {
			date = date.AddDate(today.Year(), 0, 0)
			if date.Month() == time.January && today.Month() == time.December {
				date = date.AddDate(1, 0, 0)
			}
		}
		return on(date)
	}
	return time.Time{}
}

// zoneNamed returns nil for a zone that is unknown.
func (e *evidence) zoneNamed(name string) *time.Location {
	if strings.Contains(name, "/") { // before offsets, since Etc/GMT+5 is five hours behind
		return loadZone(name)
	}
	if m := offsetPattern().FindStringSubmatch(name); m != nil {
		offset, _ := time.ParseDuration(m[1] + m[2] + "h" + cmp.Or(m[3], "0") + "m") // the pattern ensures the form
		return time.FixedZone("", int(offset.Seconds()))
	}
	switch name {
	case "z", "utc", "gmt":
		return time.UTC
	case "pacific", "pt", "pst", "pdt":
		return pacific()
	case "et", "est", "edt":
		return loadZone("America/New_York")
	}
	// Z.ai's stamps name no zone. Its codes and wording identify them when a gateway relays them.
	if onZai(e) || e.hasCode(zaiQuotas) || e.mentions("your limit will reset at 20|usage limit reached for the past|限额将在") {
		return time.FixedZone("", 8*60*60)
	}
	return nil
}
