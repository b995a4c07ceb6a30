package wire

import (
	"bytes"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// Needs is what another provider would have to offer in order to answer a request.
type Needs struct {
	Tools, Images, StrictOutput bool
	// ProviderState is set if the request refers to something that only its own provider has, or
	// can decrypt. No other provider can answer it.
	ProviderState bool
}

type need uint8

const (
	needTools need = 1 << iota
	needImages
	needStrict
	needState
)

// A needRule says that a request has a need if something is at a gjson path.
type needRule struct {
	path string
	need need
}

var roleNeeds = map[role]need{roleTools: needTools, roleImages: needImages, roleState: needState}

// partKeys and partTypes give the needs that a member's name, or the value of "type", shows
// anywhere in a prompt.
var (
	partKeys = map[string]need{
		"image": needImages, "images": needImages, "image_url": needImages,

		"file_id": needState, "fileUri": needState, "file_uri": needState, "s3Location": needState,
		"encrypted_content": needState, "signature": needState, "redactedContent": needState,
		"thoughtSignature": needState, "thought_signature": needState,
	}
	partTypes = map[string]need{
		"image": needImages, "image_url": needImages, "input_image": needImages,
		"computer_screenshot": needImages,

		"item_reference": needState, "reasoning": needState, "redacted_thinking": needState,
		"compaction": needState, "container_reference": needState,
	}
)

// Needs reads the capabilities that the request uses. Unlike [Request.Read], it looks at every byte.
func (r *Request) Needs(body []byte) Needs {
	spec := formats[r.Format]
	var all need
	for _, rule := range spec.needs {
		if jsonscan.Filled([]byte(gjson.GetBytes(body, rule.path).Raw)) {
			all |= rule.need
		}
	}
	for m := jsonscan.Object(body); m.Next(); {
		i := slices.IndexFunc(spec.fields, func(f field) bool { return f.key == string(m.Key) })
		if i < 0 || !jsonscan.Filled(m.Value) {
			continue
		}
		f := &spec.fields[i]
		for is, n := range roleNeeds {
			if f.role&is != 0 {
				all |= n
			}
		}
		if f.role&rolePrompt != 0 {
			var s jsonscan.Scanner
			s.Reset(m.Value)
			all |= promptNeeds(&s)
		}
	}
	return Needs{
		Tools:         all&needTools != 0,
		Images:        all&needImages != 0,
		StrictOutput:  all&needStrict != 0,
		ProviderState: all&needState != 0,
	}
}

func promptNeeds(s *jsonscan.Scanner) (all need) {
	if s.Peek() == '[' {
		for ok := s.Array(); ok; ok = s.NextElement() {
			all |= promptNeeds(s)
		}
		return all
	}
	for ok := s.Object(); ok; ok = s.NextMember() {
		switch key := string(s.Key); key {
		case "type":
			all |= partTypes[string(jsonscan.Text(s.Value()))]
		case "mimeType", "mime_type":
			if bytes.HasPrefix(jsonscan.Text(s.Value()), []byte("image/")) {
				all |= needImages
			}
		case "uri":
			if bytes.Contains(jsonscan.Text(s.Value()), []byte("/files/")) {
				all |= needState
			}
		case "input", "args", "arguments", "response", "json":
			s.Value() // A tool's own data, whose names mean nothing to the provider.
		default:
			if s.Peek() == '"' {
				if jsonscan.Filled(s.Value()) {
					all |= partKeys[key]
				}
				continue
			}
			if !s.Empty() {
				all |= partKeys[key]
			}
			all |= promptNeeds(s)
		}
	}
	return all
}
