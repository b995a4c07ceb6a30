package transport

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/internal/deliver"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/policy"
)

// heedAdvice applies to a classified error reply what the providers' SDKs take from one: the server's
// own word on retrying, and, if conflictsPass, that a 409 is a lock which will be released.
func heedAdvice(r *loop.Result, table *policy.Table, reply policy.Reply, conflictsPass bool) {
	var rule string
	switch advice, class := reply.Header.Get("X-Should-Retry"), r.Failure.Class; {
	case advice == "false":
		r.Final = true
		return
	case class.Transient(), class.RateLimit(): // a spent quota's own time is better advice
		return
	case advice == "true":
		rule = "x-should-retry"
	case conflictsPass && reply.Status == http.StatusConflict && class == policy.Invalid:
		rule = "conflict"
	default:
		return
	}
	// As the last rule, it yields to the user's own, and the reply's wait is read as usual.
	advised := policy.Table{Rules: append(slices.Clip(table.Rules), policy.Rule{
		Name: rule, Class: policy.Unavailable, Narrow: true, Match: func(policy.Reply) bool { return true },
	})}
	r.Failure = advised.Classify(reply, time.Now())
}

// countRetries returns h with its client's count of retries raised by n, so that the provider sees
// each retry as one. earlier is how many attempts came before the client's own latest. A header that a
// signature covers is left alone.
func countRetries(h http.Header, n, earlier int) http.Header {
	const stainless, aws = "X-Stainless-Retry-Count", "Amz-Sdk-Request"
	unsigned := func(name string) bool { return !strings.Contains(h.Get("Authorization"), strings.ToLower(name)) }
	h = h.Clone()
	if count, err := strconv.Atoi(h.Get(stainless)); err == nil && unsigned(stainless) {
		h.Set(stainless, strconv.Itoa(max(count, earlier)+n))
	}
	if attempt, limit := deliver.AWSAttempt(h); attempt > 0 && unsigned(aws) {
		attempt = max(attempt, earlier+1) + n
		h.Set(aws, fmt.Sprintf("attempt=%d; max=%d", attempt, max(attempt, limit)))
	}
	return h
}
