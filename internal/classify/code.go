package classify

import (
	"bytes"
	"strconv"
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
		if !containsFold(e.reply.Request, []byte(code)) {
			return code
		}
	}
	return ""
}

// containsFold looks for a short ASCII word in any case. It is Horspool's search, which leaves most
// of a long request unread.
func containsFold(text, word []byte) bool {
	const caseBit = 0x20
	n := len(word)
	var back [256]uint8 // how far from the word's start a byte was last seen, before its last byte
	for i, c := range word[:n-1] {
		back[c|caseBit] = uint8(i + 1)
	}
	for end := n; end <= len(text); end += n - int(back[text[end-1]|caseBit]) {
		if text[end-1]|caseBit == word[n-1]|caseBit && bytes.EqualFold(text[end-n:end], word) {
			return true
		}
	}
	return false
}

// namesError is false for a number that only repeats the status, and for words that may be a secret.
func namesError(code string) bool {
	if n, err := strconv.Atoi(code); err == nil {
		return n >= 600
	}
	return codeWords.in(words(code))
}
