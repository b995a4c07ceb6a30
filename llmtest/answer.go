package llmtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// DefaultText is the text of an [Answer] that has no text and no tool call.
const DefaultText = "Hello from the fake provider."

const bytesPerToken = 4

// Answer is what the model says. A stream sends its text a word to an event.
// An answer longer than the request's output cap is cut there, tool arguments
// included, and ends with that format's "length" reason.
type Answer struct {
	Text      string
	ToolCalls []ToolCall
	// Usage is what the answer costs. A zero Input or Output is counted as one
	// token for every four bytes. Output is for each of a request's n choices.
	Usage Usage
}

// ToolCall is the model's request to run a tool.
type ToolCall struct {
	ID   string // made up if empty
	Name string
	// Arguments is a JSON object, "{}" if empty. If it is cut or otherwise
	// invalid, formats that carry an object and not its text send "{}".
	Arguments string
}

// Usage counts tokens in one way for all formats. Each reply reports it in its
// provider's own way: Anthropic's input_tokens, for one, leaves out the cache.
type Usage struct {
	Input      int64 // includes Cached and CacheWrite
	Output     int64 // includes Reasoning
	Cached     int64
	CacheWrite int64
	Reasoning  int64
	// USD is reported as usage.cost in OpenAI's formats, as OpenRouter does.
	USD float64
}

// Total returns Input plus Output.
func (u Usage) Total() int64 { return u.Input + u.Output }

func (u Usage) uncached() int64 { return u.Input - u.Cached - u.CacheWrite }

func (u *Usage) add(v Usage) {
	u.Input += v.Input
	u.Output += v.Output
	u.Cached += v.Cached
	u.CacheWrite += v.CacheWrite
	u.Reasoning += v.Reasoning
	u.USD += v.USD
}

func tokensIn(bytes int) int64 { return int64(bytes+bytesPerToken-1) / bytesPerToken }

// generate sets the call's answer, with its defaults filled and its cap applied.
// stored is the input that the request only names.
func (c *call) generate(config *Config, stored int64) {
	var a Answer
	if config.Answer != nil {
		a = config.Answer(c.Request)
	}
	u := &a.Usage
	u.Input = max(cmp.Or(u.Input, tokensIn(len(c.Prompt)), 1)+stored, u.Cached+u.CacheWrite)
	if c.endpoint.stream == nil { // embeddings have no output
		c.answer.Usage = Usage{Input: u.Input, USD: u.USD}
		return
	}

	if len(a.ToolCalls) == 0 {
		a.Text = cmp.Or(a.Text, DefaultText)
	}
	size := len(a.Text)
	a.ToolCalls = slices.Clone(a.ToolCalls)
	for i := range a.ToolCalls {
		t := &a.ToolCalls[i]
		t.ID = cmp.Or(t.ID, fmt.Sprintf("call_%d_%d", c.Seq, i))
		t.Arguments = cmp.Or(t.Arguments, "{}")
		size += len(t.Arguments)
	}
	if u.Output == 0 {
		u.Reasoning = cmp.Or(u.Reasoning, config.Reasoning)
	}
	u.Output = max(cmp.Or(u.Output, tokensIn(size)+u.Reasoning), u.Reasoning)

	limit := cmp.Or(c.MaxTokens, config.MaxOutput, u.Output)
	if c.capped = u.Output > limit; c.capped {
		// Reasoning comes first, and can use up the whole cap.
		visible := max(1, u.Output-u.Reasoning)
		u.Output, u.Reasoning = limit, min(u.Reasoning, limit)
		a.cut(int(int64(size) * (u.Output - u.Reasoning) / visible))
	}
	u.Output *= int64(c.choices())
	u.Reasoning *= int64(c.choices())
	c.answer = a
}

// cut keeps the answer's first n bytes.
func (a *Answer) cut(n int) {
	left := n - len(a.Text)
	a.Text = prefix(a.Text, n)
	for i := range a.ToolCalls {
		if left < 0 {
			a.ToolCalls = a.ToolCalls[:i]
			return
		}
		t := &a.ToolCalls[i]
		t.Arguments, left = prefix(t.Arguments, left), left-len(t.Arguments)
	}
}

// prefix returns at most n bytes of s, without splitting a character.
func prefix(s string, n int) string {
	if n >= len(s) {
		return s
	}
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}

func (c *call) choices() int {
	if c.Format != OpenAIChat && c.Format != OpenAICompletions {
		return 1
	}
	return max(1, c.options.N)
}

// reportsUsage is false under the [NoUsage] fault.
func (c *call) reportsUsage() bool { return c.fault.effect != noUsage }

// usageField returns the answer's usage as a JSON field, unless it is withheld.
func (c *call) usageField(name string, report func(Usage) string) string {
	return field(c.reportsUsage(), name, report(c.answer.Usage))
}

// finish picks the format's word for why the answer ended.
func (c *call) finish(stop, length, tools string) string {
	switch {
	case c.capped:
		return length
	case len(c.answer.ToolCalls) > 0:
		return tools
	default:
		return stop
	}
}

// words returns the pieces in which the text is streamed.
func (a Answer) words() []string {
	return slices.DeleteFunc(strings.SplitAfter(a.Text, " "), func(w string) bool { return w == "" })
}

// pieces returns the arguments in two, so that a client has to join them.
func (t ToolCall) pieces() []string {
	head := prefix(t.Arguments, len(t.Arguments)/2)
	return []string{head, t.Arguments[len(head):]}
}

// object returns the arguments as a JSON value on one line.
func (t ToolCall) object() string {
	compact, err := json.Marshal(json.RawMessage(t.Arguments))
	if err != nil {
		return "{}"
	}
	return string(compact)
}

// blocks returns the text, if there is any, and then each tool call, as JSON values.
func (a Answer) blocks(text func(string) string, tool func(ToolCall) string) []string {
	var blocks []string
	if a.Text != "" {
		blocks = append(blocks, text(a.Text))
	}
	for _, t := range a.ToolCalls {
		blocks = append(blocks, tool(t))
	}
	return blocks
}
