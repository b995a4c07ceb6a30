package classify

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

var classes = [...]Class{Throttled, Unavailable, Truncated, Quota, Billing, Auth, Invalid, TooLarge, Content}

func checkFailure(t *testing.T, f Failure) {
	t.Helper()
	switch wait := f.ReadyAt.Sub(noon); {
	case f == Failure{}:
	case !slices.Contains(classes[:], f.Class), f.Rule == "":
		t.Fatalf("no class or rule: %+v", f)
	case !f.ReadyAt.IsZero() && (wait < 0 || wait > maxHint || f.ReadySource == ""):
		t.Fatalf("bad wait: %+v", f)
	case f.Limit.Amount < 0, f.Limit.Window < 0:
		t.Fatalf("bad limit: %+v", f)
	case f.Code != "" && !codePattern().MatchString(f.Code):
		t.Fatalf("bad code: %+v", f)
	}
}

func FuzzReply(f *testing.F) {
	for _, replies := range fixtures {
		f.Add(replies[0].Status, replies[0].Body, []byte(`{"prompt":"all workers are busy, says a prompt that is long"}`))
	}
	deep := []byte(`{"error":` + strings.Repeat(`[{"error":`, 10_001))
	f.Add(400, deep, deep)
	f.Fuzz(func(t *testing.T, status int, body, request []byte) {
		got := classify(Reply{Status: status, Body: body, Request: request})
		if checkFailure(t, got); status >= 400 && got.Class == "" {
			t.Fatal("an error status passed as a success")
		}
	})
}

func FuzzWaits(f *testing.F) {
	f.Add("1.5", date(0), "Limit 9 tokens per day, Used 9, Requested 1. Try again in 1h2m3.5s")
	f.Add(`"a";t=30;r=0, b;r=1`, "", "")
	f.Add(date(day), "", "resets Apr 10 at 7am (America/Chicago)")
	f.Add(epoch(day), date(-day), "resets at 2026-04-09 00:00:00 +08:00, back in 1.02:03:04")
	f.Fuzz(func(t *testing.T, value, date, message string) {
		checkFailure(t, classify(said(429, message, "Date", date)))
		checkFailure(t, classify(raw(429, "", "Date", date, "Retry-After", value, "X-RateLimit-Reset", value)))
		checkFailure(t, classify(raw(429, "", "RateLimit", value)))
	})
}

func FuzzErrorText(f *testing.F) {
	f.Add(`unexpected status code: 429: {"error":{"message":"retry in 2s","code":"rate_limit"}}`)
	f.Add("rpc error: code = Unavailable desc = dial tcp: i/o timeout")
	f.Add(quotaStop)
	f.Fuzz(func(t *testing.T, text string) {
		err := errors.New(text)
		got := (Classifier{}).GoError(err, noon)
		if _, ours := FindStopLine(err); !ours {
			checkFailure(t, got)
			checkFailure(t, (Classifier{}).Network(err))
		}
		if status := NamedStatus(err); status != 0 && !errorStatus(status) {
			t.Fatalf("%d is no error status", status)
		} else if got.Status != 0 && got.Status != status {
			t.Fatalf("NamedStatus is %d for %+v", status, got)
		}
	})
}
