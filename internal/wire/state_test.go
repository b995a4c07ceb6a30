package wire

import (
	"slices"
	"strings"
	"testing"
)

var referring = map[string]string{
	`{"previous_response_id":"r","conversation":{"id":"c"},"prompt":{"id":"p"}}`:                  "r c p",
	`{"previous_response_id":null,"conversation":"","prompt":"a poem","container":"auto"}`:        "",
	`{"tools":[{"container":{"type":"auto","file_ids":["a","b"]}},{"vector_store_ids":["v"]}]}`:   "a b v",
	`{"input":[{"id":"m","type":"message"},{"id":"i","type":"item_reference"}]}`:                  "i",
	`{"messages":[{"content":[{"type":"tool_use","id":"t","input":{"file_id":"mine"}}]}]}`:        "",
	`{"messages":[{"content":[{"type":"thinking","signature":"s"},{"source":{"file_id":"f"}}]}]}`: "f",
	`{"tools":[{"parameters":{"properties":{"file_id":"x"}}}],"metadata":{"conversation":"x"}}`:   "",
	`{"contents":[{"fileUri":"https://g.test/v1/files/f"},{"fileUri":"gs://b/files/f"}]}`:         "f",
	`{"cachedContent":"cachedContents/c","messages":[{"audio":{"id":"a"}}]}`:                      "c a",
}

func TestReferences(t *testing.T) {
	for body, want := range referring {
		if got := References([]byte(body)); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s refers to %q, want %q", body, got, want)
		}
	}
}

// Whatever a request refers to, the same document shows as a stored reply.
func FuzzReferences(f *testing.F) {
	for body := range referring {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		all := readState(body, true)
		for _, id := range References(body) {
			if id == "" || !slices.Contains(all, id) {
				t.Errorf("%q refers to %q, but shows %q", body, id, all)
			}
		}
	})
}
