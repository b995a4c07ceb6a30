package deliver

import (
	"net/http"
	"reflect"
	"runtime"
	"strings"

	"github.com/tidwall/gjson"
)

// fantasy repeats a call whose error holds a retryable status or a net.Error, whatever x-should-retry
// says, and has no way to be told not to. So a stop shows neither to fantasy's own code, and shows
// everyone else the error that fantasy would have made.

const fantasyModule = "charm.land/fantasy"

func byFantasyAnthropic(req *http.Request) bool {
	return strings.HasPrefix(req.UserAgent(), "Charm-Fantasy/") && req.Header.Get("Anthropic-Version") != ""
}

// fantasyRetries is the rule of fantasy's ProviderError.IsRetryable, which is that of genai's Interactions.
var fantasyRetries = interactionsRetries

// askedByFantasy reports whether it is fantasy that has called errors.As or errors.Is on a stop.
func askedByFantasy() bool {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for {
		frame, more := frames.Next()
		onTheWay := strings.HasPrefix(frame.Function, "errors.") || strings.Contains(frame.Function, "/internal/deliver.")
		if !onTheWay || !more {
			return strings.HasPrefix(frame.Function, fantasyModule)
		}
	}
}

// unlessFantasy returns the error that an Unwrap method may show its caller.
func unlessFantasy(err error) error {
	if askedByFantasy() {
		return nil
	}
	return err
}

func (e *stopError) Unwrap() error { return unlessFantasy(e.error) }

// FromTool returns a tool's stop in a form that no framework retries. A streaming fantasy agent would
// take the whole turn again.
func FromTool(stop error) error { return &toolError{stop} }

type toolError struct{ error }

func (e *toolError) Unwrap() error { return unlessFantasy(e.error) }

func fillFantasy(target reflect.Value, resp *http.Response, body []byte) bool {
	e, ok := allocate(target, fantasyModule, "ProviderError")
	if ok {
		set(e, "Message", gjson.GetBytes(body, "error.message").String())
		set(e, "StatusCode", resp.StatusCode)
		set(e, "ResponseBody", body)
	}
	return ok
}
