package loops

import (
	"strconv"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/policy"
)

// A Report is what a journal shows. Its totals cover the whole journal, however short its lists.
type Report struct {
	Total Total `json:"total"`
	// OrderedBy says what makes one entry worse than another.
	OrderedBy Measure `json:"ordered_by"`
	// Names lists the task names that had repeats, worst first.
	Names []*Name `json:"names"`
	// Loops is worst first.
	Loops []*Loop `json:"loops"`
	// Stopped lists the tasks whose last run was not done, latest first.
	Stopped []*Task `json:"stopped"`
	// Timelines is worst first.
	Timelines []*Timeline `json:"-"`
}

// A Measure is the field of a [Tally] that orders a report.
type Measure string

// A report is ordered by money only if all its tokens have a price.
const (
	ByCost   Measure = "wasted_cost_usd"
	ByTokens Measure = "wasted_tokens"
)

// A Name is the tally of the outermost tasks that share a name. The empty name has those with none,
// and the calls made outside any task.
type Name struct {
	Name  string `json:"task_name"`
	Tasks int    `json:"tasks"`
	Tally
}

// A Tally counts a set of attempts.
type Tally struct {
	// Calls includes the Refused, which made no attempt.
	Calls    int `json:"calls"`
	Refused  int `json:"refused_calls"`
	Attempts int `json:"attempts"`
	// Repeats counts the attempts that failed as an earlier one of their task had.
	Repeats int `json:"repeats"`

	// Tokens and Cost include the wasted, the unknown and the late. Waste is what Repeats used.
	Tokens       int64 `json:"tokens"`
	WastedTokens int64 `json:"wasted_tokens"`
	Cost         USD   `json:"cost_usd"`
	WastedCost   USD   `json:"wasted_cost_usd"`
	// Unpriced counts the attempts whose tokens are missing from Cost.
	Unpriced int `json:"unpriced_attempts"`

	// Unknown counts the attempts that are still charged at an estimate.
	Unknown       int   `json:"unknown_attempts"`
	UnknownTokens int64 `json:"unknown_tokens"`
	// Late counts the attempts whose usage came after they had ended.
	Late       int   `json:"late_attempts"`
	LateTokens int64 `json:"late_tokens"`

	Waited Seconds `json:"waited_seconds"`
}

// Total is the tally of a whole journal.
type Total struct {
	Tally
	Replayed     int `json:"replayed_calls"`
	Failed       int `json:"failed_attempts"`
	Fingerprints int `json:"fingerprints"`
	Loops        int `json:"loops"`
	Tasks        int `json:"tasks"`
	Stopped      int `json:"stopped_tasks"`
	Names        int `json:"names"`
}

// A Loop is the attempts that failed with one fingerprint in one task and the tasks inside it.
type Loop struct {
	// Task is empty for the calls made outside any task.
	Task        string       `json:"task"`
	TaskName    string       `json:"task_name,omitempty"`
	Fingerprint string       `json:"fingerprint"`
	Op          string       `json:"op"`
	Step        string       `json:"step,omitempty"`
	Host        string       `json:"host,omitempty"`
	Class       policy.Class `json:"class"`
	Status      int          `json:"status,omitempty"`
	Code        string       `json:"code,omitempty"`
	Rule        string       `json:"rule,omitempty"`
	Tally
	// Requests counts the different requests among the attempts, and Declared the attempts that
	// followed a declared change.
	Requests int `json:"distinct_requests"`
	Declared int `json:"declared_changes"`
	// OtherTasks counts the other tasks that met the same failure.
	OtherTasks int       `json:"other_tasks"`
	First      time.Time `json:"first"`
	Last       time.Time `json:"last"`
	// Stop and ReadyAt are from the latest call that this failure stopped, if it stopped any.
	Stop    policy.Stop `json:"stop,omitempty"`
	ReadyAt time.Time   `json:"ready_at,omitzero"`
	Advice  string      `json:"advice"`

	fingerprint uint64
}

// A Task is how a task's last run ended. Outcome is empty if the journal does not say.
type Task struct {
	ID   string `json:"task"`
	Name string `json:"task_name,omitempty"`
	// Under is the ID of the task that its attempts count under, if that is another.
	Under   string       `json:"under,omitempty"`
	Outcome string       `json:"outcome"`
	Ended   time.Time    `json:"ended"`
	Stop    policy.Stop  `json:"stop,omitempty"`
	Class   policy.Class `json:"class,omitempty"`
	Why     string       `json:"why,omitempty"`
	ReadyAt time.Time    `json:"ready_at,omitzero"`
	Next    string       `json:"next,omitempty"`
}

// USD is money that JSON shows in dollars.
type USD budget.Money

// MarshalJSON returns a number.
func (u USD) MarshalJSON() ([]byte, error) { return decimal(budget.Money(u).USD()), nil }

// Seconds is a duration that JSON shows in seconds, to the millisecond.
type Seconds time.Duration

// MarshalJSON returns a number.
func (s Seconds) MarshalJSON() ([]byte, error) {
	return decimal(float64(time.Duration(s).Milliseconds()) / 1e3), nil
}

func decimal(f float64) []byte { return strconv.AppendFloat(nil, f, 'f', -1, 64) }

// Failure names a kind of failure in a few words.
func (l *Loop) Failure() string { return failure(l.Class, l.Status, l.Code, l.Rule) }

func failure(class policy.Class, status int, code, rule string) string {
	detail := code
	switch {
	case status != 0 && code != "":
		detail = strconv.Itoa(status) + " " + code
	case status != 0:
		detail = strconv.Itoa(status)
	case code == "":
		detail = rule
	}
	if detail == "" {
		return string(class)
	}
	return string(class) + " (" + detail + ")"
}
