package journal

import (
	"fmt"
	"strconv"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/jsonscan"
	"github.com/retrywise-go/retrywise/policy"
)

type verdict int

const (
	foreign verdict = iota
	whole
	damaged
	newer
)

const notWhole = "is not one whole JSON object"

// A decoder reads lines several times faster than encoding/json, which a large journal needs.
type decoder struct {
	scanner jsonscan.Scanner
	line    Line
	recent  [256]string
	version int64
	ours    bool
	// key and raw are the member that was read last.
	key, raw []byte
	// flaw says what is wrong with a damaged line.
	flaw string
}

// decode reads the object at the start of doc into d.line.
func (d *decoder) decode(doc []byte) verdict {
	d.line, d.version, d.ours, d.flaw = Line{}, 0, false, ""
	s, l := &d.scanner, &d.line
	s.Reset(doc)
	for ok := s.Object(); ok; ok = s.NextMember() {
		d.member()
	}
	switch end := s.End(); {
	case !d.ours:
		return foreign
	case end != jsonscan.Valid && end != jsonscan.More:
		d.flaw = notWhole
		return damaged
	case d.version > Version:
		return newer
	case d.flaw != "":
		return damaged
	}
	if member := missing(l, d.version); member != "" {
		d.flaw = fmt.Sprintf("has no %q", member)
		return damaged
	}
	return whole
}

// missing returns a member that l cannot do without, or "".
func missing(l *Line, version int64) string {
	switch charged := l.Event == Attempt || l.Event == LateUsage; {
	case version < 1:
		return "version"
	case l.ID == 0:
		return "id"
	case l.Event == "":
		return "event"
	case l.Time.IsZero():
		return "time"
	case charged && l.Attempt == 0:
		return "attempt"
	case charged && l.Start.IsZero():
		return "start"
	}
	return ""
}

func (d *decoder) member() {
	switch l := &d.line; string(d.scanner.Key) {
	case "journal":
		d.ours = string(d.bytes()) == "retrywise"
	case "version":
		d.version = d.count()
	case "id":
		l.ID = uint64(d.id())
	case "event":
		l.Event = d.text()
	case "time":
		l.Time = d.time()
	case "task":
		l.Task = d.text()
	case "task_name":
		l.TaskName = d.text()
	case "parent":
		l.Parent = d.text()
	case "outcome":
		l.Outcome = d.text()
	case "call":
		l.Call = d.id()
	case "attempt":
		l.Attempt = d.id()
	case "within":
		l.Within = d.id()
	case "number":
		l.Number = int(d.count())
	case "step":
		l.Step = d.text()
	case "op":
		l.Op = d.text()
	case "model":
		l.Model = d.text()
	case "host":
		l.Host = d.text()
	case "provider":
		l.Provider = d.text()
	case "signature":
		l.Signature = d.text()
	case "prompt_hash":
		l.Prompt = d.text()
	case "start":
		l.Start = d.time()
	case "waited_ms":
		l.Waited = Duration(d.number())
	case "took_ms":
		l.Took = Duration(d.number())
	case "reason":
		l.Reason = d.text()
	case "change":
		l.Change = d.text()
	case "class":
		l.Class = policy.Class(d.text())
	case "status":
		l.Status = int(d.count())
	case "code":
		l.Code = d.text()
	case "rule":
		l.Rule = d.text()
	case "fingerprint":
		l.Fingerprint = d.text()
	case "partial_hash":
		l.Partial = d.text()
	case "ready_at":
		l.ReadyAt = d.time()
	case "charge":
		l.Charge = d.text()
	case "tokens":
		l.Tokens = d.count()
	case "usage":
		d.usage(&l.Usage)
	case "cost_usd":
		l.Cost = d.text()
	case "cause":
		l.Cause = d.text()
	case "until":
		l.Until = d.time()
	case "from":
		l.From = d.text()
	case "to":
		l.To = d.text()
	case "stop":
		l.Stop = policy.Stop(d.text())
	case "why":
		l.Why = d.text()
	case "next":
		l.Next = d.text()
	default:
		d.scanner.Value()
	}
}

func (d *decoder) usage(u *Usage) {
	for ok := d.scanner.Object(); ok; ok = d.scanner.NextMember() {
		switch string(d.scanner.Key) {
		case "input":
			u.Input = d.count()
		case "output":
			u.Output = d.count()
		case "cache_read":
			u.CacheRead = d.count()
		case "cache_write":
			u.CacheWrite = d.count()
		case "reasoning":
			u.Reasoning = d.count()
		default:
			d.scanner.Value()
		}
	}
}

// value returns the next value, or nil for null, which tools put in place of an absent member.
func (d *decoder) value() []byte {
	d.key = d.scanner.Key
	if d.raw = d.scanner.Value(); string(d.raw) != "null" {
		return d.raw
	}
	return nil
}

// check notes the first member whose value is not what it should be.
func (d *decoder) check(ok bool, should string) {
	if !ok && d.flaw == "" {
		d.flaw = fmt.Sprintf("has %q: %.40s, which is not %s", d.key, d.raw, should)
	}
}

func (d *decoder) bytes() []byte {
	v := d.value()
	d.check(len(v) == 0 || v[0] == '"', "a string")
	return jsonscan.Text(v)
}

// text seldom allocates, since most of a line's strings were on one of the lines before it.
func (d *decoder) text() string {
	b := d.bytes()
	if len(b) == 0 {
		return ""
	}
	slot := &d.recent[byte(len(b))*31+b[0]*7+b[len(b)-1]]
	if *slot != string(b) {
		*slot = string(b)
	}
	return *slot
}

func (d *decoder) number() float64 {
	v := d.value()
	if v == nil {
		return 0
	}
	n, ok := jsonscan.Number(v)
	d.check(ok && n >= 0 && n < 1<<63, "a number of 0 or more")
	return n
}

func (d *decoder) count() int64 {
	n := d.number()
	d.check(n == float64(int64(n)), "a whole number")
	return int64(n)
}

func (d *decoder) id() budget.AttemptID {
	text := d.bytes()
	n, err := strconv.ParseUint(string(text), 16, 64)
	d.check(err == nil || len(text) == 0, "a hexadecimal ID")
	return budget.AttemptID(n)
}

// respellings are the other forms that databases and log tools give a time. Each has a zone, so none
// is ambiguous.
var respellings = []string{
	"2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07",
	"2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z0700", "2006-01-02 15:04:05Z07",
}

func (d *decoder) time() (t time.Time) {
	v := d.value()
	if v == nil || string(v) == `""` {
		return t
	}
	text := jsonscan.Text(v)
	err := t.UnmarshalText(text)
	for i := 0; err != nil && i < len(respellings); i++ {
		t, err = time.Parse(respellings[i], string(text))
	}
	d.check(err == nil, "a time in RFC 3339, such as 2026-11-02T09:00:00Z")
	return t
}
