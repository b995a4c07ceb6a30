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

// Covers reports whether inner is this call, under a second Model or as its client's request.
func (g *generation) Covers(inner *loop.Target) bool {
	if wrapped, ok := inner.Sender.(*generation); ok {
		return slices.Equal(textsOf(wrapped.asked), textsOf(g.messages))
	}
	return inner.Model != "" && !inner.NoOutput && g.asksModel(inner.Model) && g.wordedIn(inner.Body)
}

// Relays reports true: only the relay knows whether a stream on the wire reaches the caller.
func (*generation) Relays() bool { return true }

// answeredBy reports whether the client has returned the result of a call that no claim covered, as
// happens when it is wrapped in something that rewrites the prompt.
func (g *generation) answeredBy(inner loop.Inner, resp *llms.ContentResponse, err error) bool {
	switch {
	case inner.Target.Model == "" || inner.Target.NoOutput:
		return false
	case err != nil:
		return tellsOf(err, inner)
	case g.member.known && !g.wordedIn(inner.Target.Body):
		return false
	}
	usage, _ := usageOf(resp)
	return inner.Stop == nil && usage.Tokens() > 0 && usage.Tokens() == inner.Usage.Tokens()
}

// asksModel reports whether the client could ask for this model. A URL may give only part of its name.
func (g *generation) asksModel(model string) bool {
	alike := func(name string) bool { return strings.Contains(name, model) || strings.Contains(model, name) }
	return alike(g.member.clientModel) || g.resolved.Model != "" && alike(g.resolved.Model)
}

// wordedIn reports whether a JSON body has the start and the end of the call's last text.
func (g *generation) wordedIn(body []byte) bool {
	texts := textsOf(g.messages)
	if len(texts) == 0 {
		return true
	}
	last := texts[len(texts)-1]
	head, tail := sample(last[:min(len(last), sampleSize)]), sample(last[max(len(last)-sampleSize, 0):])
	// A client that sends a lone text as it is begins a string with it, and a question about it does not.
	if len(texts) == 1 && g.member.dialect.verbatim && strings.HasPrefix(last, head) {
		head = `"` + head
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
			if text, ok := part.(llms.TextContent); ok && text.Text != "" {
				texts = append(texts, text.Text)
			}
		}
	}
	return texts
}
