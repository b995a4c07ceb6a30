package policy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"
)

// A Notice is what an end user is told of a stop. Its JSON is the body that [Blocker.ServeHTTP] sends,
// so a stream that has already sent its headers can end with the same value as an event.
type Notice struct {
	// Status is the HTTP status that fits the stop. It is not part of the JSON.
	Status int `json:"-"`
	// Scope is "short", "daily", "longer" or "unknown" for a limit, and otherwise empty.
	Scope string `json:"scope"`
	// Message is a sentence or two for a person. It is our own: it holds no provider's text, and does
	// not name a model, a step, a tenant, or the state of the operator's key or balance.
	Message string `json:"message"`
	// ReadyAt is when to come back, rounded up to a second, or zero if that is unknown.
	ReadyAt time.Time `json:"ready_at"`
	// Alternate names a provider that was not tried, and AlternateLabel is its name for people.
	Alternate      string `json:"alternate"`
	AlternateLabel string `json:"alternate_label"`
}

// MarshalJSON writes every field on one line, with null for one that is empty.
func (n Notice) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Scope          *string    `json:"scope"`
		Message        string     `json:"message"`
		ReadyAt        *time.Time `json:"ready_at"`
		Alternate      *string    `json:"alternate"`
		AlternateLabel *string    `json:"alternate_label"`
	}{orNull(n.Scope), n.Message, orNull(n.ReadyAt), orNull(n.Alternate), orNull(n.AlternateLabel)})
}

func orNull[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

// The scopes say how long a limit lasts.
const (
	scopeShort   = "short"
	scopeDaily   = "daily"
	scopeLonger  = "longer"
	scopeUnknown = "unknown"
)

// Notice returns what to tell an end user of the stop. A provider's limit, or a budget that resets,
// has the status 429.
func (b *Blocker) Notice() (n Notice) {
	n.Status, n.Message = b.outcome()
	wait := time.Until(b.ReadyAt)
	if n.Status == http.StatusTooManyRequests {
		n.Scope = b.scope(wait)
		n.Message = b.limitMessage(n.Scope)
	}
	if n.Status == http.StatusTooManyRequests || n.Status == http.StatusServiceUnavailable {
		if b.ReadyAt.IsZero() {
			n.Message += " How long this will last is not known."
		} else {
			n.ReadyAt = b.ReadyAt.Add(time.Second - 1).Truncate(time.Second).UTC()
			n.Message += " Try again in " + spoken(wait) + "."
		}
	}
	// Another provider would not mend a budget, and could repeat a write.
	if b.Alternate != "" && b.Stop != StopBudget && n.Status != http.StatusConflict {
		n.Alternate, n.AlternateLabel = b.Alternate, cmp.Or(b.AlternateLabel, b.Alternate)
	}
	return n
}

// NoticeOf is [Blocker.Notice] for any error. One that holds no stop gets a 500, or a 504 if a deadline
// has passed, and its text is not shown.
func NoticeOf(err error) Notice {
	b, ok := AsBlocker(err)
	if !ok {
		b = new(Blocker)
		if errors.Is(err, context.DeadlineExceeded) {
			b.Stop = StopDeadline
		}
	}
	return b.Notice()
}

// ServeHTTP tells an end user of the stop: it sends the status and the JSON of its [Notice]. If that has
// a ready time, so has Retry-After, rounded up so that a caller who obeys it is never early.
func (b *Blocker) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	h, n := w.Header(), b.Notice()
	h.Del("Content-Length")
	h.Del("Retry-After")
	h.Set("Content-Type", "application/json")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	if !n.ReadyAt.IsZero() {
		h.Set("Retry-After", strconv.FormatInt(unitsIn(time.Until(b.ReadyAt), time.Second), 10))
	}
	w.WriteHeader(n.Status)
	_ = json.NewEncoder(w).Encode(n) // the client has gone, and nobody is left to tell
}

// outcome returns the status, and the message for any but a limit. The stop comes before the class,
// which is only that of the last failure.
func (b *Blocker) outcome() (status int, message string) {
	switch {
	case b.Stop == StopInDoubt: // not a 5xx, which clients and proxies repeat
		return http.StatusConflict, "Your request may or may not have gone through. Check before you send it again."
	case b.Stop == StopDiverged:
		return http.StatusConflict, "Your request differs from an earlier one that has partly gone through."
	case b.Stop == StopBusy:
		return http.StatusConflict, "Your request is already being worked on."
	case b.Stop == StopBudget && b.ReadyAt.IsZero():
		return http.StatusServiceUnavailable, "The service cannot finish your request within its limits."
	case b.Stop == StopBudget, b.Class.RateLimit():
		return http.StatusTooManyRequests, ""
	case b.Stop == StopDeadline && b.ReadyAt.IsZero():
		return http.StatusGatewayTimeout, "Your request took too long, and was stopped."
	case b.Class == Unavailable:
		return http.StatusServiceUnavailable, "The service is unavailable."
	case b.Class == Truncated:
		return http.StatusBadGateway, "The answer was cut short. Please try again."
	case b.Class == TooLarge:
		return http.StatusRequestEntityTooLarge, "Your request is too long. Shorten it and try again."
	case b.Class == Content:
		return http.StatusUnprocessableEntity, "Your request was declined because of its content."
	default: // a bad key or a bad request is the operator's, so a 401 or a 400 would blame the wrong party
		return http.StatusInternalServerError, "Something went wrong on our side."
	}
}

const (
	day = 24 * time.Hour
	// longestDay is a day on which the clocks go back.
	longestDay = 25 * time.Hour
)

// scope goes by the limit's window, and by the wait where that is longer or the window is unknown.
func (b *Blocker) scope(wait time.Duration) string {
	switch {
	case b.Window > day || wait > longestDay:
		return scopeLonger
	case b.Window == day || wait > time.Hour:
		return scopeDaily
	case b.Class == Throttled && b.Stop != StopBudget:
		return scopeShort
	case b.Window > 0 && (b.Window <= time.Hour || !b.ReadyAt.IsZero()): // it lifts within the hour
		return scopeShort
	case b.ReadyAt.IsZero():
		return scopeUnknown
	default:
		return scopeDaily
	}
}

func (b *Blocker) limitMessage(s string) string {
	switch {
	case s == scopeShort:
		return "There are too many requests right now."
	case s == scopeDaily && b.Window == day:
		return "The daily usage limit has been reached."
	default:
		return "The usage limit has been reached."
	}
}

// spoken gives a wait in words, rounded up.
func spoken(wait time.Duration) string {
	unit, name := time.Second, "second"
	switch {
	case wait > 2*day:
		unit, name = day, "day"
	case wait > 2*time.Hour:
		unit, name = time.Hour, "hour"
	case wait > 2*time.Minute:
		unit, name = time.Minute, "minute"
	}
	n := unitsIn(wait, unit)
	if n > 1 {
		name += "s"
	}
	return strconv.FormatInt(n, 10) + " " + name
}

// unitsIn rounds up, and to at least 1, so that a time just past does not invite a tight loop.
func unitsIn(wait, unit time.Duration) int64 { return int64((max(wait, 1)-1)/unit) + 1 }
