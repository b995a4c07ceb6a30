package resume_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/retrywise-go/retrywise/resume"
)

// released returns the canonical text of a decoded JSON value, as stored fingerprints have it.
func released(v any) string {
	var text string
	switch v := v.(type) {
	case nil:
		return "null"
	case string:
		return strconv.Quote(v)
	case []any:
		for _, element := range v {
			text += released(element) + ","
		}
		return "[" + text + "]"
	case map[string]any:
		byQuoted := func(a, b string) int { return strings.Compare(strconv.Quote(a), strconv.Quote(b)) }
		for _, name := range slices.SortedFunc(maps.Keys(v), byQuoted) {
			text += strconv.Quote(name) + ":" + released(v[name]) + ","
		}
		return "{" + text + "}"
	}
	return fmt.Sprint(v)
}

// agreesWithDecoding checks the one pass against decoding the text, and against reflection over the result.
func agreesWithDecoding(t *testing.T, text string) {
	got, err := resume.FingerprintOf(text)
	want := sha256.Sum256([]byte(strconv.Quote(text)))
	if json.Valid([]byte(text)) {
		d := json.NewDecoder(strings.NewReader(text))
		d.UseNumber()
		var v any
		if err := d.Decode(&v); err != nil {
			t.Fatal(err)
		}
		reflected, tooDeep := resume.FingerprintOf([]any{v})
		if tooDeep != nil {
			return
		}
		if of(t, []json.RawMessage{[]byte(text)}) != reflected {
			t.Fatalf("%q differs from its value, as a json.RawMessage", text)
		}
		if _, isObject := v.(map[string]any); isObject {
			want = sha256.Sum256([]byte(released(v)))
		}
	}
	if err != nil || got != want || of(t, []byte(text)) != want {
		t.Fatalf("%q has the fingerprint %v, %v; want %x", text, got, err, want)
	}
}

var stringPieces = []string{
	"a", "plain text, and more", " ", "!", "#", "~", "\x7f", "é", "世界", "😀", "\u00a0", "\u00ad", "\u2028", "\ufffd", "\U000e0001",
	"\xff", "\xe4\xb8", "\xed\xa0\x80", `\n`, `\b`, `\f`, `\t`, `\"`, `\\`, `\/`, `\u0000`, `\u0007`, `\u000a`, `\u0022`, `\u005C`, `\u003c`,
	`\u007f`, `\u00E9`, `\ud83d\ude00`, `\ud83d`, `\ude00`, `\uFFFD`, "u",
}

func randomJSON(r *rand.Rand, depth int) string {
	text := func(most int) (s string) {
		for range r.IntN(most) {
			s += stringPieces[r.IntN(len(stringPieces))]
		}
		return `"` + s + `"`
	}
	var parts []string
	switch kind := r.IntN(5); {
	case depth == 0 || kind == 0 && depth < 4:
		for range r.IntN(6) {
			parts = append(parts, text(3)+": "+randomJSON(r, depth+1))
		}
		return " {" + strings.Join(parts, ",\n") + "}"
	case kind == 1 && depth < 4:
		for range r.IntN(4) {
			parts = append(parts, randomJSON(r, depth+1))
		}
		return "[" + strings.Join(parts, ",") + " ]"
	case kind == 2:
		return []string{"null", "true", "false", "-0", "1.50", "1E+9", "9007199254740993"}[r.IntN(7)]
	}
	return text(12)
}

func TestJSONHasItsReleasedFingerprint(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		text := randomJSON(r, 0)
		agreesWithDecoding(t, text)
		agreesWithDecoding(t, text[:r.IntN(len(text))])
	}
}

func TestDeepJSON(t *testing.T) {
	nested := func(levels int) string { return strings.Repeat(`{"a":`, levels) + "null" + strings.Repeat("}", levels) }
	of(t, nested(499))
	if _, err := resume.FingerprintOf(nested(500)); err == nil {
		t.Error("500 levels have a fingerprint")
	}
	agreesWithDecoding(t, nested(10_001))
}

func FuzzJSONFingerprint(f *testing.F) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 20 {
		f.Add(randomJSON(r, 0))
	}
	f.Fuzz(agreesWithDecoding)
}
