package wire

import (
	"bytes"
	"net/url"
	"strings"

	"github.com/retrywise-go/retrywise/internal/estimate"
	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// A TextKind is a sort of text that tokenizers treat alike.
type TextKind = estimate.Kind

// A Calibration corrects estimates from the usage that models report.
type Calibration = estimate.Calibration

// EstimateText returns the uncorrected estimate of the tokens in plain text.
func EstimateText(s string) (tokens int64, kind TextKind) { return estimate.Text(s) }

// No model comes near these, and their product leaves room for any sum.
const (
	maxTokens  = 100_000_000
	maxChoices = 1 << 14
)

// A Request is what the body and URL of a model call say about it.
type Request struct {
	Model string
	// Cap is the output cap times Choices, or 0 if the request sets none.
	Cap int64
	// Choices is how many answers the request asks for, and at least 1.
	Choices int64
	// Input is the uncorrected estimate of the input tokens, and Kind the sort of text they are.
	Input int64
	Kind  TextKind

	Format Format
	Stream bool
	// Rough is for the caller to set before Read, if Input will only be added up with many others.
	Rough bool
	// Keep is for the caller to set before Read, if a task or a budget will ask more about the body.
	Keep bool
	// Write is set if the call appends to a stored conversation, starts a background job or lets
	// the provider call remote tools.
	Write bool

	// capacity is the place in capacities of the one that is asked for.
	capacity uint8
	// openAIHosted is set if OpenAI or Azure serves the call, whatever the model is named.
	openAIHosted bool
	// termsAsked is set if [Request.Order] found other terms or tokens than the standard ones.
	termsAsked bool
	// outline is nil unless Keep is set.
	outline *outline
}

// A role is what a member of a request means. A member can have several.
type role uint16

const (
	roleModel    role = 1 << iota
	roleStream        // says whether to stream
	roleCap           // caps the output of each choice
	roleChoices       // is the number of choices
	rolePrompt        // is input for the model
	roleBatch         // may be a list of prompts, each with its own choices
	roleTools         // lists tools, which are input too
	roleImages        // is an image or a list of them, in base64
	roleSchema        // shapes the output, and is input too
	roleState         // refers to something that the provider has stored
	roleCapacity      // may ask for capacity that has limits of its own
	roleWrite         // makes the call a write
)

// A field is a member of a request. It has a role, or is an object with inner fields.
type field struct {
	key   string
	role  role
	inner []field
}

// maxFields is the length of the longest list of fields.
const maxFields = 16

// A requestReader gathers what the fields say.
type requestReader struct {
	seen     role
	model    []byte
	stream   bool
	capacity uint8
	cap      int64
	choices  int64
	prompts  int64
	input    estimate.Tally
}

// Read fills r from a request that [Match] gave the format f, and reports whether it is a model
// call after all. r keeps no reference to body, unless Keep is set.
func (r *Request) Read(f Format, u *url.URL, body []byte) bool {
	spec := formats[f]
	rr := requestReader{stream: spec.streams, choices: 1, prompts: 1, input: estimate.Tally{Rough: r.Rough}}
	var known *outline
	if !r.Keep {
		rr.object(body, spec.fields)
	} else {
		var values fieldValues
		known = newOutline(body)
		for _, m := range known.members {
			values.set(spec.fields, m.key, m.value)
		}
		rr.fields(spec.fields, &values)
	}

	e, prefix := findEndpoint(u.Path)
	choices := min(rr.choices*rr.prompts, maxChoices)
	*r = Request{
		Format:  f,
		Model:   string(rr.model),
		Stream:  rr.stream || e.streams,
		Cap:     rr.cap * choices,
		Choices: choices,
		Input:   rr.input.Tokens(),
		Kind:    rr.input.Kind(),
		Rough:   r.Rough,
		Keep:    r.Keep,
		Write:   rr.seen&roleWrite != 0,

		capacity:     rr.capacity,
		openAIHosted: isOpenAIHost(u.Host),
		outline:      known,
	}
	if rr.seen&roleState != 0 {
		r.Kind = estimate.Opaque
	} else if rr.seen&roleTools != 0 && r.Kind != estimate.Opaque {
		r.Kind = estimate.WithTools
	}
	if r.Model == "" {
		r.Model = spec.api.modelIn(prefix)
	}
	doubtful := e.common && !strings.HasSuffix(prefix, "/v1") && !rr.prompted(f)
	return f != 0 && r.Model != "" && !doubtful
}

// prompted reports whether the request has what a model call in format f cannot do without.
func (rr *requestReader) prompted(f Format) bool {
	return rr.seen&(rolePrompt|roleState) != 0 && (f != Anthropic || rr.seen&roleCap != 0)
}

// modelIn returns the model that a path names just before its endpoint's suffix.
func (a *api) modelIn(prefix string) string {
	for _, marker := range a.modelMarkers {
		if i := strings.LastIndex(prefix, marker); i >= 0 {
			return prefix[i+len(marker):]
		}
	}
	return ""
}

// fieldValues are those of a list of fields. Of two members with one name the last counts, so nothing is
// read until all are found.
type fieldValues [maxFields][]byte

func (v *fieldValues) set(fields []field, key, value []byte) {
	for i := range fields {
		if string(key) == fields[i].key {
			v[i] = value
			return
		}
	}
}

func (rr *requestReader) object(doc []byte, fields []field) {
	var values fieldValues
	for m := jsonscan.Object(doc); m.Next(); {
		values.set(fields, m.Key, m.Value)
	}
	rr.fields(fields, &values)
}

func (rr *requestReader) fields(fields []field, values *fieldValues) {
	for i, value := range values[:len(fields)] {
		switch {
		case value == nil:
		case fields[i].inner != nil:
			rr.object(value, fields[i].inner)
		default:
			rr.member(fields[i].role, value)
		}
	}
}

func (rr *requestReader) member(is role, value []byte) {
	if is == roleStream && value[0] != 'n' {
		rr.stream = value[0] == 't'
	}
	if !jsonscan.Filled(value) {
		return
	}
	rr.seen |= is
	switch is {
	case roleModel:
		rr.model = jsonscan.Text(value)
	case roleCapacity:
		rr.capacity = capacityNamed(string(jsonscan.Text(value)))
	case roleImages:
		rr.input.AddAttachments(countItems(value))
	case roleCap:
		rr.cap = max(rr.cap, clampedCount(value, maxTokens))
	case roleChoices:
		rr.choices = max(rr.choices, clampedCount(value, maxChoices))
	}
	if is&(rolePrompt|roleTools|roleSchema) != 0 {
		rr.input.AddJSON(value)
	}
	if is&roleBatch != 0 {
		rr.prompts = countItems(value)
	}
	if is&roleTools != 0 && mentionsMCP(value) && hasRemoteTool(value) {
		rr.seen |= roleWrite | roleState
	}
}

func clampedCount(value []byte, limit float64) int64 {
	n, _ := jsonscan.Number(value)
	return int64(min(max(n, 0), limit))
}

// countItems counts the prompts or images in a value. A list of token IDs is one prompt.
func countItems(value []byte) int64 {
	if value[0] != '[' {
		return 1
	}
	var s jsonscan.Scanner
	var n int64
	s.Reset(value)
	for ok := s.Array(); ok && (s.Peek() == '"' || s.Peek() == '['); ok = s.NextElement() {
		s.Value()
		n++
	}
	return max(n, 1)
}

// mentionsMCP spares most lists of tools from being parsed. An escape could hide the letters.
func mentionsMCP(tools []byte) bool {
	return bytes.Contains(tools, []byte("mcp")) || bytes.Contains(tools, []byte(`\u00`))
}

// hasRemoteTool reports whether a list of tools has an MCP server, which the provider calls itself.
func hasRemoteTool(tools []byte) bool {
	var s jsonscan.Scanner
	s.Reset(tools)
	for ok := s.Array(); ok; ok = s.NextElement() {
		for ok := s.Object(); ok; ok = s.NextMember() {
			key := s.Key
			switch value := s.Value(); string(key) {
			case "type":
				if bytes.HasPrefix(jsonscan.Text(value), []byte("mcp")) {
					return true
				}
			case "mcpServers", "mcp_servers":
				if jsonscan.Filled(value) {
					return true
				}
			}
		}
	}
	return false
}
