package classify

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/internal/textindex"
)

// evidence is what one failure says, whatever envelope it came in.
type evidence struct {
	reply Reply
	// status is the one to judge by: the reply's, or that of the error which it relays. It is 0
	// if there is neither.
	status int

	headers, fields fields
	// messages holds the prose while it is gathered, and text all of it afterwards.
	messages    []string
	text, lower string
	// sentences holds the prose and then the codes, in the form that words gives.
	sentences []string
	// index is of all the sentences. It rules most phrases out before any sentence is searched.
	index                textindex.Index
	codes, squashedCodes []string
	limit                namedLimit
	// relayed is the status in an error that a message quotes, or 0.
	relayed int
	visited int
}

// These bound the work, whatever the size of the body.
const (
	maxDepth    = 10
	maxVisited  = 1000
	maxMessages = 8
	maxMessage  = 4 << 10
	maxValue    = 128
)

// A field is a header or a scalar of the body. Its key is squashed.
type field struct{ key, value string }

type fields []field

// get returns the first value under any of the keys.
func (fs fields) get(keys terms) string {
	for _, f := range fs {
		if keys.has(f.key) {
			return f.value
		}
	}
	return ""
}

const (
	messageKeys terms = "message|msg|error|errors|detail|details|title|description|errordescription|errormessage|" +
		"errormsg|errmsg|statusmsg|statusmessage|raw|reason|cause|body|originalmessage|upstreamerror"
	// codeKeys is in order of how specific the code tends to be.
	codeKeys terms = "errorcode|code|reason|blockreason|errortype|type|status|statuscode|error|name|limitsource"
	// echoKeys hold the request, the model's output or advice, and never the reason.
	echoKeys terms = "input|inputs|prompt|messages|content|text|delta|output|choices|candidates|request|requestbody|" +
		"instructions|tools|arguments|failedgeneration|flaggedinput|param|loc|ctx|value|links|previouserrors|stack|traceback"
)

var (
	markupPattern = lazily(`^<[!?a-zA-Z]`)
	guessPattern  = lazily(`(?i)rate ?limit ?error`)
)

// readReply reports false for a healthy reply.
func readReply(r Reply) (*evidence, bool) {
	body := strings.TrimSpace(strings.TrimPrefix(string(r.Body), "\ufeff"))
	e := newEvidence(r)
	parts := errorsIn(body)
	if r.Status < 400 && len(parts) == 0 && e.headers.get("xamznerrortype") == "" {
		return nil, false
	}
	if len(parts) == 0 && (startsJSON(body) || strings.HasPrefix(body, `"`)) {
		parts = append(parts, gjson.Parse(body))
	}
	for _, part := range parts {
		e.gather("", part, 0)
		if len(e.messages) == 0 && part.Type == gjson.JSON && !json.Valid([]byte(part.Raw)) {
			e.addMessage(part.Raw) // cut inside its message, or not quite JSON
		}
	}
	// A proxy's page is full of words that are not about this failure. Only added rules read it.
	page := markupPattern().MatchString(body[:min(len(body), 2)])
	if len(parts) == 0 && !page {
		e.addMessage(body)
	}
	e.conclude()
	if page {
		e.text = clip(body)
	}
	return e, true
}

func newEvidence(r Reply) *evidence {
	e := &evidence{reply: r}
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		switch values := r.Header[name]; {
		case strings.EqualFold(name, "RateLimit"): // a list, which may take several lines
			e.headers = append(e.headers, field{"ratelimit", clip(strings.Join(values, ","))})
		case len(values) > 0 && len(values[0]) <= 2*maxValue:
			e.headers = append(e.headers, field{squash(name), strings.TrimSpace(values[0])})
		}
	}
	return e
}

// gather collects the fields and messages under v, which has the squashed key.
func (e *evidence) gather(key string, v gjson.Result, depth int) {
	if v.Type != gjson.JSON {
		e.addField(key, v.String())
		if v.Type == gjson.String && (key == "" || messageKeys.has(key)) {
			e.addMessage(v.Str)
		}
		return
	}
	v.ForEach(func(name, member gjson.Result) bool {
		memberKey := key
		if name.Type == gjson.String {
			memberKey = squash(clip(name.Str))
		}
		if key == "retrydelay" && memberKey == "seconds" { // a protobuf Duration, as gRPC clients print it
			memberKey = key
		}
		if strings.HasSuffix(name.Str, "Exception") {
			e.addField("type", name.Str)
		}
		if depth < maxDepth && !echoKeys.has(memberKey) {
			e.gather(memberKey, member, depth+1)
		}
		e.visited++
		return e.visited < maxVisited
	})
}

