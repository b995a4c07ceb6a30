package policy

import (
	"net/http"
	"time"

	"github.com/retrywise-go/retrywise/internal/classify"
)

// A Reply is a server's answer, as far as it was read.
type Reply struct {
	// Host is the request's host, with or without a port.
	Host   string
	Status int
	Header http.Header
	// Body is the decoded body, or some events of a stream. It may be cut short.
	Body []byte
	// Request is the request's body. If it is given, text that an error echoes from it is ignored.
	Request []byte
}

// Classify reads a reply that arrived at now. A status below 400 gives the zero Failure unless
// the reply carries an error; the Failure's Status is then the one that the error names, or 0.
func (t Table) Classify(r Reply, now time.Time) Failure {
	return failureFrom(t.classifier().Reply(classify.Reply(r), now))
}

// ClassifyError reads a Go error from any library, which was returned at now. It looks through
// wrapped and joined errors for, in order: a [Blocker], a reply or hint that the error exposes, a
// network failure, and text that names an HTTP status. Of joined errors, one that is not transient
// wins.
//
// The zero Failure means that err is nil, a cancellation, or none of these: an ordinary error,
// which another attempt will not cure.
func (t Table) ClassifyError(err error, now time.Time) Failure {
	return failureFrom(t.classifier().GoError(err, now))
}

// NetworkFailure reads an error that came from an [http.RoundTripper] or from reading a reply's
// body. An error that it does not know is a transient network failure. Nil and a cancellation
// give the zero Failure.
func NetworkFailure(err error) Failure {
	return failureFrom(Table{}.classifier().Network(err))
}

// AsBlocker finds the stop in err: through wrapped and joined errors, or else from the Blocker's
// own line, where a client has flattened it to text. A Blocker rebuilt from text has the stop,
// class, attempts, ready time, reason and next step.
func AsBlocker(err error) (*Blocker, bool) {
	if b := classify.Find[*Blocker](err); b != nil {
		return b, true
	}
	line, ok := classify.FindStopLine(err)
	if !ok {
		return nil, false
	}
	return &Blocker{
		Stop: Stop(line.Stop), Class: Class(line.Class), Attempts: line.Attempts, ReadyAt: line.ReadyAt,
		Reason: line.Reason, Next: line.Next, Cause: line.In,
	}, true
}

// The rest of this file converts between our types and those of package classify, which cannot
// import them.

func (t Table) classifier() classify.Classifier {
	c := classify.Classifier{Stop: stopIn}
	for _, r := range t.Rules {
		rule := classify.Rule{
			Name: r.Name, Class: classify.Class(r.Class), SharedPool: r.SharedPool, Narrow: r.Narrow,
			Host: r.Host, Statuses: r.Statuses, Codes: r.Codes, Text: r.Text,
		}
		if match := r.Match; match != nil {
			rule.Match = func(reply classify.Reply) bool { return match(Reply(reply)) }
		}
		c.Rules = append(c.Rules, rule)
	}
	return c
}

func stopIn(err error) (classify.Failure, bool) {
	b := classify.As[*Blocker](err)
	if b == nil {
		return classify.Failure{}, false
	}
	return classify.Failure{
		Class: classify.Class(b.Class), ReadyAt: b.ReadyAt, ReadySource: b.ReadySource, Limit: classify.Limit{Window: b.Window},
	}, true
}

func failureFrom(f classify.Failure) Failure {
	return Failure{
		Class: Class(f.Class), Rule: f.Rule, Status: f.Status, Code: f.Code,
		ReadyAt: f.ReadyAt, ReadySource: f.ReadySource,
		Limit:      Limit{Unit: Unit(f.Limit.Unit), Amount: f.Limit.Amount, Window: f.Limit.Window},
		SharedPool: f.SharedPool, Narrow: f.Narrow, Unsure: f.Unsure, Silent: f.Silent, Unsent: f.Unsent, NoModel: f.NoModel,
	}
}
