package wire_test

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/internal/wire"
)

// laneRequest builds a request from a URL and "Name: value" lines, keeping the names' case.
func laneRequest(line string) *http.Request {
	parts := strings.Split(line, " | ")
	u, err := url.Parse(parts[0])
	if err != nil {
		return nil
	}
	return &http.Request{URL: u, Header: headerOfLines(parts[1:])}
}

func headerOfLines(lines []string) http.Header {
	h := http.Header{}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		h[name] = append(h[name], value)
	}
	return h
}

func bearerJWT(claims string) string {
	return "Authorization: Bearer eyJhbGciOiJSUzI1NiJ9." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
}

func signedV4(id, date string) string {
	return "Authorization: AWS4-HMAC-SHA256 Credential=" + id + "/" + date + "/us-east-1/bedrock/aws4_request, SignedHeaders=host, Signature=f" + date
}

// Each row is one lane, written in several ways.
var laneSpellings = [][]string{
	{"https://h/v1"},
	{"https://other/v1"},
	{
		"https://h/v1 | Authorization: Bearer k1", "https://h/v2 | authorization: bearer k1", "https://h/v1 | X-Api-Key: k1",
		"https://h/v1 | x-goog-api-key: k1", "https://h/v1?alt=sse&key=k1", "https://h/v1 | Api-Key: k1 | Authorization: Bearer k1",
		"https://h/v1 | Authorization: k1",
	},
	{"https://h/v1 | Authorization: Bearer k2"},
	{"https://h/v1 | X-Api-Key: gateway | Authorization: Bearer k1"},
	{"https://h/v1 | X-Api-Key: gateway | Authorization: Bearer k2"},
	{"https://h/v1 | Authorization: Bearer k1 | Openai-Organization: org-1"},
	{"https://h/v1 | Authorization: Bearer k1 | Openai-Project: p1", "https://h/v1 | Authorization: Bearer k1 | OpenAI-Project: p1 | OpenAI-Organization: org-1"},
	{"https://h/openai/deployments/a/chat/completions | Api-Key: k1", "https://h/openai/deployments/a/completions | Api-Key: k1"},
	{"https://h/openai/deployments/b/chat/completions | Api-Key: k1"},
	{
		"https://h/model/m/converse | " + signedV4("AKID1", "20260101"), "https://h/model/m/invoke | " + signedV4("AKID1", "20260102"),
		"https://h/model/m/invoke?X-Amz-Credential=AKID1%2F20260103%2Fus-east-1&X-Amz-Signature=ab",
	},
	{"https://h/model/m/converse | " + signedV4("AKID2", "20260101")},
	{"https://h/v1/projects/a/locations/us/models/m | Authorization: Bearer ya29.one", "https://h/v1/projects/a/locations/us/models/m | Authorization: Bearer ya29.two"},
	{"https://h/v1/projects/a/locations/eu/models/m | Authorization: Bearer ya29.one"},
	{"https://h/v1/projects/b/locations/us/models/m | Authorization: Bearer ya29.one"},
	{"https://h/v1 | Authorization: Bearer ya29.one | X-Goog-User-Project: a", "https://h/v1 | Authorization: Bearer ya29.two | X-Goog-User-Project: a"},
	{"https://h/v1 | " + bearerJWT(`{"iss":"i","sub":"ann","exp":1}`), "https://h/v1 | " + bearerJWT(`{"exp": 2, "sub": "ann", "iss": "i"}`)},
	{"https://h/v1 | " + bearerJWT(`{"iss":"i","sub":"bob","exp":1}`)},
	{"https://h/v1 | " + bearerJWT(`{"iss":"j","sub":"ann","exp":1}`)},
	{"https://h/v1 | " + bearerJWT(`{"iss":"i","sub":"ann","key":1}`)},
	{"https://h/v1 | " + bearerJWT(`{"iss":"i","sub":"ann","key":2}`)},
	{"https://h/v1 | X-Api-Key: k1 | anthropic-workspace-id: w1"},
	{"https://h/v1 | X-Api-Key: k1 | anthropic-workspace-id: w2"},
	{"https://h/v1/projects/c/locations/us/models/m", "https://h/v1/projects/c/locations/us/models/m | Authorization: Bearer ya29.one"},
	// The first two differ in the letter that holds the account's last bit, but not in that bit.
	{"https://h/m | " + signedV4("ASIAQAAAAAAAAFAKE222", "1"), "https://h/m | " + signedV4("ASIAQAAAAAAAPFAKE333", "1"), "https://h/m | " + signedV4("AKIAQAAAAAAAAFAKE444", "1")},
	{"https://h/m | " + signedV4("ASIAQAAAAAAAQFAKE222", "1")},
	{"https://h/m | " + signedV4("ASIA1", "1"), "https://h/m | " + signedV4("ASIA2", "1")},
	{"https://u:p1@h/v1"},
	{"https://u:p2@h/v1"},
}

