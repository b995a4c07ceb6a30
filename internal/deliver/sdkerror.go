package deliver

import (
	"encoding/json"
	"net/http"
	"reflect"
	"runtime"
	"strings"

	"github.com/tidwall/gjson"
)

// A stopError is a Blocker on its way through an SDK. It has no Timeout or Temporary method,
// because clients retry an error for which either is true.
type stopError struct {
	finalError // the Blocker

	// fill is nil when no reply of the provider's stands behind the stop.
	fill filler
	resp *http.Response
	body []byte
}

// As gives errors.As the error that the SDK would have built from the reply.
func (e *stopError) As(target any) bool {
	if e.fill == nil || fantasyRetries(nil, &Reply{Status: e.resp.StatusCode}) && askedByFantasy() {
		return false
	}
	v, resp := reflect.ValueOf(target).Elem(), withBody(e.resp, e.body, nil)
	return e.fill(v, resp, e.body) || fillFantasy(v, resp, e.body)
}

// A filler sets target to an SDK's own error for resp, if target has that error's type. It works
// by reflection, so that users do not depend on SDKs that they do not use.
type filler func(target reflect.Value, resp *http.Response, body []byte) bool

func fillOpenAI(target reflect.Value, resp *http.Response, body []byte) bool {
	e, ok := allocate(target, "/internal/apierror", "Error")
	if ok {
		decode(e, []byte(gjson.GetBytes(body, "error").Raw))
		set(e, "StatusCode", resp.StatusCode)
		set(e, "Request", resp.Request)
		set(e, "Response", resp)
	}
	return ok
}

// fillInteractions sets one of the pair of types that each operation has, such as
// CreateInteractionClientError and CreateInteractionServerError.
func fillInteractions(target reflect.Value, resp *http.Response, body []byte) bool {
	side := "ClientError"
	if resp.StatusCode >= http.StatusInternalServerError {
		side = "ServerError"
	}
	e, ok := allocate(target, "genai/interactions/models/apierrors", side)
	if !ok {
		return false
	}
	// The SDK's code is a string, where Google's other APIs send a number.
	fields := gjson.GetBytes(body, "error")
	text, _ := json.Marshal(map[string]map[string]string{"error": { // strings always encode
		"code":    fields.Get("code").String(),
		"message": fields.Get("message").String(),
	}})
	decode(e, text)
	if meta := e.FieldByName("HTTPMeta"); meta.Kind() == reflect.Struct {
		set(meta, "Request", resp.Request)
		set(meta, "Response", resp)
	}
	return true
}

// fillGAPIC hides the error from the client's own retry loop, which looks for it in the same way as
// the user does, and repeats a 503 for as long as it finds one.
func fillGAPIC(target reflect.Value, resp *http.Response, body []byte) bool {
	if calledFrom("github.com/googleapis/gax-go/v2.") {
		return false
	}
	e, ok := allocate(target, "google.golang.org/api/googleapi", "Error")
	if ok {
		decode(e, []byte(gjson.GetBytes(body, "error").Raw))
		set(e, "Code", resp.StatusCode)
		set(e, "Body", string(body))
		set(e, "Header", resp.Header)
	}
	return ok
}

// calledFrom reports whether one of the nearest callers has a name that starts with prefix.
func calledFrom(prefix string) bool {
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for {
		frame, more := frames.Next()
		if strings.HasPrefix(frame.Function, prefix) {
			return true
		}
		if !more {
			return false
		}
	}
}

// allocate points target at a new struct and returns that struct, if target is a pointer to a
// struct whose package path contains pkg and whose name ends in name.
func allocate(target reflect.Value, pkg, name string) (reflect.Value, bool) {
	if target.Kind() != reflect.Pointer {
		return reflect.Value{}, false
	}
	t := target.Type().Elem()
	if t.Kind() != reflect.Struct || !strings.Contains(t.PkgPath(), pkg) || !strings.HasSuffix(t.Name(), name) {
		return reflect.Value{}, false
	}
	target.Set(reflect.New(t))
	return target.Elem(), true
}

// set skips a field that this version of the SDK lacks, or has with another type.
func set[T any](e reflect.Value, name string, value T) {
	if field := e.FieldByName(name); field.CanSet() && field.Type() == reflect.TypeFor[T]() {
		field.Set(reflect.ValueOf(value))
	}
}

// decode fills the fields that the JSON gives. One that does not fit stays empty, which is better
// than hiding the status with it.
func decode(e reflect.Value, text []byte) {
	_ = json.Unmarshal(text, e.Addr().Interface())
}
