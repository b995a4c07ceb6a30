package classify

import (
	"cmp"
	"encoding/json"
	"net/http"
	"reflect"
	"strconv"
	"time"
)

// exposed is what a chain of errors shows of the reply behind it. SDKs' types are read by the
// names of their methods and fields, so that none has to be imported.
type exposed struct {
	Reply
	message string
	codes   []string
	details json.RawMessage
	// llmCode is langchaingo's guess at the kind of error, made from the text.
	llmCode string
	// fromSDK marks an error that has the shape of a provider's, though it may have no status.
	fromSDK bool

	wait time.Duration
	at   time.Time
}

// expose lets the outermost error that has a fact give it.
func expose(chain []error) (x exposed) {
	for _, err := range chain {
		guarded(func() { x.readFields(reflect.Indirect(reflect.ValueOf(err))) })
		guarded(func() { x.readMethods(err) })
	}
	return x
}

func (x *exposed) setStatus(status int) {
	if x.Status == 0 && status >= 400 && status <= 599 {
		x.Status = status
	}
}

func (x *exposed) setBody(body []byte) {
	if len(x.Body) == 0 {
		x.Body = body
	}
}

func (x *exposed) setResponse(r *http.Response) {
	if r == nil {
		return
	}
	x.setStatus(r.StatusCode)
	if x.Header == nil {
		x.Header = r.Header
	}
	if r.Request != nil && r.Request.URL != nil {
		x.Host = cmp.Or(x.Host, r.Request.URL.Host)
	}
}

func (x *exposed) readMethods(err error) {
	switch err := err.(type) {
	case interface{ RetryAfter() time.Duration }:
		x.wait = cmp.Or(x.wait, err.RetryAfter())
	case interface{ RetryAfter() (time.Duration, bool) }:
		if wait, ok := err.RetryAfter(); ok {
			x.wait = cmp.Or(x.wait, wait)
		}
	case interface{ RetryAfter() time.Time }:
		x.at = cmp.Or(x.at, err.RetryAfter())
	}
	if err, ok := err.(interface{ RawJSON() string }); ok { // openai-go and anthropic
		x.setBody([]byte(err.RawJSON()))
	}
	if err, ok := err.(interface {
		ErrorCode() string
		ErrorMessage() string
	}); ok { // smithy
		x.codes, x.message, x.fromSDK = append(x.codes, err.ErrorCode()), cmp.Or(x.message, err.ErrorMessage()), true
	}
	switch err := err.(type) {
	case interface{ HTTPStatusCode() int }:
		x.setStatus(err.HTTPStatusCode())
	case interface{ StatusCode() int }:
		x.setStatus(err.StatusCode())
	case interface{ HTTPStatus() int }:
		x.setStatus(err.HTTPStatus())
	case interface{ HTTPCode() int }:
		x.setStatus(err.HTTPCode())
	}
}

func (x *exposed) readFields(v reflect.Value) {
	if v.Kind() != reflect.Struct {
		return
	}
	for _, name := range [...]string{"StatusCode", "HTTPStatusCode", "HTTPStatus", "Status"} {
		status, _ := fieldAs[int](v, name)
		x.setStatus(status)
	}
	for _, name := range [...]string{"Response", "RawResponse"} {
		r, _ := fieldAs[*http.Response](v, name)
		if wrapper := reflect.Indirect(fieldNamed(v, name)); r == nil && wrapper.Kind() == reflect.Struct {
			r, _ = fieldAs[*http.Response](wrapper, "Response") // smithy
		}
		x.setResponse(r)
	}
	for _, name := range [...]string{"Header", "Headers"} {
		if header, ok := fieldAs[http.Header](v, name); ok && x.Header == nil {
			x.Header = header
		}
	}
	wait, _ := fieldAs[time.Duration](v, "RetryAfter")
	if wait >= time.Millisecond { // anything less is a count of some other unit
		x.wait = cmp.Or(x.wait, wait)
	}
	x.readContent(v)
}

// readContent reads fields whose names are common in other errors too, so it goes by their company.
func (x *exposed) readContent(v reflect.Value) {
	details := fieldNamed(v, "Details")
	if code, ok := fieldAs[string](v, "Code"); ok && details.IsValid() && fieldNamed(v, "Provider").IsValid() {
		x.llmCode = cmp.Or(x.llmCode, code)
		return
	}
	status, google := fieldAs[int](v, "Code")
	if google = google && details.Kind() == reflect.Slice; google { // genai and googleapi
		x.setStatus(status)
		x.details, _ = json.Marshal(details.Interface()) // left out if it cannot be encoded
	}
	// genai has no status if the body names none, nor has go-openai in a stream.
	goOpenAI := fieldNamed(v, "HTTPStatusCode").IsValid() && fieldNamed(v, "Type").IsValid()
	statusless := goOpenAI || google && status == 0
	if x.Status == 0 && !statusless {
		return
	}
	x.fromSDK = true
	if body, ok := fieldAs[string](v, "Body"); ok {
		x.setBody([]byte(body))
	} else if body, ok := fieldAs[[]byte](v, "Body"); ok {
		x.setBody(body)
	}
	message, _ := fieldAs[string](v, "Message")
	x.message = cmp.Or(x.message, message)
	for _, name := range [...]string{"Code", "Type", "Status"} {
		if code, ok := fieldAs[string](v, name); ok {
			x.codes = append(x.codes, code)
		} else if n, ok := fieldAs[int](v, name); ok {
			x.codes = append(x.codes, strconv.Itoa(n))
		}
	}
}

// fieldNamed returns the value in an exported field, or the zero Value.
func fieldNamed(v reflect.Value, name string) reflect.Value {
	f, ok := v.Type().FieldByName(name)
	if !ok {
		return reflect.Value{}
	}
	value, err := v.FieldByIndexErr(f.Index)
	if err != nil || !value.CanInterface() {
		return reflect.Value{}
	}
	if value.Kind() == reflect.Interface {
		return value.Elem()
	}
	return value
}

// fieldAs also accepts a named type of T's kind.
func fieldAs[T any](v reflect.Value, name string) (value T, ok bool) {
	f, want := fieldNamed(v, name), reflect.TypeFor[T]()
	if f.Kind() != want.Kind() || !f.CanConvert(want) {
		return value, false
	}
	return reflect.TypeAssert[T](f.Convert(want))
}

// envelope rebuilds an error body from the parts that an SDK kept.
func (x exposed) envelope(text string) []byte {
	body, _ := json.Marshal(struct { // strings and encoded JSON always encode
		Message string          `json:"message"`
		Codes   []string        `json:"code"`
		Details json.RawMessage `json:"details"`
	}{cmp.Or(x.message, text), x.codes, x.details})
	return body
}