func TestLaneIdentity(t *testing.T) {
	seen := map[string]string{}
	for _, spellings := range laneSpellings {
		key := wire.Lane(laneRequest(spellings[0]), "m")
		if other, ok := seen[key.String()]; ok {
			t.Errorf("%q shares a lane with %q", spellings[0], other)
		}
		seen[key.String()] = spellings[0]
		for _, s := range spellings {
			req := laneRequest(s)
			if n := testing.AllocsPerRun(5, func() {
				if wire.Lane(req, "m") != key {
					t.Errorf("%q is not in the lane of %q", s, spellings[0])
				}
			}); n != 0 {
				t.Errorf("%q: %v allocations", s, n)
			}
		}
	}
}

func TestSecrets(t *testing.T) {
	for line, want := range map[string][]string{
		"https://h/?alt=sse&pageToken=x | Idempotency-Key: i | Accept: */*":      nil,
		"https://h/ | Authorization: Bearer b | x-goog-api-key: a | Api-Key: b":  {"a", "b"},
		"https://h/?key=a%2Bb&access_token=t&sig=s":                              {"a%2Bb", "a+b", "s", "t"},
		"https://user:pass@h/ | Cookie: a=1; b=\"2\"":                            {"1", "2", "pass", "user"},
		"https://h/ | Proxy-Authorization: Basic dTpw | Helicone-Auth: Bearer h": {"dTpw", "h", "p", "u"},
		"https://h/ | X-Amz-Security-Token: tok | " + signedV4("AKID", "2026"):   {"AKID", "tok"},
		"https://h/?X-Amz-Credential=AKID%2F2026&X-Amz-Signature=ab":             {"AKID"},
	} {
		if got := wire.Secrets(laneRequest(line)); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func FuzzLane(f *testing.F) {
	for _, spellings := range laneSpellings {
		f.Add(spellings[0])
	}
	f.Fuzz(func(t *testing.T, line string) {
		req := laneRequest(line)
		if req == nil {
			return
		}
		if name := wire.Lane(req, "m").String(); strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("the lane's name is not printable: %q", name)
		}
		if secrets := wire.Secrets(req); slices.Contains(secrets, "") || !slices.IsSorted(secrets) {
			t.Errorf("secrets %q", secrets)
		}
	})
}

func BenchmarkLane(b *testing.B) {
	req := laneRequest("https://api.openai.com/v1/chat/completions | Content-Type: application/json | Authorization: Bearer sk-" + strings.Repeat("k", 48))
	for b.Loop() {
		wire.Lane(req, "m")
	}
}

func TestCapacityIsPartOfTheScope(t *testing.T) {
	req := laneRequest("https://h/v1/projects/a/locations/us/models/m | X-Vertex-AI-LLM-Request-Type: dedicated")
	if got := wire.Lane(req, "m").Scope; got != "us/dedicated" {
		t.Errorf("Vertex: got %q", got)
	}
	req = laneRequest("https://h/model/m/converse")
	var r wire.Request
	r.Read(wire.BedrockConverse, req.URL, []byte(`{"performanceConfig":{"latency":"optimized"}}`))
	if got := r.Lane(req, "m").Scope; got != "optimized" {
		t.Errorf("Bedrock: got %q", got)
	}
}

func FuzzExpiry(f *testing.F) {
	f.Add(strings.TrimPrefix(bearerJWT(`{"exp":1e300}`), "Authorization: "), "")
	f.Add(strings.TrimPrefix(bearerJWT(`{"a":`+strings.Repeat("[", 1<<12)), "Authorization: "), "")
	f.Add("AWS4-HMAC-SHA256 Credential=ASIAQAAAAAAAAFAKE222/", "99990101T000000Z")
	f.Fuzz(func(t *testing.T, authorization, date string) {
		req := laneRequest("https://h/v1")
		req.Header = http.Header{"Authorization": {authorization}, "X-Amz-Date": {date}}
		wire.Lane(req, "m")
		if at := wire.ExpiryOf(req).At; time.Until(at) > 24*time.Hour {
			t.Errorf("expires at %v", at)
		}
	})
}
