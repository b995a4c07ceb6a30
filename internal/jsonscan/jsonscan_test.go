package jsonscan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

var seeds = []string{
	`{}`, ` { "a" : 1 , "b" : [ ] } `, `{"model":"a","model":"b"}`, `{"mod\u0065l":"a"}`,
	`{"m":[{"model":"inner"}],"model":"outer"}`, `{"m":["\"],\"model\":\"x\"}"],"n":2}`,
	`{"m":["],",":"],"k":"\\"}`, `{"m":[[1],"model"],",":[2]}`, `{"m":[{"c":[1],"model":"x"}]}`,
	`{"a":[1],"":[2],"b":"]}"}`, `[1,-0.5e+3,true,false,null,"\ud83d\ude00"]`, `{"a":01}`, `{"a":1,}`,
	"\"a\x01\"", `{"a":"\x"}`, `{"a":tru`, `{} {}`, `-`, `1.`, ``, `{"a":[1],"b":"` + strings.Repeat("x", 300) + `"}`,
}

func decodeVerdict(doc []byte) Verdict {
	dec := json.NewDecoder(bytes.NewReader(doc))
	switch err := dec.Decode(new(json.RawMessage)); {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return Short
	case err != nil:
		return Invalid
	case !json.Valid(doc):
		return More
	}
	return Valid
}

func sameMembers(a, b map[string]json.RawMessage) bool {
	return maps.EqualFunc(a, b, func(x, y json.RawMessage) bool { return bytes.Equal(x, y) })
}

// agree checks both scanners, and Set, against encoding/json.
func agree(t *testing.T, doc []byte) {
	t.Helper()
	if got, want := Check(doc), decodeVerdict(doc); got != want {
		t.Fatalf("Check(%q) = %d, want %d", doc, got, want)
	}
	skimmed, scanned := map[string]json.RawMessage{}, map[string]json.RawMessage{}
	for m := Object(doc); m.Next(); {
		skimmed[string(m.Key)] = m.Value
	}
	var s Scanner
	s.Reset(doc)
	for ok := s.Object(); ok; ok = s.NextMember() {
		key := string(s.Key)
		scanned[key] = s.Value()
	}
	edited := Set(doc, "model", []byte("7"))

	var want, after map[string]json.RawMessage
	if json.Unmarshal(doc, &want) != nil || want == nil || !utf8.Valid(doc) {
		return
	}
	if !sameMembers(skimmed, want) || !sameMembers(scanned, want) {
		t.Fatalf("%q:\nMembers %s\nScanner %s\nwant    %s", doc, skimmed, scanned, want)
	}
	want["model"] = []byte("7")
	if err := json.Unmarshal(edited, &after); err != nil || !sameMembers(after, want) {
		t.Fatalf("Set on %q gave %q", doc, edited)
	}
}

func FuzzAgainstEncodingJSON(f *testing.F) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(agree)
}

// randomValue writes JSON whose strings imitate structure.
// The kinds are object, array, string and other.
func randomValue(rng *rand.Rand, kind, depth int) string {
	pad := func(s string) string { return []string{"", "", "", " ", "\n"}[rng.IntN(5)] + s }
	child := func() string {
		if depth == 0 {
			return randomValue(rng, 2+rng.IntN(2), 0)
		}
		return randomValue(rng, rng.IntN(4), depth-1)
	}
	parts := make([]string, rng.IntN(5))
	for i := range parts {
		switch kind {
		case 0:
			parts[i] = pad(randomValue(rng, 2, 0)) + pad(":") + pad(child()) + pad("")
		case 1:
			parts[i] = pad(child()) + pad("")
		case 2:
			bits := []string{"model", `\"`, `\\`, "]", "],", "}", ",", ":", " ", `\u0065`, strings.Repeat("x", 200)}
			parts[i] = bits[rng.IntN(len(bits))]
		}
	}
	switch kind {
	case 0:
		return "{" + strings.Join(parts, ",") + "}"
	case 1:
		return "[" + strings.Join(parts, ",") + "]"
	case 2:
		return `"` + strings.Join(parts, "") + `"`
	}
	return []string{"0", "-1.5e3", "true", "null"}[rng.IntN(4)]
}

func TestRandomDocumentsAndTheirPrefixes(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		doc := []byte(randomValue(rng, 0, 4))
		if !json.Valid(doc) {
			t.Fatalf("the generator wrote %q", doc)
		}
		agree(t, doc)
		agree(t, doc[:rng.IntN(len(doc))])
	}
}

func TestText(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range 2000 {
		text := []byte(randomValue(rng, 2, 0))
		var decoded string
		if err := json.Unmarshal(text, &decoded); err != nil {
			t.Fatal(err)
		}
		if got := Text(text); string(got) != decoded {
			t.Fatalf("Text(%q) = %q, want %q", text, got, decoded)
		}
	}
}

func TestNestingIsBounded(t *testing.T) {
	for _, depth := range []int{maxDepth, maxDepth + 1} {
		agree(t, []byte(strings.Repeat("[", depth)+strings.Repeat("]", depth)))
	}
}

func TestNumberAndFilled(t *testing.T) {
	for value, want := range map[string]string{
		`12`: "12 true true", `"12"`: "12 true true", `1e2`: "100 true true", `-3`: "-3 true true",
		`0`: "0 true false", `99999999999999999999`: "1e+20 true true", `"NaN"`: "0 false true",
		`null`: "0 false false", `false`: "0 false false", `""`: "0 false false", `[ ]`: "0 false false",
		`{}`: "0 false false", `[0]`: "0 false true", ``: "0 false false",
	} {
		n, ok := Number([]byte(value))
		if got := fmt.Sprint(n, ok, Filled([]byte(value))); got != want {
			t.Errorf("%s: got %s, want %s", value, got, want)
		}
	}
}
