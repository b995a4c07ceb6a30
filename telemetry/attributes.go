package telemetry

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/retrywise-go/retrywise/internal/journal"
	"github.com/retrywise-go/retrywise/internal/redact"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

const (
	keyErrorType attribute.Key = "error.type"
	keyTaskID    attribute.Key = "retrywise.task.id"
	keyAttemptID attribute.Key = "retrywise.attempt.id"
	keyAttempts  attribute.Key = "retrywise.attempts"
	keyCause     attribute.Key = "retrywise.cause"
	keyCharge    attribute.Key = "retrywise.charge"
	keyClass     attribute.Key = "retrywise.class"
	keyCost      attribute.Key = "retrywise.cost_usd"
	keyReadyAt   attribute.Key = "retrywise.ready_at"
	keyReason    attribute.Key = "retrywise.reason"
	keyStop      attribute.Key = "retrywise.stop"
	keyTokens    attribute.Key = "retrywise.tokens"
)

// other is the conventions' stand-in for a value outside a known set.
const other = "_OTHER"

// A program can make up values of these types, so only the known ones become labels.
var (
	classes = []policy.Class{
		policy.Throttled, policy.Unavailable, policy.Truncated, policy.Quota, policy.Billing,
		policy.Auth, policy.Invalid, policy.TooLarge, policy.Content,
	}
	stops = []policy.Stop{
		policy.StopTerminal, policy.StopAttempts, policy.StopWait, policy.StopDeadline, policy.StopBudget,
		policy.StopRepeat, policy.StopInDoubt, policy.StopDiverged, policy.StopBusy,
	}
	reasons = []task.Reason{task.Backoff, task.Regeneration, task.Correction, task.Verification, task.Declared, task.Race}
)

func oneOf[T ~string](v T, known []T) string {
	if v != "" && !slices.Contains(known, v) {
		return other
	}
	return string(v)
}

// clean also makes s valid UTF-8, without which an OTLP exporter drops its whole batch.
func clean(s string) string { return redact.Printable(journal.Clip(s)) }

// attributes leaves out each value that is zero.
type attributes []attribute.KeyValue

func (a *attributes) text(key attribute.Key, s string) {
	if s != "" {
		*a = append(*a, key.String(clean(s)))
	}
}

func (a *attributes) count(key attribute.Key, n int64) {
	if n > 0 {
		*a = append(*a, key.Int64(n))
	}
}

func (a *attributes) time(key attribute.Key, t time.Time) {
	if !t.IsZero() {
		*a = append(*a, key.String(t.UTC().Format(time.RFC3339Nano)))
	}
}

// charge uses our own names. Only a call has gen_ai.usage, so that a sum over spans is right.
func (a *attributes) charge(of *task.Attempt) {
	a.text(keyCharge, string(of.Charge))
	a.count(keyTokens, of.Tokens)
	if of.Priced {
		*a = append(*a, keyCost.Float64(of.Cost.USD()))
	}
}

// stopType is the error.type of a stop, or "" for nil.
func stopType(b *policy.Blocker) string {
	if b == nil {
		return ""
	}
	return cmp.Or(oneOf(b.Class, classes), oneOf(b.Stop, stops), other)
}

// fail marks a span as an error, with its stop if it has one.
func fail(span trace.Span, errorType string, b *policy.Blocker) {
	attrs, description := attributes{keyErrorType.String(errorType)}, ""
	if b != nil {
		attrs.text(keyStop, string(b.Stop))
		attrs.time(keyReadyAt, b.ReadyAt)
		description = clean(redact.Credentials(b.Error()))
	}
	span.SetAttributes(attrs...)
	span.SetStatus(codes.Error, description)
}
