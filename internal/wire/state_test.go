package wire

import (
	"net/url"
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

// A model call is read only if it shows some sign of state, and each of these has but one.
func TestReferencesOfAModelCall(t *testing.T) {
	for path, members := range map[string][]string{
		"/v1/chat/completions": {`"messages":[{"file":{"file_id":"x"}}]`, `"messages":[{"audio":{"id":"audio_x"}}]`},
		"/v1/messages":         {`"container":"x"`, `"messages":[{"source":{"file_id":"x"}}]`},
		"/v1/interactions":     {`"previous_interaction_id":"x"`, `"input":[{"uri":"https://g.test/files/x"}]`, `"tools":[{"file_search_store_names":["x"]}]`},
		"/v1/responses": {
			`"prompt":{"id":"x"}`, `"input":[{"type":"reasoning","id":"x"}]`, `"input":[{"type":"item_reference","id":"x"}]`,
			`"input":[{"encrypted_content":"x"}]`, `"tools":[{"container":"x"}]`, `"tools":[{"vector_store_ids":["x"]}]`,
		},
		"/v1/models/m:generateContent": {
			`"cachedContent":"x"`, `"contents":[{"fileUri":"/files/x"}]`, `"contents":[{"file_uri":"/files/x"}]`, `"tools":[{"fileSearchStoreNames":["x"]}]`,
		},
	} {
		for _, member := range members {
			var r Request
			body := []byte(`{"model":"m",` + member + `}`)
			if r.Read(Match("POST", path), &url.URL{Path: path}, body); len(r.References(body)) != 1 {
				t.Errorf("%s refers to %q", body, r.References(body))
			}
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
