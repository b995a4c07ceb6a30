package policy

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"time"
)

// A notice is what an end user is told of a stop. Each field is always present, and null when it is
// unknown or does not apply.
type notice struct {
	Scope          *scope     `json:"scope"`
	Message        string     `json:"message"`
	ReadyAt        *time.Time `json:"ready_at"`
	Alternate      *string    `json:"alternate"`
	AlternateLabel *string    `json:"alternate_label"`
}

// A scope is how long a limit lasts.
type scope string

const (
	scopeShort   scope = "short"
	scopeDaily   scope = "daily"
	scopeLonger  scope = "longer"
	scopeUnknown scope = "unknown"
)

// ServeHTTP tells an end user of the stop, as JSON with these fields:
//
//	scope            "short", "daily", "longer" or "unknown" for a limit, and otherwise null
//	message          a sentence or two for a person
//	ready_at         when to come back, in RFC 3339, or null if that is unknown
//	alternate        the name of a provider that was not tried, or null
//	alternate_label  its name for people, or null
//
// A provider's limit, or a budget that resets, is a 429. Other stops get a status that fits them.
// Retry-After and ready_at are rounded up, so that a caller who obeys them is never early.
//
// The message is our own. It holds no provider's text, and does not name a model, a step, or the
// state of the operator's key or balance.
func (b *Blocker) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	h := w.Header()
	h.Del("Content-Length")
	h.Del("Retry-After")
	h.Set("Content-Type", "application/json")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")

	var n notice
	status, message := b.outcome()
	wait := time.Until(b.ReadyAt)
	if status == http.StatusTooManyRequests {
		n.Scope = new(b.scope(wait))
		message = b.limitMessage(*n.Scope)
	}
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		if b.ReadyAt.IsZero() {
			message += " How long this will last is not known."
		} else {
			n.ReadyAt = new(b.ReadyAt.Add(time.Second - 1).Truncate(time.Second).UTC())
			h.Set("Retry-After", strconv.FormatInt(unitsIn(wait, time.Second), 10))
			message += " Try again in " + spoken(wait) + "."
		}
	}
	// Another provider would not mend a budget, and could repeat a write.
	if b.Alternate != "" && b.Stop != StopBudget && status != http.StatusConflict {
		n.Alternate, n.AlternateLabel = &b.Alternate, new(cmp.Or(b.AlternateLabel, b.Alternate))
	}
	n.Message = message
	w.WriteHeader(status)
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
func (b *Blocker) scope(wait time.Duration) scope {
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

func (b *Blocker) limitMessage(s scope) string {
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
