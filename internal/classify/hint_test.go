package classify

import (
	"net/http"
	"strconv"
	"testing"
	"time"
)

const unknown = time.Duration(-1)

func waitOf(f Failure) time.Duration {
	if f.ReadyAt.IsZero() {
		return unknown
	}
	return f.ReadyAt.Sub(noon)
}

func date(d time.Duration) string  { return noon.Add(d).Format(http.TimeFormat) }
func epoch(d time.Duration) string { return strconv.FormatInt(noon.Add(d).Unix(), 10) }

func TestWaitInHeaders(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		want    time.Duration
		headers []string
	}{
		{7 * s, []string{"Retry-After", " 7 "}},
		{0, []string{"Retry-After", "0"}},
		{s / 4, []string{"Retry-After", "0.25"}},
		{9 * s, []string{"Retry-After", date(9 * s)}},
		{9 * s, []string{"Retry-After", date(9 * s), "Date", date(-s)}},
		{9 * s, []string{"Retry-After", date(time.Hour + 9*s), "Date", date(time.Hour)}},
		{9 * s, []string{"Retry-After", date(-time.Hour + 9*s), "Date", date(-time.Hour)}},
		{9 * s, []string{"Retry-After", date(9 * s), "Date", "Thu, 01 Jan 1970 00:00:00 GMT"}},
		{s / 2, []string{"Retry-After", "1", "Retry-After-Ms", "500"}},
		{s, []string{"Retry-After", "1", "Retry-After-Ms", "NaN"}},
		{s / 2, []string{"X-Amz-Retry-After", "500"}},
		{30 * s, []string{"X-RateLimit-Reset", epoch(30 * s), "X-RateLimit-Remaining", "0"}},
		{30 * s, []string{"X-RateLimit-Reset", epoch(30*s) + "000"}},
		{30 * s, []string{"RateLimit-Reset", "30"}},
		{30 * s, []string{"RateLimit", `"day";r=5;t=900, "minute";r=0;t=30`}},
		{30 * s, []string{"RateLimit", `"a,b;r=0;t=9";t=900;r=5, "minute"; t=30; pk=:YQ==:; r=0`}},
		{30 * s, []string{"RateLimit", `default;r=0;pk=:YQ==:;t=30`}},
		{30 * s, []string{"RateLimit", `reset=30, limit=9, remaining=0`}},
		{30 * s, []string{"RateLimit", `"api";w=30;a=0`}},
		{unknown, []string{"RateLimit", `"api";t=30;r=1`}},
		{30 * s, []string{"X-RateLimit-TimeRemaining", "30"}},
		{90 * s, []string{"Retry-After", "PT1M30S"}},
		{unknown, []string{"X-RateLimit-Reset", "30", "X-RateLimit-Remaining", "4"}},
		{2 * s, []string{"X-Ratelimit-Reset-Requests", "2s", "X-Ratelimit-Remaining-Requests", "0", "X-Ratelimit-Reset-Tokens", "40s", "X-Ratelimit-Remaining-Tokens", "9"}},
		{unknown, []string{"X-Ratelimit-Reset-Requests", "23h", "X-Ratelimit-Remaining-Requests", "0"}},
		{unknown, []string{"Retry-After", date(-time.Minute)}},
	} {
		if got := waitOf(classify(raw(429, "", c.headers...))); got != c.want {
			t.Errorf("%q: got %v, want %v", c.headers, got, c.want)
		}
	}
}

func TestHostileWaitsAreIgnored(t *testing.T) {
	for _, value := range []string{"-1", "-5s", "NaN", "Inf", "1e308", "99999999999", "9223372036854775808", "9999999999h", "soon", "Fri, 31 Dec 9999 23:59:59 GMT"} {
		for _, r := range []Reply{
			raw(429, "", "Retry-After", value), raw(429, "", "Retry-After-Ms", value), raw(429, "", "X-RateLimit-Reset", value),
			raw(429, `{"retry_after":"`+value+`"}`), said(429, "Try again in "+value+" seconds"),
		} {
			if f := classify(r); f.Class != Throttled || !f.ReadyAt.IsZero() {
				t.Errorf("%v %s: got %+v", r.Header, r.Body, f)
			}
		}
	}
}

