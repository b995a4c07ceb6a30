package jsonscan

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzStrings(f *testing.F) {
	f.Add([]byte(`{"a" : "b\n\"\\","c":["\ud83d\ude00\ud83d\u00e9\/",{"":""}]}`))
	f.Add([]byte(`["cut\u00`))
	f.Add([]byte(strings.Repeat(`["a",`, 10_001)))
	f.Fuzz(func(t *testing.T, doc []byte) {
		var got, want []string
		for s := StringsOf(doc); s.Next(); {
			got = append(got, string(s.Text))
			_, _ = s.Name(), s.IsName() // they must not panic
		}
		if c := at(doc, skipSpace(doc, 0)); c != '{' && c != '[' || !json.Valid(doc) || !utf8.Valid(doc) {
			return
		}
		d := json.NewDecoder(bytes.NewReader(doc))
		d.UseNumber()
		for token, err := d.Token(); err == nil; token, err = d.Token() {
			if s, ok := token.(string); ok {
				want = append(want, s)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestStringsKnowTheirNames(t *testing.T) {
	var got []string
	for s := StringsOf([]byte(`{"a" : "1","b":["2"],"c":"cut`)); s.Next(); {
		if !s.IsName() {
			got = append(got, string(s.Name())+"="+string(s.Text))
		}
	}
	if want := []string{"a=1", "=2", "c=cut"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
