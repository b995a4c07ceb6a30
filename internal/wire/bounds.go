package wire

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/internal/bound"
	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// completionsDefault is the cap that OpenAI gives a legacy completion that has none.
const completionsDefault = 16

// Bounds returns what a budget needs to know of the request. editable says that body may be changed.
func (r *Request) Bounds(body []byte, editable bool) bound.Request {
	o := r.outlineOf(body)
	b := bound.Request{Choices: r.Choices, Capped: r.Capped(body), Stored: r.Format.Stores(), Unseen: r.Unseen(body)}
	if r.Format == OpenAICompletions && r.openAIHosted {
		b.Default = completionsDefault
	}
	b.CanAskUsage = r.Format.isCompletion() && r.Stream && string(jsonscan.Get(o.get("stream_options"), "include_usage")) != "true"
	b.CanCap = !b.Capped && r.Format != BedrockInvoke && slices.ContainsFunc(formats[r.Format].fields, holdsCap)
	if !editable || o.end == 0 {
		b.CanCap, b.CanAskUsage = false, false
	}
	return b
}

// Capped reports whether the request caps its output. To Anthropic a cap of 0 asks only to fill the
// cache, and to legacy completions only to score the prompt. To other servers it is no cap.
func (r *Request) Capped(body []byte) bool {
	zeroIsCap := r.Format == Anthropic || r.Format == BedrockInvoke || r.Format == OpenAICompletions
	return r.Cap > 0 || zeroIsCap && string(r.outlineOf(body).get("max_tokens")) == "0"
}

// Stores reports whether the format's replies have IDs that later requests can name.
func (f Format) Stores() bool { return f == OpenAIResponses || f == Interactions }

// Amend returns a copy of body with what a plan adds to it. It works that out without the prompt, which may
// be megabytes long, and is then read again only if a member has to be replaced.
func (r *Request) Amend(body []byte, p *bound.Plan) []byte {
	o, fields, settings := r.outlineOf(body), formats[r.Format].fields, []byte("{}")
	for _, m := range o.members {
		capping := slices.ContainsFunc(fields, func(f field) bool { return holdsCap(f) && f.key == string(m.key) })
		if capping || string(m.key) == "stream_options" {
			settings = jsonscan.Set(settings, string(m.key), m.value)
		}
	}
	var added []byte
	var replaced []member
	for m := jsonscan.Object(r.amend(settings, p)); m.Next(); {
		if old := o.get(string(m.Key)); old == nil {
			added = slices.Concat(added, []byte(`,"`), m.Key, []byte(`":`), m.Value)
		} else if !bytes.Equal(old, m.Value) {
			replaced = append(replaced, member{m.Key, m.Value})
		}
	}
	body = bytes.Join([][]byte{body[:o.end], added, body[o.end:]}, nil)
	for _, m := range replaced {
		body = jsonscan.Set(body, string(m.key), m.value)
	}
	return body
}

func (r *Request) amend(body []byte, p *bound.Plan) []byte {
	if p.AskUsage {
		options := jsonscan.Set(jsonscan.Get(body, "stream_options"), "include_usage", []byte("true"))
		body = jsonscan.Set(body, "stream_options", options)
	}
	switch {
	case p.Cap == 0:
		return body
	case p.OtherCapName && r.Format == OpenAIChat && r.wantsCompletionCap():
		return jsonscan.Set(body, "max_tokens", strconv.AppendInt(nil, p.Cap, 10))
	case p.OtherCapName && r.Format == OpenAIChat:
		return jsonscan.Set(body, "max_completion_tokens", strconv.AppendInt(nil, p.Cap, 10))
	}
	return r.WithCap(body, p.Cap)
}

// Unamend returns body without what a wrapper's plan has added to it, or nil if it has none of that.
func (r *Request) Unamend(body []byte, p *bound.Plan) (original []byte) {
	if p.AskUsage && string(jsonscan.Get(body, "stream_options")) == `{"include_usage":true}` {
		body = without(body, "stream_options")
		original = body
	}
	switch {
	case p.Cap == 0 || r.Cap != p.Cap*r.Choices:
		return original
	case p.Default > 0 && r.Format != OpenAICompletions: // the client would have sent its own
		return r.WithCap(body, p.Default)
	}
	return withoutCap(body, formats[r.Format].fields)
}

func withoutCap(doc []byte, fields []field) []byte {
	for _, f := range fields {
		value := jsonscan.Get(doc, f.key)
		switch {
		case value == nil:
		case f.inner != nil:
			doc = jsonscan.Set(doc, f.key, withoutCap(value, f.inner))
		case f.role == roleCap:
			doc = without(doc, f.key)
		}
	}
	return doc
}

// without returns a copy of the object doc that lacks a member.
func without(doc []byte, key string) []byte {
	var members [][]byte
	for m := jsonscan.Object(doc); m.Next(); {
		if string(m.Key) != key {
			members = append(members, slices.Concat(jsonString(string(m.Key)), []byte(":"), m.Value))
		}
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}"))
}

// ReplyID returns the ID in a reply of a format that stores them, or in its first event, and whether
// the provider is still working on it.
func ReplyID(doc []byte) (id string, working bool) {
	doc = doc[max(bytes.IndexByte(doc, '{'), 0):]
	for _, envelope := range []string{"response", "interaction"} {
		if inner := gjson.GetBytes(doc, envelope); inner.IsObject() {
			doc = []byte(inner.Raw)
		}
	}
	status := gjson.GetBytes(doc, "status").Str
	return gjson.GetBytes(doc, "id").Str, status == "queued" || status == "in_progress"
}
