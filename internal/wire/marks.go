package wire

import (
	"bytes"
	"math/bits"
)

// marks say what a request may hold besides text. One pass finds them all from the names of its members,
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

// markRules give the marks of the members whose names have an ending, quotes included, and whose values
// have a start.
var markRules = []struct {
	ending, start string
	marks         marks
}{
	{`file_id"`, "", markLink}, {`url"`, "", markLink}, {`uri"`, "", markLink}, {`Uri"`, "", markLink},
	{`file_data"`, "", markLink}, {`search_options"`, "", markLink}, {`"id"`, "", markID},
	{`audio"`, "", markSound}, {`video"`, "", markSound}, {`audio_url"`, "", markSound}, {`video_url"`, "", markSound},
	{`fileUri"`, "", markSound}, {`file_uri"`, "", markSound}, {`cachedContent"`, "", markSound}, {`cached_content"`, "", markSound},
	{`ype"`, `"audio`, markSound}, {`ype"`, `"video`, markSound},
	{`"type"`, `"input_audio"`, markInputAudio | markSound}, {`"input_audio"`, "", markInputAudio},
	{`"ttl"`, `"1h"`, markHour}, {`"cache_control"`, "{", markCache}, {`"cachePoint"`, "{", markCache},
}

// rulesByLetters has a bit for each rule that a name may meet, by the low bits of its third last and
// last letters.
var rulesByLetters = func() (table [32][32]uint32) {
	for i, rule := range markRules {
		n := len(rule.ending)
		table[rule.ending[n-4]%32][rule.ending[n-2]%32] |= 1 << i
	}
	return table
}()

// marksIn looks only around colons. It need not know where strings are, since a quote inside one follows a
// backslash, and no ending has that.
func marksIn(doc []byte) (found marks) {
	for {
		colon := bytes.IndexByte(doc, ':')
		if colon < 0 {
			return found
		}
		name := doc[:colon]
		for doc = doc[colon+1:]; len(name) > 0 && name[len(name)-1] <= ' '; {
			name = name[:len(name)-1]
		}
		if len(name) < len(`"id"`) || name[len(name)-1] != '"' {
			continue
		}
		for rules := rulesByLetters[name[len(name)-4]%32][name[len(name)-2]%32]; rules != 0; rules &= rules - 1 {
			rule := &markRules[bits.TrailingZeros32(rules)]
			if found&rule.marks == rule.marks || !bytes.HasSuffix(name, []byte(rule.ending)) {
				continue
			}
			for len(doc) > 0 && doc[0] <= ' ' {
				doc = doc[1:]
			}
			if bytes.HasPrefix(doc, []byte(rule.start)) {
				found |= rule.marks
			}
		}
	}
}
