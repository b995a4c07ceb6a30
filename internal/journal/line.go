// Package journal is the journal's format: it writes one event as a line of JSON, and finds such
// lines again among whatever else a log holds.
package journal

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/policy"
)

// Version is the version of the format. Adding a field or an event does not change it.
const Version = 1

// marker starts each line. No JSON string can hold it, since its quotes would be escaped.
const marker = `{"journal":"retrywise"`

// The events.
const (
	TaskStart = "task_start"
	TaskEnd   = "task"
	Attempt   = "attempt"
	LateUsage = "usage"
	Wait      = "wait"
	Hold      = "hold"
	Fallback  = "fallback"
	Replay    = "replay"
	Stop      = "stop"
)

// The charges of an attempt that cost nothing, and of one whose outcome is not known.
const (
	Free    = "free"
	Unknown = "unknown"
)

// A Line is one event. docs/design/journal.md describes each field.
type Line struct {
	// ID is set by [Read]. [Line.Encode] derives it from the rest.
	ID    uint64    `json:"-"`
	Event string    `json:"event"`
	Time  time.Time `json:"time"`

	Task     string `json:"task,omitempty"`
	TaskName string `json:"task_name,omitempty"`
	Parent   string `json:"parent,omitempty"`
	Outcome  string `json:"outcome,omitempty"`

	Call      budget.AttemptID `json:"call,omitempty"`
	Attempt   budget.AttemptID `json:"attempt,omitempty"`
	Within    budget.AttemptID `json:"within,omitempty"`
	Number    int              `json:"number,omitempty"`
	Step      string           `json:"step,omitempty"`
	Op        string           `json:"op,omitempty"`
	Model     string           `json:"model,omitempty"`
	Host      string           `json:"host,omitempty"`
	Provider  string           `json:"provider,omitempty"`
	Signature string           `json:"signature,omitempty"`
	Prompt    string           `json:"prompt_hash,omitempty"`

	Start  time.Time `json:"start,omitzero"`
	Waited Duration  `json:"waited_ms,omitempty"`
	Took   Duration  `json:"took_ms,omitempty"`
	Reason string    `json:"reason,omitempty"`
	Change string    `json:"change,omitempty"`

	Class       policy.Class `json:"class,omitempty"`
	Status      int          `json:"status,omitempty"`
	Code        string       `json:"code,omitempty"`
	Rule        string       `json:"rule,omitempty"`
	Fingerprint string       `json:"fingerprint,omitempty"`
	Partial     string       `json:"partial_hash,omitempty"`
	ReadyAt     time.Time    `json:"ready_at,omitzero"`

	Charge string `json:"charge,omitempty"`
	Tokens int64  `json:"tokens,omitempty"`
	Usage  Usage  `json:"usage,omitzero"`
	// Cost is what [FormatCost] gives.
	Cost string `json:"cost_usd,omitempty"`

	Cause string    `json:"cause,omitempty"`
	Until time.Time `json:"until,omitzero"`
	From  string    `json:"from,omitempty"`
	To    string    `json:"to,omitempty"`

	Stop policy.Stop `json:"stop,omitempty"`
	Why  string      `json:"why,omitempty"`
	Next string      `json:"next,omitempty"`
}

// Usage is the parts of an attempt's tokens.
type Usage struct {
	Input      int64 `json:"input"`
	Output     int64 `json:"output"`
	CacheRead  int64 `json:"cache_read,omitempty"`
	CacheWrite int64 `json:"cache_write,omitempty"`
	Reasoning  int64 `json:"reasoning,omitempty"`
}

// A Duration is a number of milliseconds.
type Duration float64

// Milliseconds returns d to the microsecond.
func Milliseconds(d time.Duration) Duration { return Duration(max(d, 0).Microseconds()) / 1e3 }

// Std returns d in the standard library's unit.
func (d Duration) Std() time.Duration { return time.Duration(d*1e3+0.5) * time.Microsecond }

// FormatCost returns a cost in US dollars, or [Unknown] if it has no price. Both are strings, so
// that a log store sees one type in the field.
func FormatCost(m budget.Money, priced bool) string {
	if !priced {
		return Unknown
	}
	return strconv.FormatFloat(m.USD(), 'f', -1, 64)
}

// Money returns the line's cost, and whether it is known.
func (l *Line) Money() (budget.Money, bool) {
	if l.Cost == Unknown || l.Cost == "" {
		return 0, false
	}
	usd, err := strconv.ParseFloat(l.Cost, 64)
	if err != nil || !(usd >= 0) {
		return 0, false
	}
	return budget.Dollars(usd), true
}

// Encode returns the line with its newline. Its ID is a hash of its content, so that one event has
// one ID however many journals are given it, and however often.
func (l Line) Encode() ([]byte, error) {
	for _, t := range [...]*time.Time{&l.Time, &l.Start, &l.ReadyAt, &l.Until} {
		*t = t.UTC()
	}
	for _, s := range [...]*string{
		&l.Task, &l.TaskName, &l.Parent, &l.Step, &l.Op, &l.Model, &l.Host, &l.Provider,
		&l.Reason, &l.Change, &l.Rule, &l.From, &l.To, &l.Why, &l.Next,
	} {
		*s = Clip(*s)
	}
	body, err := json.Marshal(&l)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(body)
	head := fmt.Appendf(make([]byte, 0, 64), `%s,"version":%d,"id":"`, marker, Version)
	head = append(hex.AppendEncode(head, sum[:8]), `",`...)
	return slices.Concat(head, Escape(body[1:]), []byte{'\n'}), nil
}
