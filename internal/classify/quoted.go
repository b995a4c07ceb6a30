package classify

import (
	"bytes"
	"cmp"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
	"github.com/retrywise-go/retrywise/internal/textindex"
)

// Messages quote two things: an upstream error, which is evidence, and the request, which is not.

var (
	escapePattern = lazily(`\\+[nt"']`)
	// A pair as JSON, Python and Go's %v print it.
	pairPattern = lazily(`["']([\w@-]+)["']\s*:\s*(?:"([^"\n]*)|'([^'\n]*)|([\w.+-]+)|[{\[])|[\[ ](\w+):([\w.+-]+)`)
	// An opening quote follows no letter, which tells it from an apostrophe.
	quotationPattern = lazily(`(^|\W)(?:'[^\n]*?'(?:\W|$)|"[^"]*"|“[^”]*”|` + "`[^` ]* [^`]*`" + `)`)
)

// unescape undoes the escaping that an error gains each time a gateway quotes it.
func unescape(text string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	return escapePattern().ReplaceAllStringFunc(text, func(escape string) string {
		if last := escape[len(escape)-1:]; last == `"` || last == "'" {
			return last
		}
		return "\n"
	})
}

// quotedFields returns the fields of any structure that is printed in the text.
func quotedFields(text string) (found fields) {
	if !strings.Contains(text, "{") && !strings.Contains(text, "map[") {
		return nil
	}
	for _, m := range pairPattern().FindAllStringSubmatch(text, maxVisited) {
		if value := cmp.Or(m[2], m[3], m[4], m[6]); value != "" && value != "null" && value != "None" {
			found = append(found, field{squash(m[1] + m[5]), value[:min(len(value), maxValue)]})
		}
	}
	return found
}

// rejectsInput reports whether the status is one whose message tends to quote the bad value.
func rejectsInput(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusUnprocessableEntity
}

// mayEcho is false for refusals that come before the request is read. A prompt that happens to
// hold such a message, as an agent's often does, must not hide it.
func mayEcho(status int) bool {
	return status != http.StatusTooManyRequests && status != http.StatusPaymentRequired && status != http.StatusUnauthorized
}

// withoutQuotations gives its slow pattern only the text from the first quote to the last, with a
// character on each side.
func withoutQuotations(text string) string {
	const quotes = "'\"`“”"
	first := strings.IndexAny(text, quotes)
	if first < 0 {
		return text
	}
	_, before := utf8.DecodeLastRuneInString(text[:first])
	from, to := first-before, strings.LastIndexAny(text, quotes)
	for range 2 {
		_, size := utf8.DecodeRuneInString(text[to:])
		to += size
	}
	return text[:from] + quotationPattern().ReplaceAllString(text[from:to], "$1 ") + text[to:]
}

const (
	// A shared run shorter than minEcho may be chance: long prompts hold most short phrases.
	minEcho = 32
	// A whole string of the request counts from shortestEcho, which is room for two short words.
	shortestEcho = 5
)

// withoutEchoes blanks the parts of text that come from the request's strings.
func withoutEchoes(text string, request []byte) string {
	if text == "" || len(request) == 0 {
		return text
	}
	index, out := textindex.New(text), []byte(text)
	for strs := jsonscan.StringsOf(request); strs.Next(); {
		s := strs.Text
		if len(s) >= minEcho {
			blankRuns(out, text, &index, s)
			continue
		}
		fits := len(s) >= shortestEcho && len(s) < len(text)
		if !fits || !textindex.MayHold(&index, s) || !bytes.ContainsAny(s, " _-") {
			continue
		}
		if at, _ := index.Find(s); at >= 0 {
			blank(out[at : at+len(s)])
		}
	}
	return string(out)
}

// blankRuns blanks in out, which is a copy of text, the long runs that text shares with s.
func blankRuns(out []byte, text string, index *textindex.Index, s []byte) {
	for {
		i, at := index.FindRun(s)
		if i < 0 {
			return
		}
		n := textindex.Run
		for i+n < len(s) && at+n < len(text) && s[i+n] == text[at+n] {
			n++
		}
		// A server opens with its own words. If the prompt has those too, it is quoting the server.
		if n >= minEcho && at > 0 {
			blank(out[at : at+n])
		}
		if n < minEcho {
			n -= textindex.Run - 1 // a longer run may start inside this one
		}
		s = s[i+n:]
	}
}

func blank(b []byte) {
	for i := range b {
		b[i] = ' '
	}
}
