package classify

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"
)

// GoError reads an error from any library, which was returned at now. An ordinary error, a
// cancellation and nil give the zero Failure.
func (c Classifier) GoError(err error, now time.Time) Failure {
	all, finite := walk(err)
	if len(all) == 0 {
		return Failure{}
	}
	if !finite {
		if f, ok := c.typedStop(all); ok {
			return f
		}
		f, _ := c.exposedFailure(expose(all[:maxDepth]), "", now)
		return f
	}
	f, _ := c.classifyTree(err, now)
	return f
}

// classifyTree reports whether it knew the error. A cancellation is known, and has no class.
func (c Classifier) classifyTree(err error, now time.Time) (Failure, bool) {
	chain, members := []error{err}, unwrap(err)
	for len(members) == 1 {
		chain, members = append(chain, members[0]), unwrap(members[0])
	}
	if f, ok := c.typedStop(chain); ok {
		return f, true
	}
	if len(members) == 0 {
		if f, ok := c.anyStop(err); ok {
			return f, true
		}
	}
	x, text := expose(chain), textOf(err)
	if f, ok := c.exposedFailure(x, text, now); ok {
		return f, true
	}
	if f, ok := c.classifyJoined(members, now); ok {
		return f, true
	}
	if chainHas(chain, context.Canceled) {
		return Failure{}, true
	}
	if onNetwork(chain) {
		return networkFailure(chain), true
	}
	// A wrapper may leave out the text of what it wraps.
	if inner := textOf(chain[len(chain)-1]); x.llmCode != "" && statusInText(clip(inner)) != 0 {
		text = inner // langchaingo's own words are only its guess at this
	} else if !strings.Contains(text, inner) {
		text += "\n" + inner
	}
	f := c.textFailure(x, text, now)
	return f, f.Class != ""
}

// classifyJoined lets a failure that no retry cures win, then a cancellation, then the longest wait.
func (c Classifier) classifyJoined(members []error, now time.Time) (worst Failure, known bool) {
	unsent := true
	for _, member := range members {
		f, ok := c.classifyTree(member, now)
		switch {
		case !ok:
			continue // often a sentinel that only labels its neighbour
		case f.Class != "" && !f.Class.Transient():
			f.Unsent = false // another member may have been sent
			return f, true
		case !known, worst.Class != "" && (f.Class == "" || f.ReadyAt.After(worst.ReadyAt)):
			worst, known = f, true
		}
		unsent = unsent && f.Unsent
	}
	worst.Unsent = worst.Unsent && unsent
	return worst, known
}

// exposedFailure classifies an error that exposes a status, or the body of an error in a stream.
func (c Classifier) exposedFailure(x exposed, text string, now time.Time) (Failure, bool) {
	var f Failure
	switch {
	case x.Status >= 400:
		if len(x.Body) == 0 {
			x.Body = x.envelope(text)
		}
		f = c.Reply(x.Reply, now)
	case len(x.Body) > 0:
		f = c.Reply(x.Reply, now)
	}
	return x.withHint(f, now), f.Class != ""
}

// notAReply is a status under which only added rules and exact codes match.
const notAReply = -1

// providerPhrases are too specific to be in a tool's ordinary error.
const providerPhrases terms = "rate limit exceeded|rate limit reached|rate limited|too many requests|exceeded your current quota|" +
	"insufficient quota|credit balance is too low|maximum context length|context length exceeded|prompt is too long|" +
	"model is overloaded|overloaded error|rate limit error|throttling exception|invalid api key|incorrect api key"

// ollamaBusy is in the text of Ollama's 503, whose status langchaingo's client drops.
const ollamaBusy = "maximum pending requests exceeded"

// Errors that name a status in their own way: gRPC's text, and langchaingo's codes.
var (
	grpcPattern   = lazily(`rpc error: code = (\w+)`)
	namedStatuses = []struct {
		names  terms
		status int
	}{
		{"ResourceExhausted|rate_limit", http.StatusTooManyRequests},
		{"Unavailable|provider_unavailable", http.StatusServiceUnavailable},
		{"Internal", http.StatusInternalServerError},
		{"Unauthenticated|authentication", http.StatusUnauthorized},
		{"PermissionDenied", http.StatusForbidden},
		{"InvalidArgument|invalid_request", http.StatusBadRequest},
		{"NotFound|resource_not_found", http.StatusNotFound},
		{"Unimplemented|not_implemented", http.StatusNotImplemented},
	}
)

// textFailure is the last resort. Prose is read only once something shows that the text is a
// server's, because a tool's own errors talk of limits and timeouts too.
func (c Classifier) textFailure(x exposed, text string, now time.Time) Failure {
	x.Status, x.Body = statusInText(clip(text)), []byte(text)
	named, name := x.Status, x.llmCode
	if m := grpcPattern().FindStringSubmatch(text); m != nil {
		name = m[1]
	}
	for _, status := range [...]int{http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout} {
		if x.Status == 0 && strings.HasSuffix(text, http.StatusText(status)) {
			x.Status = status
		}
	}
	for _, s := range namedStatuses {
		if x.Status == 0 && s.names.has(name) {
			x.Status = s.status
		}
	}
	e := newEvidence(x.Reply)
	e.addMessage(text)
	for _, code := range x.codes {
		e.addField("code", code)
	}
	e.conclude()

	if x.Status == 0 && !x.fromSDK && !e.soundsLikeProvider() {
		e.status = notAReply
	}
	f := c.judge(e, now)
	if f.Class == "" {
		f = unnamedFailure(e, name, x, now)
	}
	if f.Class != "" {
		f.Status = named
	} else if strings.Contains(text, ollamaBusy) {
		f = Failure{Class: Unavailable, Rule: "server busy", Status: http.StatusServiceUnavailable}
	}
	return x.withHint(f, now)
}

// soundsLikeProvider reports whether text with no status quotes an error body or a provider's words.
func (e *evidence) soundsLikeProvider() bool {
	enveloped := e.fields.get("message") != "" && len(e.codes) > 0
	return enveloped || e.says(phrase{providerPhrases})
}

// unnamedFailure classifies an error that has no counterpart among the statuses.
func unnamedFailure(e *evidence, name string, x exposed, now time.Time) Failure {
	switch name {
	case "quota_exceeded":
		return e.failure(&meaning{name: "error code", class: Quota}, now)
	case "content_filter":
		return Failure{Class: Content, Rule: "error code"}
	case "token_limit":
		return Failure{Class: TooLarge, Rule: "error code"}
	case "timeout", "DeadlineExceeded":
		return Failure{Class: Unavailable, Rule: "timeout", Silent: true}
	}
	if f := networkInText(e.lower); f.Class != "" {
		f.Unsent = false // the text may be a server's, about its own upstream
		return f
	}
	if x.wait > 0 || x.at.After(now) {
		return Failure{Class: Throttled, Rule: "retry hint"}
	}
	return Failure{}
}

// withHint adds the wait that the error gives through a method or field.
func (x exposed) withHint(f Failure, now time.Time) Failure {
	wait := cmp.Or(x.wait, x.at.Sub(now))
	curable, believable := f.Class.Transient() || f.Class == Quota, wait > 0 && wait <= maxHint
	if curable && believable && now.Add(wait).After(f.ReadyAt) {
		f.ReadyAt, f.ReadySource = now.Add(wait), "the error's RetryAfter"
	}
	return f
}
