package wire

import (
	"bytes"
	"math/bits"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// marks say what a request may hold besides text. One pass finds them all from the ends of its strings,
// which spares most prompts from being parsed.
type marks uint8

const (
	markLink       marks = 1 << iota // a member that points to input
	markID                           // a member named id, which does so in Responses
	markSound                        // audio, a video, a stored file or a cache
	markInputAudio                   // OpenAI's part for audio
	markHour                         // the lifetime of a cache that is kept for an hour
	markCache                        // a member that asks for the prompt to be written to a cache
)

// markRules give the marks of the strings that have an ending, quotes included.
var markRules = []struct {
	ending string
	ofName bool // the string must name a member
	marks  marks
}{
	{`file_id"`, true, markLink}, {`url"`, true, markLink}, {`uri"`, true, markLink}, {`Uri"`, true, markLink},
	{`file_data"`, true, markLink}, {`search_options"`, true, markLink}, {`"id"`, true, markID},
	{`audio"`, false, markSound}, {`fileUri"`, false, markSound}, {`file_uri"`, false, markSound},
	{`cachedContent"`, false, markSound}, {`cached_content"`, false, markSound},
	{`"input_audio"`, false, markInputAudio}, {`"1h"`, false, markHour},
	{`"cache_control"`, true, markCache}, {`"cachePoint"`, true, markCache},
}

// rulesByLetters has a bit for each rule that a string may meet, by the low bits of its last two letters.
var rulesByLetters = func() (table [32][32]uint16) {
	for i, rule := range markRules {
		n := len(rule.ending)
		table[rule.ending[n-3]%32][rule.ending[n-2]%32] |= 1 << i
	}
	return table
}()

func marksIn(doc []byte) (found marks) {
	for start, end := jsonscan.NextString(doc, 0); end > 0; start, end = jsonscan.NextString(doc, end) {
		s := doc[start:end]
		if len(s) < len(`"id"`) {
			continue
		}
		if bytes.HasPrefix(s, []byte(`"audio`)) || bytes.HasPrefix(s, []byte(`"video`)) {
			found |= markSound
		}
		for rules := rulesByLetters[s[len(s)-3]%32][s[len(s)-2]%32]; rules != 0; rules &= rules - 1 {
			rule := &markRules[bits.TrailingZeros16(rules)]
			if bytes.HasSuffix(s, []byte(rule.ending)) && (!rule.ofName || jsonscan.NamesMember(doc, end)) {
				found |= rule.marks
			}
		}
	}
	return found
}
