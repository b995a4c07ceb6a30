package wire

import (
	"bytes"
	"slices"

	"github.com/retrywise-go/retrywise/internal/bound"
	"github.com/retrywise-go/retrywise/internal/estimate"
	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// Unseen returns the input that the request names but does not hold.
func (r *Request) Unseen(body []byte) bound.Unseen {
	o := r.outlineOf(body)
	o.unseenOnce.Do(func() { o.unseen = r.findUnseen(o) })
	return o.unseen
}

func (r *Request) findUnseen(o *outline) (u bound.Unseen) {
	links := markLink
	if r.Format == OpenAIResponses {
		links |= markID
	}
	opaque := r.Kind == estimate.Opaque
	if !opaque && r.Kind != estimate.WithTools && !o.has(links) {
		return u
	}
	for _, m := range o.members {
		var is role
		for _, f := range formats[r.Format].fields {
			if f.key == string(m.key) {
				is = f.role
			}
		}
		switch {
		case string(m.key) == "web_search_options" && m.value[0] == '{':
			u.Fetches[bound.ServerTools] = 1
		case !jsonscan.Filled(m.value), string(m.key) == "background":
		case string(m.key) == "conversation":
			u.Conversation = refIn(m.value)
		case is&roleState != 0:
			u.Stored = append(u.Stored, refIn(m.value))
		case is&roleTools != 0 && (is&roleWrite != 0 || hasServerTool(m.value)):
			u.Fetches[bound.ServerTools] = 1
		case is&rolePrompt == 0:
		case opaque, o.has(links) && marksIn(m.value)&links != 0: // a tool's parameter may have such a name too
			var s jsonscan.Scanner
			s.Reset(m.value)
			findLinks(&s, "", false, &u)
		}
	}
	return u
}

// refIn returns the Ref of an ID, which may be given as an object that has one.
func refIn(value []byte) bound.Ref {
	if id := jsonscan.Get(value, "id"); id != nil {
		value = id
	}
	if text := jsonscan.Text(value); len(text) > 0 {
		value = text
	}
	return bound.RefOf(value)
}

// findLinks adds the files and images in a prompt. parent is the name of the member that s is at.
func findLinks(s *jsonscan.Scanner, parent string, inSource bool, u *bound.Unseen) {
	if s.Peek() == '[' {
		for ok := s.Array(); ok; ok = s.NextElement() {
			findLinks(s, parent, inSource, u)
		}
		return
	}
	var kind, media, id, link, data, source []byte
	for ok := s.Object(); ok; ok = s.NextMember() {
		switch key := string(s.Key); {
		case slices.Contains(toolData, key):
			s.Skip()
		case key == "source" && !inSource: // it is read once the part's type is known
			source = s.Skip()
		case key == "s3Location":
			link = s.Skip()
		case s.Peek() != '"':
			findLinks(s, key, inSource, u)
		case key == "type":
			kind = jsonscan.Text(s.Skip())
		case key == "id":
			id = s.Skip()
		case slices.Contains(mediaKeys, key):
			media = jsonscan.Text(s.Skip())
		case slices.Contains(linkKeys, key):
			link = s.Skip()
		case slices.Contains(dataKeys, key):
			data = s.Skip()
		default:
			s.Skip()
		}
	}
	mentions := func(word string) bool {
		return bytes.Contains(slices.Concat([]byte(parent), kind, media), []byte(word))
	}
	switch {
	case source != nil:
		var inner jsonscan.Scanner
		inner.Reset(source)
		findLinks(&inner, parent+string(kind), true, u)
	case string(kind) == "item_reference":
		u.Stored = append(u.Stored, refIn(id))
	case link == nil && data == nil, mentions("citation"), mentions("result"):
	case mentions("image") || mentions("screenshot"):
		if link != nil && !bytes.HasPrefix(link, []byte(`"data:`)) {
			u.Fetches[bound.LinkedImage]++
		} else {
			u.InlineImages++
		}
	case link != nil:
		u.Stored = append(u.Stored, refIn(link))
	case !mentions("text") && !mentions("thinking"): // a document's bytes say little of its tokens
		u.Stored = append(u.Stored, bound.RefOf(data))
	}
}

var (
	// toolData is a tool's own, whose names mean nothing to the provider.
	toolData  = []string{"input", "args", "arguments", "response", "json", "action", "annotations", "citations"}
	mediaKeys = []string{"media_type", "mimeType", "mime_type"}
	linkKeys  = []string{"file_id", "file_url", "image_url", "document_url", "url", "fileUri", "file_uri", "uri"}
	dataKeys  = []string{"file_data", "data", "bytes"}
)

// serverTools begin the types, or for Gemini the names, of the tools whose results the provider adds
// to the input.
var serverTools = []string{
	"web_search", "web_fetch", "file_search", "fileSearch", "x_search", "browser_search", "tool_search",
	"google", "enterprise", "url_context", "urlContext", "retrieval",
	"code_interpreter", "code_execution", "codeExecution", "image_generation", "mcp", "advisor",
}

func hasServerTool(tools []byte) bool {
	for tool := range jsonscan.Elements(tools) {
		if isServerTool(tool) {
			return true
		}
	}
	return false
}

func isServerTool(tool []byte) bool {
	for m := jsonscan.Object(tool); m.Next(); {
		name := m.Key
		if string(name) == "type" {
			name = jsonscan.Text(m.Value)
		}
		if string(name) == "function" || string(name) == "input_schema" {
			return false
		}
		if slices.ContainsFunc(serverTools, func(start string) bool { return bytes.HasPrefix(name, []byte(start)) }) {
			return true
		}
	}
	return false
}
