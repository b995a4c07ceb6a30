package classify

import (
	"slices"
	"strings"
	"testing"
)

func TestSoundsLost(t *testing.T) {
	for text, want := range map[string]bool{
		"charge: request timed out": true, "timed out waiting for the bank": true, "db: query timeout": true, "read: unexpected EOF": true,
		"driver: bad connection": true, "save: Connection was reset by peer": true, "a: context canceled\nb: no such order": true,

		"": false, "invalid timeout": false, "the session timed out, so log in again": false, "parse: EOF in a string": false,
		"connection closed is not a state": false, "no such order": false,
	} {
		if got := SoundsLost(text); got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestSoundsCancelled(t *testing.T) {
	for text, want := range map[string]bool{"draft: context canceled": true, "context canceled: HTTP 503": false, "order canceled": false} {
		if got := SoundsCancelled(text); got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

var flattenedErrors = map[string][]string{
	"nothing":                  {""},
	"Go errors":                {"draft: HTTP 429", "review: no such order"},
	"JSON":                     {"status 429: {\n  \"error\": \"no\"\n}", "save: disk full"},
	"sentences and bullets":    {"Error 429, Message: no\n* Quota exceeded\nPlease retry in 5s.\n", "save: disk full"},
	"Google's details":         {"googleapi: Error 429: no\nDetails:\n[]\nerror details: name = Help"},
	"a heading":                {"2 errors occurred:\n\t* HTTP 429", "\t* HTTP 503"},
	"headings in a row":        {"run:\ndraft:\nno such order", "save: disk full"},
	"a status is no heading":   {"HTTP 429:", "save: disk full"},
	"a status does not run on": {"draft: no", "503 Service Unavailable"},
	"a number does":            {"draft: no\n500 items failed"},
	"a stop does not run on":   {"draft: no", "[2] " + quotaStop},
}

func TestUnflatten(t *testing.T) {
	for name, want := range flattenedErrors {
		if got := Unflatten(strings.Join(want, "\n")); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func FuzzFlattened(f *testing.F) {
	for _, parts := range flattenedErrors {
		f.Add(strings.Join(parts, "\n"))
	}
	f.Fuzz(func(t *testing.T, text string) {
		parts := Unflatten(text)
		if strings.Join(parts, "\n") != text {
			t.Fatalf("text was lost: %q", parts)
		}
		for _, part := range parts {
			if again := Unflatten(part); len(again) != 1 {
				t.Fatalf("%q came apart again: %q", part, again)
			}
		}
		if SoundsLost(text) != slices.ContainsFunc(parts, SoundsLost) || !SoundsLost(text+": i/o timeout") {
			t.Fatalf("a lost reply is missed in %q", parts)
		}
	})
}
