package classify

import (
	"testing"
	"time"
)

func TestWeakEvidenceIsMarked(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		class  Class
		unsure bool
	}{
		{429, `{"error":{"message":"You exceeded your current quota, check your plan and billing details.","code":"insufficient_quota"}}`, Billing, false},
		{400, `{"error":{"message":"Your credit balance is too low."}}`, Billing, false},
		{402, `{"error":"The wallet does not have enough funds"}`, Billing, false},
		{429, `{"error":"Daily request limit reached"}`, Quota, false},
		{429, `{"error":"Usage limit reached. Try again in 3 hours."}`, Quota, false},
		{401, `{"error":{"code":"invalid_api_key"}}`, Auth, false},
		{429, `{"error":"slow down"}`, Throttled, false},

		{402, ``, Billing, true},
		{403, `Forbidden`, Auth, true},
		{403, `{"error":"Quota exceeded"}`, Quota, true},
		{429, `{"error":"Insufficient quota"}`, Billing, true},
		{429, `{"error":"Usage limit reached"}`, Quota, true},
		{429, `{"error":"Daily request limit reached. Please slow down."}`, Quota, true},
	} {
		if f := (Classifier{}).Reply(Reply{Status: c.status, Body: []byte(c.body)}, time.Now()); f.Class != c.class || f.Unsure != c.unsure {
			t.Errorf("%d %s: got %+v", c.status, c.body, f)
		}
	}
	own := Classifier{Rules: []Rule{{Class: Quota, Statuses: []int{403}}}}
	if f := own.Reply(Reply{Status: 403, Body: []byte("slow down")}, time.Now()); f.Unsure {
		t.Errorf("a user's rule is doubted: %+v", f)
	}
}

func TestThrottleWithALongHeaderMayBeAStray(t *testing.T) {
	for _, c := range []struct {
		message, seconds string
		class            Class
		unsure           bool
	}{
		{"High concurrency usage", "10800", Throttled, false},
		{"Too many requests for this account", "10800", Quota, true},
		{"Too many requests", "86400", Quota, true},
		{"Too many requests. Try again in 3 hours.", "10800", Quota, false},
		{"Rate limit reached: 50 requests per day", "86400", Quota, false},
	} {
		if f := (Classifier{}).Reply(said(429, c.message, "Retry-After", c.seconds), time.Now()); f.Class != c.class || f.Unsure != c.unsure {
			t.Errorf("%q for %s s: got %+v", c.message, c.seconds, f)
		}
	}
}
