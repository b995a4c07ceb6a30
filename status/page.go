package status

import (
	"cmp"
	_ "embed" // for the page
	"fmt"
	"html/template"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/pace"
)

//go:embed page.html
var pageText string

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("status").Funcs(template.FuncMap{"limit": limitText, "text": func(s *string) string { return *s }}).Parse(pageText))
})

// maxRows keeps the page quick to draw. The JSON has the rest.
const maxRows = 200

// A page is a Report with what needs attention first.
type page struct {
	*Report
	Rows                      []budgetRow
	NotOpen, Queued, InFlight int
	AllLanes, Omitted         int
}

type budgetRow struct {
	Budget
	Meters []meter
	// Taken is the larger share of a cap that is charged or reserved, in percent.
	Taken float64
}

// A meter is a Balance in words, and its parts as percentages of its cap.
type meter struct {
	Used, Limit, Left, Unknown, Reserved string
	Charged, Taken                       float64
}

var urgency = map[pace.State]int{pace.Refused: 4, pace.Closed: 3, pace.Down: 2, pace.Held: 1}

func pageOf(r *Report) *page {
	p := &page{Report: r, AllLanes: len(r.Lanes)}
	for _, l := range r.Lanes {
		p.Queued, p.InFlight = p.Queued+l.Queued, p.InFlight+l.InFlight
		if l.State != pace.Open {
			p.NotOpen++
		}
	}
	slices.SortStableFunc(r.Lanes, func(a, b Lane) int {
		return cmp.Or(urgency[b.State]-urgency[a.State], min(b.Queued, 1)-min(a.Queued, 1))
	})
	for _, b := range r.Budgets {
		row := budgetRow{Budget: b}
		if b.Tokens != nil {
			row.Meters = []meter{meterOf(b.Tokens, func(n float64) string { return grouped(int64(n)) }), meterOf(b.USD, dollars)}
			row.Taken = max(row.Meters[0].Taken, row.Meters[1].Taken)
		}
		p.Rows = append(p.Rows, row)
	}
	if len(p.Rows) > maxRows {
		slices.SortStableFunc(p.Rows, func(a, b budgetRow) int { return cmp.Compare(b.Taken, a.Taken) })
	}
	p.Omitted = max(0, len(r.Lanes)-maxRows) + max(0, len(p.Rows)-maxRows)
	r.Lanes, p.Rows = r.Lanes[:min(len(r.Lanes), maxRows)], p.Rows[:min(len(p.Rows), maxRows)]
	return p
}

func meterOf(b *Balance, text func(float64) string) meter {
	m := meter{Used: text(b.Spent + b.Unknown)}
	if b.Unknown > 0 {
		m.Unknown = text(b.Unknown)
	}
	if b.Reserved > 0 {
		m.Reserved = text(b.Reserved)
	}
	if b.Limit != nil {
		m.Limit, m.Left = text(*b.Limit), text(*b.Left)
		m.Charged, m.Taken = min(100, 100*(b.Spent+b.Unknown) / *b.Limit), 100 - 100**b.Left / *b.Limit
	}
	return m
}

// In says how far off t is.
func (p *page) In(t *time.Time) string {
	wait := (t.Sub(p.Time) + time.Second - 1).Truncate(time.Second)
	switch {
	case !t.After(p.Time):
		return "now"
	case t.After(p.Time.AddDate(0, 0, 2)):
		return fmt.Sprintf("in %d days", (t.Unix()-p.Time.Unix())/(24*60*60))
	case wait >= time.Hour:
		return fmt.Sprintf("in %d h %d min", int(wait.Hours()), int(wait.Minutes())%60)
	case wait >= 2*time.Minute:
		return fmt.Sprintf("in %d min", int(wait.Minutes()))
	}
	return fmt.Sprintf("in %d s", int(wait.Seconds()))
}

var windowNames = map[float64]string{1: "a second", 60: "a minute", 60 * 60: "an hour", 24 * 60 * 60: "a day"}

func limitText(l Limit) string {
	text := grouped(l.Amount) + " " + string(l.Unit)
	if w := l.WindowSeconds; w != nil {
		text += " " + cmp.Or(windowNames[*w], fmt.Sprintf("in %g s", *w))
	}
	return text
}

func grouped(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

// dollars shows cents, and every digit of an amount under one.
func dollars(usd float64) string {
	if usd < 0.01 {
		return budget.Dollars(usd).String()
	}
	return fmt.Sprintf("$%.2f", usd)
}
