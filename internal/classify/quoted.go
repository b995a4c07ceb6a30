package classify

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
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

func withoutQuotations(text string) string { return quotationPattern().ReplaceAllString(text, "$1 ") }

const (
	// A shared run shorter than minEcho may be chance: long prompts hold most short phrases.
	minEcho = 32
	// Any run of minEcho bytes covers a whole probe that starts at a multiple of its length.
	echoProbe = minEcho / 2
)

// withoutEchoes blanks the parts of text that come from the request's strings.
func withoutEchoes(text string, request []byte) string {
	if text == "" || len(request) == 0 {
		return text
	}
	probes := make(map[string]int, len(text))
	for i := len(text) - echoProbe; i >= 0; i-- {
		probes[text[i:i+echoProbe]] = i
	}
	out := []byte(text)
	blank := func(from, to int) { copy(out[from:to], bytes.Repeat([]byte{' '}, to-from)) }
	eachString(request, func(s string) {
		if len(s) < minEcho {
			if i := strings.Index(text, s); i >= 0 && len(s) < len(text) && strings.ContainsAny(s, " _-") {
				blank(i, i+len(s))
			}
			return
		}
		for i := 0; i+echoProbe <= len(s); i += echoProbe {
			at, ok := probes[s[i:i+echoProbe]]
			if !ok {
				continue
			}
			before, after := 0, 0
			for before < min(i, at) && s[i-before-1] == text[at-before-1] {
				before++
			}
			for i+after < len(s) && at+after < len(text) && s[i+after] == text[at+after] {
				after++
			}
			// A server opens with its own words. If the prompt has those too, it is quoting the server.
			if before+after >= minEcho && at > before {
				blank(at-before, at+after)
			}
			i += after - echoProbe
		}
	})
	return string(out)
}

// eachString visits the strings of a JSON body, or else the whole body.
func eachString(body []byte, visit func(string)) {
	if !json.Valid(body) {
		visit(string(body))
		return
	}
	for d := json.NewDecoder(bytes.NewReader(body)); ; {
		token, err := d.Token()
		if err != nil {
			return
		}
		if s, ok := token.(string); ok {
			visit(s)
		}
	}
}
