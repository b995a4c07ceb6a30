package langchain

import (
	"crypto/rand"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/tmc/langchaingo/llms"

	"github.com/retrywise-go/retrywise/fallback"
)

// A dialect is what one of langchaingo's clients does with a call. Each drops, without an error, the
// options that it does not know.
type dialect struct {
	model []string // the private fields that may hold its model's name

	functions  bool // it reads WithFunctions
	tools      bool // it reads WithTools
	plainTools bool // but loses the calls in a stream
	toolChoice bool
	jsonMode   bool
	// blocks is set if it gives a choice for each block of one reply.
	blocks bool
	// verbatim is set if it sends each text as a string of its own, with nothing put before it.
	verbatim bool
	// noContext is set if it ignores its context.
	noContext bool
	// defaultCap is the output cap that it sends if the call has none. signs is set if it signs its requests.
	defaultCap int64
	signs      bool
}

const clientsPath = "github.com/tmc/langchaingo/llms/"

// dialects are listed by package. Any other client of langchaingo's reads none of these options.
var dialects = map[string]dialect{
	"openai":          {model: []string{"model", "client.Model"}, functions: true, tools: true, toolChoice: true, jsonMode: true, verbatim: true},
	"anthropic":       {model: []string{"model", "client.Model"}, tools: true, blocks: true, verbatim: true, defaultCap: 2048},
	"googleai":        {model: []string{"opts.DefaultModel"}, tools: true, jsonMode: true, verbatim: true},
	"googleai/vertex": {model: []string{"opts.DefaultModel"}, tools: true, jsonMode: true, verbatim: true},
	"ollama":          {model: []string{"options.model"}, jsonMode: true, verbatim: true},
	"mistral":         {model: []string{"clientOptions.model"}, functions: true, tools: true, noContext: true, verbatim: true, defaultCap: 4000},
	"bedrock":         {model: []string{"modelID"}, plainTools: true, signs: true},
}

// dialectOf returns m's dialect, and whether m is one of langchaingo's clients. Any other model is
// taken at its word, except that WithTools is the only way to give it tools that nearly all share.
func dialectOf(m llms.Model) (d dialect, known bool) {
	t := reflect.TypeOf(m)
	if t != nil && t.Kind() == reflect.Pointer {
		if name, ok := strings.CutPrefix(t.Elem().PkgPath(), clientsPath); ok && name != "fake" && name != "cache" {
			d = dialects[name]
			d.tools = d.tools || name == "bedrock" && strings.Contains(firstText(m, d.model...), "anthropic.")
			return d, true
		}
	}
	return dialect{tools: true, toolChoice: true, jsonMode: true, verbatim: true}, false
}

// carries reports whether all that a call asks for would reach the model.
func (d dialect) carries(o *llms.CallOptions) bool {
	choice := o.ToolChoice != nil && o.ToolChoice != "auto" || o.FunctionCallBehavior == llms.FunctionCallBehaviorNone
	_, cached := o.Metadata["CachedContentName"] // it is kept by the first provider
	tools := d.tools && (!d.plainTools || !streams(o))
	jsonMode := o.JSONMode || o.ResponseMIMEType == "application/json"
	switch {
	case cached, !d.jsonMode && jsonMode:
		return false
	case !tools && len(functionsOf(o)) > 0, !d.toolChoice && choice:
		return false
	}
	return true
}

// needsOf returns what an alternate must declare, to stand in for m in this call.
func needsOf(m llms.Model, messages []llms.MessageContent, o *llms.CallOptions) (needs fallback.Capabilities) {
	for _, f := range functionsOf(o) {
		needs.Tools, needs.StrictOutput = true, needs.StrictOutput || f.Strict
	}
	if schema := field(m, "client.ResponseFormat.JSONSchema"); schema.IsValid() && !schema.IsZero() {
		needs.StrictOutput = true
	}
	for _, message := range messages {
		for _, part := range message.Parts {
			switch uncached(part).(type) {
			case llms.ImageURLContent, llms.BinaryContent:
				needs.Images = true
			case llms.ToolCall, llms.ToolCallResponse:
				needs.Tools = true
			}
		}
	}
	return needs
}