func TestWaitInProse(t *testing.T) {
	for message, want := range map[string]string{
		"Try again in 250ms.":                              "250ms",
		"Please retry in 1m2.5s":                           "1m2.5s",
		"Retry after 3 second(s).":                         "3s",
		"retry-after: 12":                                  "12s",
		"Wait 2 minutes and 5 seconds before retrying":     "2m5s",
		"Resets in 6hr 29min.":                             "6h29m",
		"Try your request again in about 2 days, 1 hour":   "49h",
		"Wait 4 more seconds":                              "4s",
		"7 seconds until the limit resets":                 "7s",
		"retry-after-ms=1500":                              "1.5s",
		"Resets at 9am ET":                                 "1h",
		"Try again on 9 Apr 2026 12:00:00 GMT":             "24h",
		"Come back in an hour":                             "1h",
		"It will be replenished in 1.02:03:04.":            "26h3m4s",
		"请 5 秒后重试":                                         "5s",
		"Access resumes on 2026-04-09 at 00:00 UTC.":       "12h",
		"Resets at 2026-04-08T15:30:00.5Z":                 "3h30m0.5s",
		"It will reset at 2026-04-09 00:00:00 +0800 CST":   "4h",
		"Resets at 04-09 01:00:00 UTC":                     "13h",
		"Resets 1:30pm (Europe/Rome)":                      "23h30m",
		"Resets April 10th, 2026 at 7am (America/Chicago)": "48h",
		"Resets 3am (Pacific/Auckland)":                    "3h",
		"Resets 8am (Etc/GMT+5)":                           "1h",
		"Resets 6am PST/PDT":                               "1h",
		"Resets at 3pm (Pacific/Atlantis)":                 "",
		"Resets at midnight UTC":                           "12h",
		"您的限额将在 2026-04-08 21:00:00 重置":                    "1h",
		"Usage limit reached|" + epoch(time.Hour):          "1h",

		"Try again shortly":                           "",
		"Try again in a few seconds":                  "",
		"Try again in 5 steps":                        "",
		"You sent 50 requests in 60 seconds":          "",
		"Resets at 2026-04-09 00:00:00":               "",
		"Resets at 3pm (Mars/Olympus)":                "",
		"Resets at 2026-02-31 00:00 UTC":              "",
		"Resets at 2026-04-07 00:00 UTC":              "",
		"The key was made on 2026-04-09 00:00:00 UTC": "",
	} {
		wait, err := time.ParseDuration(want)
		if err != nil {
			wait = unknown
		}
		if got := waitOf(classify(said(429, message))); got != wait {
			t.Errorf("%s: got %v, want %v", message, got, wait)
		}
	}
}

func geminiDay(delay string) Reply {
	return raw(429, `{"error":{"details":[{"retryDelay":"`+delay+`"},{"violations":[{"quotaId":"RequestsPerMinute","quotaValue":"5"},{"quotaId":"RequestsPerDay","quotaValue":"50"}]}]}}`)
}

func TestClassAndWaitTogether(t *testing.T) {
	for name, c := range map[string]struct {
		reply Reply
		class Class
		wait  time.Duration
	}{
		"a header beats prose":                {said(429, "Try again in 20s", "Retry-After", "1"), Throttled, time.Second},
		"prose beats a header of 0":           {said(429, "Try again in 20s", "Retry-After", "0"), Throttled, 20 * time.Second},
		"a bare two hours is a throttle":      {raw(429, "", "Retry-After", "7200"), Throttled, 2 * time.Hour},
		"an account's two hours are a quota":  {said(429, "Over the account's limit", "Retry-After", "7200"), Quota, 2 * time.Hour},
		"time for a payment is no reset":      {said(403, "A subscription is required. If you have one, try again in 2 minutes."), Billing, unknown},
		"a protobuf delay":                    {raw(429, `{"error":{"retryDelay":{"seconds":9}}}`), Throttled, 9 * time.Second},
		"a bare day is a quota":               {raw(429, "", "Retry-After", "86400"), Quota, day},
		"hours in prose are a quota":          {said(429, "Per minute limit hit, retry in 2h"), Quota, 2 * time.Hour},
		"a day that refills is a throttle":    {said(429, "Daily limit hit, retry in 8s"), Throttled, 8 * time.Second},
		"a gateway's header is not the reset": {said(429, "Daily limit hit, retry in 3h", "Retry-After", "5"), Quota, 3 * time.Hour},
		"a cap with a date is a quota":        {said(400, "Spend cap reached until 2026-04-09 00:00 UTC"), Quota, 12 * time.Hour},
		"an unknown reset stays unknown":      {said(429, "Daily limit hit"), Quota, unknown},
		"no wait brings credit":               {said(429, "Out of credits, retry in 5s", "Retry-After", "5"), Billing, unknown},
		"no wait fixes a request":             {raw(400, "", "Retry-After", "5"), Invalid, unknown},
		"an outage ignores limit resets":      {raw(503, "", "X-RateLimit-Reset", "30"), Unavailable, unknown},
		"a cold start":                        {raw(503, `{"error":"wait","estimated_time":1.5}`), Unavailable, 1500 * time.Millisecond},
		"a reset in the body":                 {raw(429, `{"error":{"resets_at":`+epoch(day)+`}}`), Quota, day},
		"Gemini's seconds":                    {geminiDay("5s"), Quota, 19 * time.Hour},
		"Gemini's hours":                      {geminiDay("7200s"), Quota, 2 * time.Hour},
		"Cloudflare's day":                    {said(429, "The daily allocation of neurons is used up"), Quota, 12 * time.Hour},
		"OpenRouter's week":                   {said(403, "Key limit exceeded (weekly limit)"), Quota, 4*day + 12*time.Hour},
		"OpenRouter's month":                  {said(403, "Key limit exceeded (monthly limit)"), Quota, 22*day + 12*time.Hour},
	} {
		if f := classify(c.reply); f.Class != c.class || waitOf(f) != c.wait || (f.ReadySource == "") != f.ReadyAt.IsZero() {
			t.Errorf("%s: got %+v, want %s in %v", name, f, c.class, c.wait)
		}
	}
}

func TestMidnightPacificAllYear(t *testing.T) {
	for now := noon; now.Before(noon.AddDate(1, 0, 0)); now = now.Add(13 * time.Hour) {
		at := (Classifier{}).Reply(geminiDay("5s"), now).ReadyAt
		if wait := at.Sub(now); at.In(pacific()).Format(time.TimeOnly) != "00:00:00" || wait <= 0 || wait > 25*time.Hour {
			t.Fatalf("at %v: got %v", now, at)
		}
	}
}
