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

	"github.com/retrywise-go/retrywise/internal/jsonscan"
	"github.com/retrywise-go/retrywise/internal/textindex"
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

// Shows reports whether text holds a secret that [Secrets] would take out.
func Shows(text, secret string) bool {
	if len(secret) < minSecret || len(text) < len(secret) {
		return false
	}
	return strings.Contains(text, secret) || strings.Contains(text, url.QueryEscape(secret))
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
	run = textindex.Run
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
	unescaped := slices.Clone(reply)
	for s := jsonscan.StringsOf(reply); s.Next(); {
		if isContent(&s) {
			unescaped = append(append(unescaped, '\n'), s.Text...)
		}
	}
	text := string(unescaped)
	if slices.ContainsFunc(secrets, func(secret string) bool { return secret != "" && strings.Contains(text, secret) }) {
		return true
	}
	index, codes := textindex.New(text), codesIn(text)
	for s := jsonscan.StringsOf(request); s.Next(); {
		if isContent(&s) && (repeats(&index, s.Text) || codes.anyIn(s.Text)) {
			return true
		}
	}
	return false
}

// repeats reports whether the indexed text has a run of s, or all of a short s.
func repeats(index *textindex.Index, s []byte) bool {
	if len(s) >= word && len(s) < run {
		at, known := index.Find(s)
		return at >= 0 || !known
	}
	at, _ := index.FindRun(s)
	return at >= 0
}

// A codeSet holds the unusual words of a reply that are shorter than a run.
type codeSet struct {
	words map[string]bool
	index textindex.Index
}

func codesIn(text string) codeSet {
	c := codeSet{words: map[string]bool{}}
	var all []string
	for w := range strings.FieldsFuncSeq(text, isSeparator) {
		if len(w) >= word && len(w) < run && strings.ContainsFunc(w[1:], unusual) {
			c.words[w], all = true, append(all, w)
		}
	}
	c.index = textindex.New(strings.Join(all, " "))
	return c
}

func (c *codeSet) anyIn(s []byte) bool {
	for ; len(c.words) > 0 && len(s) >= word; s = s[1:] {
		for n := word; n <= min(len(s), run) && textindex.MayHold(&c.index, s[n-word:n]); n++ {
			if c.words[string(s[:n])] {
				return true
			}
		}
	}
	return false
}

func isSeparator(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// unusual reports whether r marks a word as a code or a number, which is worth hiding by itself.
func unusual(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLower(r) }

// isContent is false for the strings that only give a request its structure.
func isContent(s *jsonscan.Strings) bool {
	switch string(s.Name()) {
	case "model", "role", "type":
		return false
	}
	return !s.IsName()
}
