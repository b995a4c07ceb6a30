package status

import (
	"context"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/redact"
	"github.com/retrywise-go/retrywise/internal/spending"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// A Report is the JSON. Each field is always there, and is null if it is unknown or does not apply. Times
// are in RFC 3339, lengths of time are in seconds, and no number is too large for JavaScript.
type Report struct {
	Time    time.Time `json:"time"`
	Lanes   []Lane    `json:"lanes"`
	Budgets []Budget  `json:"budgets"`
	// TenantsOmitted counts those past the first 1,000 of each budget.
	TenantsOmitted int `json:"tenants_omitted"`
}

// A Lane is a [pace.Status].
type Lane struct {
	Host  string `json:"host"`
	Model string `json:"model"`
	// Member is the lane's name in a pool.
	Member *string `json:"member"`
	// Account tells keys apart, and is a hash.
	Account *string    `json:"account"`
	Scope   *string    `json:"scope"`
	State   pace.State `json:"state"`
	// Class is the failure that holds or closed the lane.
	Class *policy.Class `json:"class"`
	// ReadyAt is when the provider said that it would be ready, and NextAttemptAt when the lane next tries it.
	ReadyAt       *time.Time `json:"ready_at"`
	NextAttemptAt *time.Time `json:"next_attempt_at"`
	Queued        int        `json:"queued"`
	InFlight      int        `json:"in_flight"`
	Limits        []Limit    `json:"limits"`
}

// A Limit is one that a lane keeps to. One on the requests in flight has no window.
type Limit struct {
	Amount        int64       `json:"amount"`
	Unit          policy.Unit `json:"unit"`
	WindowSeconds *float64    `json:"window_seconds"`
	Source        pace.Source `json:"source"`
}

// A Budget is the current window of a ledger, or of one tenant's part of it.
type Budget struct {
	Name     string     `json:"name"`
	Tenant   *string    `json:"tenant"`
	ResetsAt *time.Time `json:"resets_at"`
	// Tokens and USD are null if the budget's store could not be read.
	Tokens *Balance `json:"tokens"`
	USD    *Balance `json:"usd"`
}

// A Balance is a [budget.Balance] in one unit. Limit and Left are null if there is no cap.
type Balance struct {
	Limit    *float64 `json:"limit"`
	Spent    float64  `json:"spent"`
	Unknown  float64  `json:"unknown"`
	Reserved float64  `json:"reserved"`
	Left     *float64 `json:"left"`
}

const (
	maxTenants = 1000
	// maxName bounds what a request can make us show.
	maxName = 200
	// maxSafeInteger is JavaScript's.
	maxSafeInteger = 1<<53 - 1
	inFlight       = policy.Unit("requests in flight")
)

func read(ctx context.Context, lanes []pace.Status, ledgers []*budget.Ledger) *Report {
	r := &Report{Time: *instant(time.Now()), Lanes: []Lane{}, Budgets: []Budget{}}
	for i := range lanes {
		r.Lanes = append(r.Lanes, laneOf(&lanes[i]))
	}
	var lines []spending.Line
	lines, r.TenantsOmitted = spending.Read(ctx, ledgers, maxTenants)
	for i := range lines {
		r.Budgets = append(r.Budgets, budgetOf(&lines[i]))
	}
	return r
}

func laneOf(s *pace.Status) Lane {
	l := Lane{
		Host: shown(s.Key.Host), Model: shown(s.Key.Model), Scope: orNull(shown(s.Key.Scope)), Member: orNull(shown(s.Member)),
		State: s.State, Class: orNull(s.Class), Queued: s.Queued, InFlight: s.InFlight, Limits: []Limit{},
	}
	if s.Key.Account != 0 {
		l.Account = new(s.Key.Account.String())
	}
	if s.State != pace.Open {
		l.ReadyAt, l.NextAttemptAt = instant(s.ReadyAt), instant(s.HeldUntil)
	}
	for _, r := range s.Rates {
		l.Limits = append(l.Limits, Limit{min(r.Amount, maxSafeInteger), r.Unit, orNull(r.Window.Seconds()), r.Source})
	}
	if s.MaxInFlight > 0 {
		l.Limits = append(l.Limits, Limit{Amount: int64(s.MaxInFlight), Unit: inFlight, Source: pace.FromSettings})
	}
	if s.LearnedInFlight > 0 {
		l.Limits = append(l.Limits, Limit{Amount: int64(s.LearnedInFlight), Unit: inFlight, Source: pace.FromThrottles})
	}
	return l
}

func budgetOf(l *spending.Line) Budget {
	b := Budget{Name: shown(l.Name), ResetsAt: instant(l.ResetsAt)}
	if l.Tenant != nil {
		b.Tenant = new(shown(*l.Tenant))
	}
	if l.Err != nil {
		return b
	}
	in := func(limit float64, unit func(budget.Amount) float64) *Balance {
		balance := &Balance{Limit: orNull(limit), Spent: unit(l.Balance.Spent), Unknown: unit(l.Balance.Unknown), Reserved: unit(l.Balance.Reserved)}
		if limit > 0 {
			balance.Left = new(unit(l.Left()))
		}
		return balance
	}
	b.Tokens = in(float64(l.Limits.Tokens), func(a budget.Amount) float64 { return float64(a.Tokens) })
	b.USD = in(l.Limits.USD, func(a budget.Amount) float64 { return a.Cost.USD() })
	return b
}

// shown returns a name that a request may have chosen, in a form that is fit to show.
func shown(name string) string {
	if runes := []rune(name[:min(len(name), 4*maxName+1)]); len(runes) > maxName {
		name = string(runes[:maxName]) + "…"
	}
	return redact.Printable(redact.Credentials(name))
}

func orNull[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

// instant has the precision of JavaScript's Date. A provider can name a year that RFC 3339 cannot.
func instant(t time.Time) *time.Time {
	if t = t.UTC(); t.IsZero() || t.Year() > 9999 {
		return nil
	}
	return new(t.Truncate(time.Millisecond))
}
