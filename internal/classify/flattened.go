package classify

import (
	"context"
	"strings"
)

// This file reads errors that have lost their types, because some library kept only their text.

// lostPattern matches the whole of an error's last clause, on any of its lines.
var lostPattern = lazily(`(?im)(^|: )(` +
	`(\w+ ){0,2}timed out( (after|waiting|while) .*)?|(request|read|write|query|operation|i/o) timeout|` +
	`(unexpected )?EOF|context (canceled|deadline exceeded)|` +
	`(bad|invalid|lost) connection|connection (was )?(lost|closed|reset)( by .*)?)$`)

// SoundsLost reports whether an error's text tells of a reply that never came. That is too little
// to retry on, and enough to leave a write in doubt.
func SoundsLost(text string) bool { return lostPattern().MatchString(text) }

// SoundsCancelled reports whether an error's text ends as that of a cancelled context does.
func SoundsCancelled(text string) bool { return strings.HasSuffix(text, context.Canceled.Error()) }

// runsOnPattern matches a line of JSON, a bullet or a sentence, which is how a provider's message
// goes on. A Go error is none of these. Google's clients add lines of details.
var runsOnPattern = lazily(`^([^\pL]|$)|^\p{Lu}.*\.([\s,"]|$)|^(error details|Details|More details|Reason):`)

// Unflatten takes apart joined errors that were turned into text, one to a line. A line stays with
// the one before it if it continues a provider's message, or follows a heading such as "2 errors
// occurred:". A line that holds one of our stops or names a status is a failure of its own, so it
// continues no message and heads nothing. Joining the parts with newlines gives text again.
func Unflatten(text string) []string {
	var (
		parts      []string
		start, at  int  // where the current part and the current line begin
		hasFailure bool // whether a line of the current part is a failure of its own
	)
	for line := range strings.SplitSeq(text, "\n") {
		failure := isFailure(line)
		if at > 0 {
			part := text[start : at-1]
			underHeading := !hasFailure && strings.HasSuffix(part, ":")
			runsOn := !failure && runsOnPattern().MatchString(line)
			if !underHeading && !runsOn {
				parts, start, hasFailure = append(parts, part), at, false
			}
		}
		hasFailure = hasFailure || failure
		at += len(line) + 1
	}
	return append(parts, text[start:])
}

func isFailure(line string) bool {
	_, stop := stopLineIn(line)
	return stop || statusInText(clip(line)) != 0
}
