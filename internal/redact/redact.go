// Package redact keeps credentials, prompts and control characters out of text that we print.
package redact

import (
	"bytes"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/tidwall/gjson"
)

var credentials = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(://)[^/\s@"]+(@)` + // a URL's user and password
		`|([?&][\w.-]*(?:key|token|secret|sig|signature|password|credential|auth|code)=)[^&\s"']+` +
		`|(\bbearer )[\w.~+/=-]{8,}` +
		`|\b(?:sk-|gsk_|xai-|hf_|AIza)[\w-]{12,}`)
})

// Credentials returns s without anything that has the shape of a credential.
func Credentials(s string) string {
	return credentials().ReplaceAllString(s, "${1}${3}${4}REDACTED${2}")
}

// minSecret is the length below which a key is a local server's placeholder, such as "x" or "none".
// Redacting one of those would only garble the message.
const minSecret = 6

// Secrets returns text without these secrets, as they are or escaped for JSON or a URL.
func Secrets(text []byte, secrets []string) []byte {
	// Longest first, because one secret may contain another.
	for _, secret := range slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return len(b) - len(a) }) {
		if len(secret) < minSecret {
			break
		}
		for _, echo := range [...]string{secret, strings.ReplaceAll(secret, "/", `\/`), url.QueryEscape(secret)} {
			text = bytes.ReplaceAll(text, []byte(echo), []byte("REDACTED"))
		}
	}
	return text
}

// Printable returns s with each character that could drive a terminal, break a line, or reorder or
// hide text replaced. It keeps the invisible characters that spell an emoji or a word.
func Printable(s string) string {
	const blackFlag, firstTag, cancelTag = 0x1F3F4, 0xE0020, 0xE007F
	tags := 0 // how many may follow: a region's flag has at most seven
	return strings.Map(func(r rune) rune {
		if tags > 0 && firstTag <= r && r <= cancelTag {
			tags--
			return r
		}
		if tags = 0; r == blackFlag {
			tags = 7
		}
		if !unicode.IsPrint(r) && hidden(r) {
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

func hidden(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) && !unicode.Is(unicode.Join_Control, r)
}

const (
	// run is the shortest stretch of ordinary prose that counts as a quotation.
	run = 16
	// word is the shortest whole value, or unusual word, that does.
	word = 5
	// maxReply is the longest error reply that is examined. A longer one is taken to quote.
	maxReply = 8 << 10
)

// Quotes reports whether an error reply repeats one of the secrets, or any of the text in a JSON
// request. It errs towards yes.
func Quotes(reply, request []byte, secrets []string) bool {
	if len(reply) > maxReply {
		return true
	}
	parts := []string{string(reply)}
	eachString(gjson.ParseBytes(reply), func(s string) { parts = append(parts, s) }) // unescaped too
	text := strings.Join(parts, "\n")
	for _, secret := range secrets {
		if secret != "" && strings.Contains(text, secret) {
			return true
		}
	}
	runs := make(map[string]bool, len(text))
	for i := 0; i+run <= len(text); i++ {
		runs[text[i:i+run]] = true
	}
	codes := slices.DeleteFunc(strings.FieldsFunc(text, isSeparator), func(w string) bool {
		return len(w) < word || !strings.ContainsFunc(w[1:], unusual)
	})
	found := false
	check := func(s string) {
		found = found || len(s) >= word && len(s) < run && strings.Contains(text, s) ||
			slices.ContainsFunc(codes, func(code string) bool { return strings.Contains(s, code) })
		for i := 0; !found && i+run <= len(s); i++ {
			found = runs[s[i:i+run]]
		}
	}
	if parsed := gjson.ParseBytes(request); parsed.Type == gjson.JSON {
		eachString(parsed, check)
	} else {
		check(string(request))
	}
	return found
}

func isSeparator(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// unusual reports whether r marks a word as a code or a number, which is worth hiding by itself.
func unusual(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLower(r) }

// eachString visits the string values in v, except those that only give a request its structure.
func eachString(v gjson.Result, visit func(string)) {
	var walk func(v gjson.Result, depth int)
	walk = func(v gjson.Result, depth int) {
		switch {
		case v.Type == gjson.String:
			visit(v.Str)
		case v.Type == gjson.JSON && depth > 32:
			visit(v.Raw)
		case v.Type == gjson.JSON:
			v.ForEach(func(key, member gjson.Result) bool {
				if key.Str != "model" && key.Str != "role" && key.Str != "type" || member.Type != gjson.String {
					walk(member, depth+1)
				}
				return true
			})
		}
	}
	walk(v, 0)
}
