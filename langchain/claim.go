package langchain

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tmc/langchaingo/llms"

	"github.com/retrywise-go/retrywise/internal/loop"
)

// A client turns a call into a request out of our sight, and lets the caller's handlers run meanwhile
// with the same context. So the call's own request is known by what it asks: that model, with those words.

// Match finds this call in inner, which is under a second Model or is its client's request.
func (g *generation) Match(inner *loop.Target) loop.Match {
	texts := textsOf(g.messages)
	if wrapped, ok := inner.Sender.(*generation); ok {
		switch theirs := textsOf(wrapped.asked); {
		case slices.Equal(theirs, texts):
			return loop.Same
		case hasWords([]byte(strings.Join(theirs, "\n")), texts, ""):
			return loop.Alike
		}
		return loop.Other
	}
	// A client that sends a lone text as it is begins a string with it, and a question about it does not.
	opening := ""
	if len(texts) == 1 && g.member.dialect.verbatim {
		opening = `"`
	}
	switch {
	case inner.Model == "", inner.NoOutput, !hasWords(inner.Body, texts, ""):
		return loop.Other
	case g.asksModel(inner.Model) && hasWords(inner.Body, texts, opening):
		return loop.Same
	}
	return loop.Alike
}

// Relays reports true: only the relay knows whether a stream on the wire reaches the caller.
func (*generation) Relays() bool { return true }

// answeredBy reports whether the client has returned the result of a call that did not take its claim,
// as happens when it is wrapped in something that rewrites the prompt.
func (g *generation) answeredBy(inner loop.Inner, resp *llms.ContentResponse, err error) bool {
	switch {
	case inner.Target.Model == "" || inner.Target.NoOutput:
		return false
	case err != nil:
		return tellsOf(err, inner)
	case inner.Stop != nil:
		return false
	}
	if wrapped, ok := inner.Reply.(*answer[*llms.ContentResponse]); ok && wrapped.value == resp {
		return true
	}
	usage, _ := usageOf(resp)
	if usage.Tokens() == 0 {
		return g.Match(inner.Target) == loop.Alike
	}
	// langchaingo's own clients never reword a prompt.
	return usage.Tokens() == inner.Usage.Tokens() && (!g.member.known || g.Match(inner.Target) == loop.Alike)
}

// asksModel reports whether the client could ask for this model. A URL may give only part of its name.
func (g *generation) asksModel(model string) bool {
	alike := func(name string) bool { return strings.Contains(name, model) || strings.Contains(model, name) }
	return alike(g.member.clientModel) || g.resolved.Model != "" && alike(g.resolved.Model)
}

// hasWords reports whether a body, which may be JSON, has the start and the end of the last of the
// texts, with the given opening before it.
func hasWords(body []byte, texts []string, opening string) bool {
	if len(texts) == 0 {
		return true
	}
	last := texts[len(texts)-1]
	head, tail := sample(last[:min(len(last), sampleSize)]), sample(last[max(len(last)-sampleSize, 0):])
	if strings.HasPrefix(last, head) {
		head = opening + head
	}
	return bytes.Contains(body, []byte(head)) && bytes.Contains(body, []byte(tail))
}

// sampleSize is enough of a text to tell it from another.
const sampleSize = 128

// sample returns the longest part of text that every JSON encoder writes as it is.
func sample(text string) (longest string) {
	escaped := func(r rune) bool {
		return r < ' ' || r == utf8.RuneError || strings.ContainsRune("\"\\/<>&'=\x7f\u2028\u2029", r)
	}
	for part := range strings.FieldsFuncSeq(text, escaped) {
		if len(part) > len(longest) {
			longest = part
		}
	}
	return longest
}

func textsOf(messages []llms.MessageContent) (texts []string) {
	for _, m := range messages {
		for _, part := range m.Parts {
			if text, ok := uncached(part).(llms.TextContent); ok && text.Text != "" {
				texts = append(texts, text.Text)
			}
		}
	}
	return texts
}
