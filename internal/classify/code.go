package classify

import (
	"bytes"
	"strconv"
	"strings"
)

var codePattern = lazily(`^(?:\d{3,6}|[A-Za-z][a-z]{1,15}(?:(?:[_.][A-Za-z]|[A-Z][a-z])[a-z]{1,15}){0,7}|[A-Z]{2,16}(?:_[A-Z]{2,16}){0,7})$`)

// codeWords are words of which an error code has at least one, and a secret has none.
const codeWords terms = "error|exception|fail|invalid|bad |not |no |missing|unknown|unsupported|unavailable|unauth|" +
	"denied|declined|forbidden|reject|block|disabled|deactivated|suspended|expired|required|conflict|exists|" +
	"limit|quota|throttl|exceed|exhausted|insufficient|too |slow |overload|capacity|busy|timeout|internal|" +
	"billing|arrearage|filter|policy|violation|safety|prohibited|decommissioned|deprecated|aborted|cancel"

// safeCode returns the most specific code that is fit to print: a short number, or a few plain
// words that name an error and are not in the request.
func (e *evidence) safeCode() string {
	const maxCode = 48
	for _, code := range e.codes {
		if len(code) > maxCode || !codePattern().MatchString(code) || !namesError(code) {
			continue
		}
		if !bytes.Contains(bytes.ToLower(e.reply.Request), []byte(strings.ToLower(code))) {
			return code
		}
	}
	return ""
}

// namesError is false for a number that only repeats the status, and for words that may be a secret.
func namesError(code string) bool {
	if n, err := strconv.Atoi(code); err == nil {
		return n >= 600
	}
	return codeWords.in(words(code))
}
