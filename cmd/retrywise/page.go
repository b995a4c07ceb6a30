package main

import (
	_ "embed"
	"html/template"
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/loops"
	"github.com/retrywise-go/retrywise/internal/redact"
)

//go:embed page.html
var pageSource string

func printPage(c *console, r *loops.Report, skipped []string) error {
	anchors := map[string]int{}
	for i, t := range r.Timelines {
		anchors[t.ID] = i + 1
	}
	page, err := template.New("page").Funcs(template.FuncMap{
		// The template escapes markup. This covers what could reorder text, or drive a terminal.
		"text":   redact.Printable,
		"count":  digits[int],
		"tokens": digits[int64],
		"plural": plural[int],
		"minus":  func(a, b int) int { return a - b },
		"money":  func(u loops.USD) string { return when(u > 0, budget.Money(u).String()) },
		"waited": func(s loops.Seconds) string { return span(time.Duration(s).Round(time.Millisecond)) },
		"anchor": func(id string) int { return anchors[id] },
		"title":  taskTitle, "work": work, "spend": spend, "asides": asides,
		"lastStop": lastStop, "whyStopped": whyStopped, "moment": moment, "chart": chartOf,
		"nameTitle": nameTitle,
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	return page.Execute(c.out, struct {
		*loops.Report
		Order   string
		Skipped []string
	}{r, order(r), skipped})
}

// A chart is a timeline laid out in percentages of its width.
type chart struct {
	Start time.Time
	Ticks []tick
	Rows  []chartRow
}

type chartRow struct {
	Label, Result string
	Bars          []bar
}

type bar struct {
	Kind        loops.MarkKind
	Left, Width float64
	// Text fits inside the bar, and Tip has the rest.
	Text, Tip string
}

func chartOf(t *loops.Timeline) chart {
	a := newAxis(t.Rows)
	c := chart{Start: a.pieces[0].from, Ticks: a.ticks()}
	for _, row := range t.Rows {
		r := chartRow{Label: row.Label}
		for _, m := range row.Marks {
			took, left := m.To.Sub(m.From), a.percent(m.From)
			b := bar{Kind: m.Kind, Left: left, Width: a.percent(m.To) - left}
			b.Tip = join(", ", m.Text, when(took > 0, span(took)), when(m.Tokens > 0, plural(m.Tokens, "token")),
				"at "+m.From.Format("2006-01-02T15:04:05.000Z"), when(!m.Until.IsZero(), "ready at "+readyTime(m.Until)))
			const percentPerLetter = 1.1
			brief, _, _ := strings.Cut(m.Text, " (")
			for _, text := range []string{span(took), brief, m.Text, m.Text + ", " + span(took)} {
				if float64(len(text)+1)*percentPerLetter <= b.Width {
					b.Text = text
				}
			}
			r.Bars, r.Result = append(r.Bars, b), join(", ", m.Text, when(m.Tokens > 0, plural(m.Tokens, "token")))
		}
		r.Result += when(row.Omitted > 0, " ("+plural(row.Omitted, "event")+" not drawn)")
		c.Rows = append(c.Rows, r)
	}
	return c
}