func (e *evidence) addField(key, value string) {
	if value != "" && len(value) <= maxValue {
		e.fields = append(e.fields, field{key, value})
	}
}

func (e *evidence) addMessage(s string) {
	if s = clip(s); s != "" && len(e.messages) < maxMessages && !slices.Contains(e.messages, s) {
		e.messages = append(e.messages, s)
	}
}

// clip keeps both ends of a long text, since the reason may follow a long echo.
func clip(s string) string {
	if len(s) <= maxMessage {
		return s
	}
	return s[:maxMessage*3/4] + "\n" + s[len(s)-maxMessage/4:]
}

// conclude derives the rest of the evidence from the messages and fields.
func (e *evidence) conclude() {
	own := e.fields.status()
	// LiteLLM goes on to tell how its fallbacks failed, but a retry meets the first model again.
	e.text, _, _ = strings.Cut(unescape(strings.Join(e.messages, "\n")), "Error doing the fallback")
	if mayEcho(e.reply.Status) {
		e.text = withoutEchoes(e.text, e.reply.Request)
	}
	quoted := quotedFields(e.text)
	e.fields = append(e.fields, quoted...)
	e.relayed = quoted.status()
	if quoted.get("message|error") != "" {
		e.relayed = cmp.Or(e.relayed, statusInText(e.text))
	} else if rejectsInput(e.reply.Status) {
		e.text = withoutQuotations(e.text)
	}
	e.lower = strings.ToLower(e.text)
	e.status = e.trueStatus(own)
	prose := e.text
	if e.reply.Status == http.StatusTooManyRequests && e.status != e.reply.Status {
		// The gateway's codes and its name for the error are only its wrong guess.
		e.fields, prose = quoted, guessPattern().ReplaceAllString(prose, "")
	}

	// A title that only names the status says no more than the status does.
	title := words(http.StatusText(e.reply.Status))
	e.sentences = slices.DeleteFunc(sentences(prose), func(s string) bool { return s == title })
	e.gatherCodes()
	for _, code := range e.codes {
		e.sentences = append(e.sentences, words(code))
	}
	e.index = textindex.New(strings.Join(e.sentences, ""))
	e.limit = e.readLimit()
}

// gatherCodes lists the error's codes, the most specific first.
func (e *evidence) gatherCodes() {
	const maxCodes = 16
	add := func(code string) {
		code = code[strings.LastIndexByte(code, '#')+1:] // AWS puts a namespace first
		telling := code != "" && code != "error"
		if telling && len(e.codes) < maxCodes && !slices.Contains(e.codes, code) {
			e.codes, e.squashedCodes = append(e.codes, code), append(e.squashedCodes, squash(code))
		}
	}
	amazon, _, _ := strings.Cut(e.headers.get("xamznerrortype"), ":")
	add(amazon)
	for key := range codeKeys.all() {
		for _, f := range e.fields {
			if f.key == key && !strings.ContainsAny(f.value, " /") {
				add(f.value)
			}
		}
	}
}

// status returns the last error status among the fields, which is the innermost.
func (fs fields) status() int {
	const statusKeys terms = "code|status|statuscode|httpcode|httpstatus|httpstatuscode|originalstatuscode|errorcode"
	for _, f := range slices.Backward(fs) {
		if n, err := strconv.Atoi(f.value); err == nil && errorStatus(n) && statusKeys.has(f.key) {
			return n
		}
	}
	return 0
}

func (e *evidence) hasCode(codes terms) bool {
	return slices.ContainsFunc(e.squashedCodes, codes.has)
}

// mentions looks for exact text, links included.
func (e *evidence) mentions(texts terms) bool { return texts.within(e.lower) }

// says reports whether any sentence holds any of the phrases.
func (e *evidence) says(phrases ...phrase) bool {
	return slices.ContainsFunc(phrases, func(p phrase) bool {
		return p[0].mayBeIn(&e.index) && slices.ContainsFunc(e.sentences, p.in)
	})
}
