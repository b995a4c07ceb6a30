package langchain

import (
	"bytes"
	"crypto/sha256"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/internal/tool"
	"github.com/retrywise-go/retrywise/internal/turns"
	"github.com/retrywise-go/retrywise/internal/wire"
)

// maxScratchpad is the largest request that is read for an agent's history.
const maxScratchpad = 64 << 20

// A scratchpad is the history of an agent's run, which the agent sends with each request. No callback
// carries a tool's result or says which run it belongs to, and a request does both.
type scratchpad []turn

// A turn is one reply in a scratchpad. One that could not be parsed has no actions, and the parser's
// error as its result.
type turn struct {
	actions []turns.Action
	results []string
	tool    string // the last that it used, if the agent has that tool
	// repeatable is set if any of its tools is.
	repeatable bool
}

func (t *turn) uses(name string) {
	t.tool, t.repeatable = name, t.repeatable || tool.IsRepeatable(name)
}

func (pad scratchpad) history() turns.History {
	h := make(turns.History, len(pad))
	for i, t := range pad {
		if h[i] = (turns.Turn{Tool: t.tool, Unparsed: len(t.actions) == 0, Unique: t.repeatable}); h[i].Unparsed {
			t.actions = make([]turns.Action, 1)
		}
		for j, a := range t.actions[:min(len(t.actions), len(t.results))] {
			h[i].Add(a, sha256.Sum256([]byte(t.results[j])))
		}
	}
	return h
}

// readScratchpad reports whether req is an agent's, and returns the turns that it has taken.
func readScratchpad(req *http.Request) (scratchpad, bool) {
	if req.GetBody == nil || req.ContentLength > maxScratchpad {
		return nil, false
	}
	body, err := req.GetBody()
	if err != nil {
		return nil, false
	}
	defer body.Close()
	var data bytes.Buffer
	data.Grow(int(max(req.ContentLength, 0)) + bytes.MinRead)
	if _, err := data.ReadFrom(body); err != nil {
		return nil, false
	}
	return parseScratchpad(data.Bytes())
}

// promptPaths are where each format has the only message of a text agent.
var promptPaths = []string{"messages.0.content", "messages.0.content.0.text", "contents.0.parts.0.text", "prompt"}

func parseScratchpad(body []byte) (scratchpad, bool) {
	c := new(wire.Request).Conversation(body)
	if tools := gjson.GetBytes(c.Tools, "#.function.name").Array(); len(tools) > 0 {
		return toolTurns(gjson.ParseBytes(c.Messages), tools), true
	}
	if !turns.IsTextAgent(c.StopWords) {
		return nil, false
	}
	for _, path := range promptPaths {
		if prompt := gjson.GetBytes(body, path).Str; prompt != "" {
			return textTurns(prompt), true
		}
	}
	return nil, true
}

// toolTurns reads the tool calls since the user last spoke, in OpenAI's format.
func toolTurns(messages gjson.Result, tools []gjson.Result) scratchpad {
	var pad scratchpad
	for _, m := range messages.ForEach {
		switch m.Get("role").Str {
		case "user":
			pad = nil
		case "assistant":
			// The functions agent joins identical calls from several turns into one message, so each
			// call that repeats the one before it begins a turn.
			for i, call := range m.Get("tool_calls.#.function").Array() {
				name := call.Get("name").Str
				a := turns.ActionOf(strings.ToUpper(name), call.Get("arguments").String())
				if i == 0 || slices.Equal(pad[len(pad)-1].actions, []turns.Action{a}) {
					pad = append(pad, turn{})
				}
				last := &pad[len(pad)-1]
				last.actions = append(last.actions, a)
				if slices.ContainsFunc(tools, func(t gjson.Result) bool { return t.Str == name }) {
					last.uses(name)
				}
			}
		case "tool":
			// Results come in the order of their calls.
			waiting := len(pad)
			for waiting > 0 && len(pad[waiting-1].results) < len(pad[waiting-1].actions) {
				waiting--
			}
			if waiting < len(pad) {
				pad[waiting].results = append(pad[waiting].results, m.Get("content").String())
			}
		}
	}
	return pad
}

var (
	// promptEnd ends the instructions, with their sample action, in langchaingo's own prompts.
	promptEnd = regexp.MustCompile(`\nBegin!\n|\nNew input: `)
	// What follows a result. The one-shot agent puts a blank line there, and the conversational agent
	// nothing before the model's next sentence.
	afterOneShot        = regexp.MustCompile(`^\s*(?:\n\n|$)`)
	afterConversational = regexp.MustCompile(`^\s*(?:\p{Lu}|$)`)
)

// textTurns reads the prompt of a text agent.
func textTurns(prompt string) scratchpad {
	var instructions string
	if at := promptEnd.FindStringIndex(prompt); at != nil {
		instructions, prompt = prompt[:at[1]], prompt[at[1]:]
	}
	nextThought := afterOneShot
	if before, ok := strings.CutSuffix(prompt, "\nThought:"); ok {
		prompt, nextThought = before, afterConversational
	}
	pieces := strings.Split(prompt, turns.ObservationMark)
	pad := make(scratchpad, len(pieces)-1)
	for i := range pad {
		t := &pad[i]
		if call, ok := turns.TextCall(pieces[i]); ok {
			t.actions = []turns.Action{turns.ActionOf(strings.ToUpper(call.Name), call.Arguments)}
			if strings.Contains(instructions, "- "+call.Name+": ") {
				t.uses(call.Name)
			}
		}
		t.results = []string{strings.TrimRightFunc(pieces[i+1], unicode.IsSpace)}
	}
	trimThoughts(pad, nextThought)
	return pad
}

// trimThoughts cuts the model's next thought from each earlier result that equals the latest. Only the
// latest has nothing after it, and so a known end. A result that merely begins alike, as "10" does
// beside "1", stays as it is.
func trimThoughts(pad scratchpad, nextThought *regexp.Regexp) {
	if len(pad) == 0 {
		return
	}
	latest := pad[len(pad)-1].results[0]
	for _, t := range pad[:len(pad)-1] {
		rest, ok := strings.CutPrefix(t.results[0], latest)
		if ok && nextThought.MatchString(rest) {
			t.results[0] = latest
		}
	}
}