// portableTools is the option that gives a call's functions as tools, each with a schema of plain maps,
// which is all that Google's client reads.
func portableTools(o *llms.CallOptions) {
	functions := functionsOf(o)
	o.Functions, o.Tools = nil, slices.DeleteFunc(slices.Clone(o.Tools), func(t llms.Tool) bool { return t.Function != nil })
	for _, f := range functions {
		var schema map[string]any
		if json.Unmarshal(encode(f.Parameters), &schema) == nil && schema != nil {
			f.Parameters = schema
		}
		o.Tools = append(o.Tools, llms.Tool{Type: "function", Function: &f})
	}
}

// forAlternate returns a call's options without what was meant for the first provider alone.
func forAlternate(options []llms.CallOption) []llms.CallOption {
	return []llms.CallOption{func(o *llms.CallOptions) {
		own := o.Model
		for _, set := range options {
			set(o)
		}
		if o.Model = own; o.ResponseMIMEType == "application/json" {
			o.JSONMode, o.ResponseMIMEType = true, ""
		}
	}}
}

// portable returns a history of tool calls in the form that every client accepts: each call in a message
// of its own, with a JSON object for arguments, and followed by a result that has the tool's name.
func portable(messages []llms.MessageContent) []llms.MessageContent {
	var out []llms.MessageContent
	var calls []llms.ToolCall // that wait for their results
	add := func(role llms.ChatMessageType, parts ...llms.ContentPart) {
		if len(parts) > 0 {
			out = append(out, llms.MessageContent{Role: role, Parts: parts})
		}
	}
	for _, m := range messages {
		var rest []llms.ContentPart
		for _, part := range m.Parts {
			switch p := part.(type) {
			case llms.ToolCall:
				if p.FunctionCall != nil {
					p.FunctionCall = &llms.FunctionCall{Name: p.FunctionCall.Name, Arguments: asObject(p.FunctionCall.Arguments)}
					calls = append(calls, p)
					continue
				}
			case llms.ToolCallResponse:
				if i := slices.IndexFunc(calls, func(c llms.ToolCall) bool { return c.ID == p.ToolCallID }); i >= 0 {
					p.Name = calls[i].FunctionCall.Name
					add(llms.ChatMessageTypeAI, calls[i])
					add(llms.ChatMessageTypeTool, p)
					calls = slices.Delete(calls, i, i+1)
					continue
				}
			}
			rest = append(rest, part)
		}
		add(m.Role, rest...)
	}
	for _, unanswered := range calls {
		add(llms.ChatMessageTypeAI, unanswered)
	}
	return out
}

// asObject undoes the functions agent, which keeps only the text of its tools' one argument.
func asObject(arguments string) string {
	if strings.HasPrefix(strings.TrimSpace(arguments), "{") && json.Valid([]byte(arguments)) {
		return arguments
	}
	return string(encode(map[string]string{"__arg1": arguments}))
}

// conform gives resp the shape of OpenAI's, which agents expect: one choice for the whole reply, and an
// ID and a type on each tool call.
func (d dialect) conform(resp *llms.ContentResponse) {
	all := choices(resp)
	if d.blocks && len(all) > 1 {
		for _, block := range all[1:] {
			all[0].Content += block.Content
			all[0].ToolCalls = append(all[0].ToolCalls, block.ToolCalls...)
		}
		all = all[:1]
		resp.Choices = all
	}
	for _, c := range all {
		for i := range c.ToolCalls {
			call := &c.ToolCalls[i]
			call.Type = "function"
			if call.ID == "" {
				call.ID = rand.Text()[:9] // Mistral accepts no other length
			}
			if c.FuncCall == nil {
				c.FuncCall = call.FunctionCall
			}
		}
	}
}

// withoutOwnRetries returns a copy of the Mistral client that tries once, and any other model as it is.
// That client sends a drained body again, so its retries only sleep and then hide the failure.
func withoutOwnRetries(m llms.Model) llms.Model {
	const retries = "client.maxRetries"
	if d, _ := dialectOf(m); !d.noContext || private[int](m, retries) == nil {
		return m
	}
	single := clonePointer(reflect.ValueOf(m)).Interface().(llms.Model)
	client := field(single, "client")
	client = reflect.NewAt(client.Type(), client.Addr().UnsafePointer()).Elem()
	client.Set(clonePointer(client))
	*private[int](single, retries) = 1
	return single
}

func clonePointer(p reflect.Value) reflect.Value {
	clone := reflect.New(p.Type().Elem())
	clone.Elem().Set(p.Elem())
	return clone
}
