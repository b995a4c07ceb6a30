package classify

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Statuses that net/http does not name.
const (
	statusFlexFull      = 498 // Groq
	statusClientClosed  = 499 // nginx and Google
	statusOriginTimeout = 524 // Cloudflare
	statusOverloaded    = 529 // Anthropic
)

// errorStatus reports whether n is an HTTP error status in real use.
func errorStatus(n int) bool {
	registered := n >= 400 && http.StatusText(n) != ""
	cloudflare := n >= 520 && n <= 530
	return registered || cloudflare || is(statusFlexFull, statusClientClosed)(n)
}

// NamedStatus returns the HTTP error status that err names as a status, or 0. That is one which an
// SDK's error type exposes, or a number in the text whose neighbouring words make it a status, as in
// "status code: 500" or "tool answered 503". A mere number is not one: "order 429 not found".
func NamedStatus(err error) int {
	if f := (Classifier{}).GoError(err, time.Time{}); f.Status != 0 {
		return f.Status
	}
	// A stop, a cancellation or a network failure decides the class, and may have a status beside it.
	all, finite := walk(err)
	if !finite {
		return 0
	}
	status := expose(all).Status
	for i := 0; status == 0 && i < len(all); i++ {
		status = statusInText(clip(textOf(all[i])))
	}
	return status
}

// trueStatus sees through a 200, and through the catch-all statuses under which gateways relay
// errors. own is the status among the body's own fields.
func (e *evidence) trueStatus(own int) int {
	outer := e.reply.Status
	switch outer {
	case http.StatusTooManyRequests:
		// A gateway may quote the errors of its fallbacks too, so any 429 among them stands.
		if inner := cmp.Or(e.relayed, statusInText(e.text)); inner != 0 && !ownStatusPattern().MatchString(e.text) {
			return inner
		}
	case http.StatusBadRequest, http.StatusFailedDependency, http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable:
		if e.relayed != 0 {
			return e.relayed
		}
		// A 429 met while fetching an image that the request links to is not the provider's.
		if own == http.StatusTooManyRequests || statusInText(e.text) == http.StatusTooManyRequests && !e.mentions("download|fetch") {
			return http.StatusTooManyRequests
		}
		if outer == http.StatusFailedDependency {
			return cmp.Or(own, outer)
		}
	}
	if outer >= 400 {
		return outer
	}
	return cmp.Or(e.relayed, own, statusInText(e.text))
}

var (
	numberPattern = lazily(`\b[45]\d\d\b`)
	// As go-github and the SDKs of OpenAI and Anthropic print a failed request.
	requestLinePattern = lazily(`\b(?:GET|HEAD|POST|PUT|PATCH|DELETE) "?https?://\S+: (\d{3})\b`)
	// What stands before a number that is surely a status.
	statusLabelPattern = lazily(`(?:\b(?:status|(?:status|error|response|http)[ _-]?code|http[ _]?status|http(?:/[\d.]+)?(?: error| response)?|api error)(?: of| is| was)?|^anthropic|googleapi: error)[\s:=("'\[]*$`)
	// What stands before a number that is a status unless it goes on to count something.
	statusVerbPattern = lazily(`(?:\b(?:returned|responded|replied|answered|failed|got|received)(?: with)?(?: an?| code)?|\berror|\bresponse|^)[\s:=(\[]*$`)
	statusEndPattern  = lazily(`^(?:$|[:,;)\]\n]|\.(?:\s|$)| [-({\[]| (?:from|for|on|after|when|while|error|response|status)\b)`)
	ownStatusPattern  = lazily(`\b429\b`)
	fractionPattern   = lazily(`^[.,-]\d`)

	// A failed check says what it wanted and what it got, in either order.
	wantedBeforePattern = lazily(`\b(?:must|should|want(?:s|ed)?|expect(?:s|ed|ing)?|need(?:s|ed)?|require[sd]?|at (?:most|least)|max(?:imum)?|min(?:imum)?|out of range|mismatch)\b[^\n]*\b(?:got|received)[\s:=]*$`)
	wantedAfterPattern  = lazily(`^[,;]? \(?(?:but )?(?:want|expect|need|max|min|must|limit is)`)
	// What shows that the check was of a reply's status.
	wantedStatusPattern = lazily(`\b(?:want|expect)\w*:? (?:an? )?(?:20[0-6]|2xx)(?:$|[,;:)\n]| (?:ok|or|but|got|from)\b)|\b(?:status|https?|response|server|upstream)\b`)
)

// statusInText returns the first HTTP error status that prose names, or 0. A number is a status
// only if the words around it say so.
func statusInText(text string) int {
	const reach, maxNumbers = 64, 32
	if !hasStatusDigits(text) {
		return 0
	}
	if m := requestLinePattern().FindStringSubmatch(text); m != nil {
		if n, _ := strconv.Atoi(m[1]); errorStatus(n) {
			return n
		}
	}
	for _, at := range numberPattern().FindAllStringIndex(text, maxNumbers) {
		n, _ := strconv.Atoi(text[at[0]:at[1]])
		before, after := strings.ToLower(text[max(0, at[0]-reach):at[0]]), text[at[1]:min(len(text), at[1]+reach)]
		if errorStatus(n) && readsAsStatus(before, n, after) {
			return n
		}
	}
	return 0
}

// hasStatusDigits reports whether text has a number of three digits that starts with 4 or 5.
func hasStatusDigits(text string) bool {
	for {
		i := strings.IndexAny(text, "0123456789")
		if i < 0 {
			return false
		}
		n := digitsAtStart(text[i:])
		if n == 3 && (text[i] == '4' || text[i] == '5') {
			return true
		}
		text = text[i+n:]
	}
}

// readsAsStatus judges the number n by the text around it. before is in lower case.
func readsAsStatus(before string, n int, after string) bool {
	switch {
	case fractionPattern().MatchString(after), strings.HasSuffix(before, "exit status "):
		return false
	case statusLabelPattern().MatchString(before), startsWithReason(after, n):
		return true
	case failedCheck(before, strings.ToLower(after)):
		return false
	}
	return statusVerbPattern().MatchString(before) && statusEndPattern().MatchString(after)
}

// failedCheck reports whether a number is the bad value in "must be at most 100, got 500".
func failedCheck(before, after string) bool {
	checked := wantedBeforePattern().MatchString(before) || wantedAfterPattern().MatchString(after)
	return checked && !wantedStatusPattern().MatchString(before+"\n"+after)
}

func startsWithReason(text string, status int) bool {
	reason, text := http.StatusText(status), strings.TrimLeft(text, " :-(")
	if status == http.StatusTooManyRequests || status >= 500 {
		// The other reasons are everyday words in lower case: "order 404 not found".
		reason, text = strings.ToLower(reason), strings.Replace(strings.ToLower(text), "temporarily ", "", 1)
	}
	if reason != "" && strings.HasPrefix(text, reason) {
		return true
	}
	return strings.HasPrefix(text, "client error") || strings.HasPrefix(text, "server error")
}
