package textindex

import (
	"fmt"
	"strings"
	"testing"
)

func FuzzAgainstSearching(f *testing.F) {
	f.Add("the harbour report lists 42 ships", "says that the harbour report lists none")
	f.Add(strings.Repeat("ab", 20), "b"+strings.Repeat("ab", 9))
	f.Add("abc", "bc")
	f.Fuzz(func(t *testing.T, text, s string) {
		x := New(text)
		if got, _ := x.Find([]byte(s)); got != strings.Index(text, s) {
			t.Errorf("Find gives %d", got)
		}
		wantS, wantText := -1, -1
		for i := len(s) - Run; i >= 0; i-- {
			if at := strings.Index(text, s[i:i+Run]); at >= 0 {
				wantS, wantText = i, at
			}
		}
		if inS, inText := x.FindRun([]byte(s)); inS != wantS || inText != wantText {
			t.Errorf("FindRun gives %d and %d, want %d and %d", inS, inText, wantS, wantText)
		}
	})
}

func TestSearchesAreBounded(t *testing.T) {
	x := New("a text")
	for i := range maxSearches + 1 {
		if _, known := x.Find(fmt.Appendf(nil, "%03x", i)); known != (i < maxSearches) {
			t.Fatalf("search %d: known is %v", i, known)
		}
	}
}
