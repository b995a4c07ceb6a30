package classify

import (
	"net/http"
	"slices"
)

// A meaning is a built-in rule. It matches under its statuses if the error has one of its codes,
// says one of its phrases or passes its test, unless the error also says something that rules
// it out. With no code, phrase or test, the status is enough.
type meaning struct {
	name  string
	class Class
	// under says which statuses can have this meaning. The default is ambiguous.
	under func(status int) bool

	codes  terms // squashed
	says   []phrase
	test   func(*evidence) bool
	unless terms

	shared, narrow bool
	// fixed keeps the class whatever the length of the wait.
	fixed bool
	// loose marks evidence that passing failures have been seen to share.
	loose bool
	// yields marks a wording that counts for nothing in a 5xx which expects another try.
	yields bool
	// added marks a user's own rule, which is believed.
	added bool
}

// meanings is tried in order: misleading wordings, then exact codes, then prose, then the status.
var meanings = slices.Concat(disguises, exactCodes, gatewayFaults, limitMeanings, yielding(requestMeanings), transientMeanings, statusMeanings)

func yielding(meanings []meaning) []meaning {
	for i := range meanings {
		meanings[i].yields = true
	}
	return meanings
}

// expectsRetry reports whether a server has failed, and says that the failure will pass.
func (e *evidence) expectsRetry() bool {
	if !serverFault(e.status) {
		return false
	}
	return e.headers.get("retryafter|retryafterms") != "" ||
		e.says(phrase{"temporar|please retry|something went wrong"}, phrase{"try again|retry", "later|shortly|moment|second|minute"})
}

func (m *meaning) matches(e *evidence) bool {
	under := m.under
	if under == nil {
		under = ambiguous
	}
	if !under(e.status) {
		return false
	}
	if m.codes == "" && m.says == nil && m.test == nil {
		return true
	}
	if !m.shownBy(e) || m.yields && e.expectsRetry() {
		return false
	}
	return m.unless == "" || !e.says(phrase{m.unless})
}

func (m *meaning) shownBy(e *evidence) bool {
	if e.hasCode(m.codes) || e.says(m.says...) {
		return true
	}
	return m.test != nil && m.test(e)
}

// ambiguous statuses are those that providers use for more than one class of failure.
func ambiguous(status int) bool {
	return retryable(status) || is(400, 401, 402, 403, 406, 412, 413, 422, 424, 451)(status)
}

// retryable statuses are transient unless the body says otherwise. 0 is an error with no status.
func retryable(status int) bool {
	return is(0, http.StatusRequestTimeout, http.StatusTooManyRequests)(status) || serverFault(status)
}

func serverFault(status int) bool {
	return status >= 500 && status != http.StatusNotImplemented && status != http.StatusHTTPVersionNotSupported
}

// limiting statuses are those under which a short rate limit may come, which is nearly all.
func limiting(status int) bool { return retryable(status) || status/100 == 4 }

// aboutRequest leaves out 429, whose messages talk of tokens and sizes when they mean a rate.
func aboutRequest(status int) bool { return ambiguous(status) && status != http.StatusTooManyRequests }

func notServerFault(status int) bool { return ambiguous(status) && status < 500 }

func anyStatus(int) bool { return true }

func is(statuses ...int) func(int) bool {
	return func(status int) bool { return slices.Contains(statuses, status) }
}

var statusMeanings = []meaning{
	// An error inside a 200 often has only the name of a status.
	{name: "auth type", class: Auth, loose: true, under: is(0), codes: "authenticationerror|permissionerror|unauthenticated|permissiondenied|accessdeniedexception|unauthorized|forbidden"},
	{
		name: "invalid type", class: Invalid, under: is(0),
		codes: "invalidrequesterror|invalidrequest|invalidargument|invalidparameter|invalidprompt|badrequest|badrequesterror|validationexception|validation|" +
			"validationerror|notfound|notfounderror|resourcenotfoundexception|failedprecondition|unimplemented|notsupportederror|outofrange",
		says: []phrase{{"invalid|unsupported", "param|argument|image|request|input|value"}},
	},
	{
		name: "server type", class: Unavailable, under: is(0),
		codes: "servererror|apierror|internalerror|internalservererror|internalserverexception|internal|unavailable|serviceunavailable|" +
			"serviceunavailableexception|deadlineexceeded|timeouterror|providerunavailable",
	},

	{name: "status 429", class: Throttled, under: is(http.StatusTooManyRequests)},
	{name: "status 402", class: Billing, loose: true, under: is(http.StatusPaymentRequired)},
	{name: "status 401 or 403", class: Auth, loose: true, under: is(http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired)},
	{name: "status 413", class: TooLarge, under: is(http.StatusRequestEntityTooLarge)},
	{name: "status 529", class: Unavailable, under: is(statusOverloaded), shared: true},
	{name: "status 408 or 5xx", class: Unavailable, under: func(s int) bool { return s == http.StatusRequestTimeout || serverFault(s) }},
	{name: "other status", class: Invalid, under: func(s int) bool { return s >= 400 }},
}
