package turns

import (
	"regexp"
	"strconv"
)

// ObservationMark comes before each result in the prompt of a text agent, such as langchaingo's one-shot
// and conversational agents. It is also their stop word.
const ObservationMark = "\nObservation:"

var quotedMark = strconv.Quote(ObservationMark)

// IsTextAgent reports whether a request with this JSON list of stop words is a text agent's.
func IsTextAgent(stopWords []byte) bool { return holds(stopWords, quotedMark) }

var textAction = regexp.MustCompile(`(?is)Action:\s*([^\n]+?)\s*Action\s+Input:\s*(.*)`)

// TextCall returns the call in the reply of a text agent, if it has one.
func TextCall(reply string) (Call, bool) {
	m := textAction.FindStringSubmatch(reply)
	if m == nil {
		return Call{}, false
	}
	return Call{Name: m[1], Arguments: m[2]}, true
}
