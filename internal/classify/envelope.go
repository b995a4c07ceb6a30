package classify

import (
	"strings"

	"github.com/tidwall/gjson"
)

// errorsIn returns the parts of a body that report an error. It leaves out the model's output,
// which may talk about anything.
func errorsIn(body string) []gjson.Result {
	const enough = 8
	var found []gjson.Result
	eachDocument(body, func(doc gjson.Result, flagged bool) bool {
		if flagged {
			found = append(found, doc)
		} else if part := errorPart(doc); part.Exists() {
			found = append(found, part)
		}
		return len(found) < enough
	})
	return found
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// eachDocument visits the values of a JSON, NDJSON or SSE body. A value is flagged if its event
// is named as an error.
func eachDocument(body string, visit func(doc gjson.Result, flagged bool) bool) {
	if startsJSON(body) {
		eachValue(body, visit)
		return
	}
	var data, unframed strings.Builder
	flagged := false
	endEvent := func() bool {
		payload, wasFlagged := strings.TrimSpace(data.String()), flagged
		data.Reset()
		flagged = false
		switch {
		case wasFlagged && !startsJSON(payload):
			return visit(gjson.Result{Type: gjson.String, Str: payload}, true)
		case wasFlagged:
			return visit(gjson.Parse(payload), true)
		}
		return eachValue(payload, visit)
	}
	for line := range strings.SplitSeq(lineEnds.Replace(body), "\n") {
		switch name, value, _ := strings.Cut(line, ":"); {
		case line == "":
			if !endEvent() {
				return
			}
		case name == "event":
			flagged = strings.TrimSpace(value) == "error"
		case name == "data", name == "error" && startsJSON(strings.TrimSpace(value)):
			flagged = flagged || name == "error" // llama.cpp has sent errors in a field of their own
			data.WriteString(value)
			data.WriteByte('\n')
		case name != "" && name != "id" && name != "retry":
			unframed.WriteString(line) // Gemini ends a stream with an error outside any event
		}
	}
	if endEvent() {
		eachValue(strings.TrimSpace(unframed.String()), visit)
	}
}

// eachValue visits a run of JSON values, and the elements of those that are arrays.
func eachValue(text string, visit func(gjson.Result, bool) bool) bool {
	more := true
	if !startsJSON(text) {
		return more
	}
	gjson.ForEachLine(text, func(v gjson.Result) bool {
		if v.IsArray() {
			v.ForEach(func(_, element gjson.Result) bool {
				more = visit(element, false)
				return more
			})
		} else {
			more = visit(v, false)
		}
		return more
	})
	return more
}

func startsJSON(s string) bool {
	if rest, ok := strings.CutPrefix(s, "["); ok {
		s = strings.TrimSpace(rest)
	}
	return strings.HasPrefix(s, "{")
}

// errorPart returns the error in one document, or a Result that does not exist.
func errorPart(doc gjson.Result) (part gjson.Result) {
	if !doc.IsObject() {
		return part
	}
	// Some members make errorUnder read the document again, which repeating them must not multiply.
	const maxMembers = 8
	members := 0
	doc.ForEach(func(key, v gjson.Result) bool {
		if p := errorUnder(key.Str, v, doc); p.Exists() {
			part = p
			return key.Str == "choices" // a failed choice may have its reason beside it
		}
		if terms("status|code|status_code|statusCode|error_code").has(key.Str) {
			members++
		}
		return members < maxMembers
	})
	return part
}

// errorUnder knows where each format puts an error.
func errorUnder(key string, v, doc gjson.Result) gjson.Result {
	var none gjson.Result
	wholeIf := func(failed bool) gjson.Result {
		if failed {
			return doc
		}
		return none
	}
	switch key {
	case "error":
		return wholeIf(filled(v))
	case "type", "object":
		return wholeIf(v.Str == "error" || v.Str == "response.failed" || v.Str == "response.error")
	case "status":
		return wholeIf(v.Str == "failed" && doc.Get("object").Str == "response" || v.Str == "error")
	case "success":
		return wholeIf(v.Type == gjson.False)
	case "code", "status_code", "statusCode":
		return wholeIf(errorStatus(int(v.Int())) && (doc.Get("message").Str != "" || doc.Get("msg").Str != ""))
	case "error_code":
		return wholeIf(filled(v) && doc.Get("error_msg").Exists())
	case "response", "x_groq":
		if inner := v.Get("error"); v.IsObject() && filled(inner) {
			return inner
		}
	case "base_resp":
		if v.Get("status_code").Int() != 0 {
			return v
		}
	case "promptFeedback":
		if v.Get("blockReason").Str != "" {
			return v
		}
	case "choices":
		return failedChoice(v)
	default:
		return wholeIf(strings.HasSuffix(key, "Exception") && v.IsObject())
	}
	return none
}

func failedChoice(choices gjson.Result) (part gjson.Result) {
	const failedFinishes terms = "error|network_error|insufficient_system_resource"
	choices.ForEach(func(_, choice gjson.Result) bool {
		if inner := choice.Get("error"); filled(inner) {
			part = inner
		} else if finish := choice.Get("finish_reason"); failedFinishes.has(finish.Str) {
			part = finish
		}
		return !part.Exists()
	})
	return part
}

// filled is false for the ways in which servers say "no error": null, false, 0, "", and an object
// or array of nothing else.
func filled(v gjson.Result) bool {
	set := func(v gjson.Result) bool {
		if v.Type == gjson.JSON {
			return len(v.Raw) > len("{}")
		}
		return v.Str != "" || v.Num != 0 || v.Type == gjson.True
	}
	if v.Type != gjson.JSON {
		return set(v)
	}
	found := false
	v.ForEach(func(_, member gjson.Result) bool {
		found = set(member)
		return !found
	})
	whole := strings.HasSuffix(v.Raw, "}") || strings.HasSuffix(v.Raw, "]")
	return found || !whole // what was cut off may have been the error
}
