package telemetry

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strconv"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/spending"
	"github.com/retrywise-go/retrywise/pace"
)

// A Source is what gauges are read from. A *transport.Transport is one.
type Source interface {
	Lanes() []pace.Status
	Budgets() []*budget.Ledger
}

// Watch reports the lanes and budgets of s, and any more budgets, as gauges, until the result is
// unregistered. They are read when metrics are collected, and cost a call nothing.
//
//	retrywise.lane.queued          calls that wait
//	retrywise.lane.in_flight       attempts that are open
//	retrywise.lane.state           lanes in each retrywise.state: open, held, down, closed or refused
//	retrywise.budget.tokens_left   tokens that are neither charged nor reserved
//	retrywise.budget.usd_left      the same in US dollars
//
// Lanes of one host, model and pool member are added up, and so are all those past the first 128 of
// these. Each budget has its first 128 tenants.
func (o *Observer) Watch(s Source, more ...*budget.Ledger) (metric.Registration, error) {
	var failed error
	gauge := func(name, unit, description string) metric.Float64ObservableGauge {
		g, err := o.meter.Float64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		failed = errors.Join(failed, err)
		return g
	}
	g := gauges{
		queued:   gauge("retrywise.lane.queued", "{call}", "Calls that wait in a lane."),
		inFlight: gauge("retrywise.lane.in_flight", "{attempt}", "Attempts that are open."),
		state:    gauge("retrywise.lane.state", "{lane}", "Lanes in each state."),
		tokens:   gauge("retrywise.budget.tokens_left", "{token}", "Tokens that are neither charged nor reserved."),
		usd:      gauge("retrywise.budget.usd_left", "{USD}", "US dollars that are neither charged nor reserved."),
	}
	if failed != nil {
		return nil, failed
	}
	return o.meter.RegisterCallback(func(ctx context.Context, to metric.Observer) error {
		g.observeLanes(to, s.Lanes())
		g.observeBudgets(ctx, to, s.Budgets())
		g.observeBudgets(ctx, to, more)
		return nil
	}, g.queued, g.inFlight, g.state, g.tokens, g.usd)
}

type gauges struct{ queued, inFlight, state, tokens, usd metric.Float64ObservableGauge }

type laneLabels struct{ host, model, member string }

type laneTotals struct {
	queued, inFlight int
	states           map[pace.State]int
}

func (g *gauges) observeLanes(to metric.Observer, lanes []pace.Status) {
	totals := map[laneLabels]*laneTotals{}
	for _, l := range lanes {
		labels := laneLabels{host: clean(l.Key.Host), model: clean(l.Key.Model), member: clean(l.Member)}
		if totals[labels] == nil && len(totals) >= maxTargets {
			labels = laneLabels{model: other}
		}
		t := totals[labels]
		if t == nil {
			t = &laneTotals{states: map[pace.State]int{}}
			totals[labels] = t
		}
		t.queued, t.inFlight = t.queued+l.Queued, t.inFlight+l.InFlight
		t.states[l.State]++
	}
	for labels, t := range totals {
		attrs := labels.attributes()
		to.ObserveFloat64(g.queued, float64(t.queued), metric.WithAttributes(attrs...))
		to.ObserveFloat64(g.inFlight, float64(t.inFlight), metric.WithAttributes(attrs...))
		for _, state := range [...]pace.State{pace.Open, pace.Held, pace.Down, pace.Closed, pace.Refused} {
			to.ObserveFloat64(g.state, float64(t.states[state]), metric.WithAttributes(attrs...), metric.WithAttributes(attribute.String("retrywise.state", string(state))))
		}
	}
}

func (l laneLabels) attributes() (attrs attributes) {
	server := url.URL{Host: l.host}
	port, _ := strconv.ParseInt(server.Port(), 10, 64) // 0 if the host has none
	attrs.text("server.address", server.Hostname())
	attrs.count("server.port", port)
	attrs.text("gen_ai.request.model", l.model)
	attrs.text("retrywise.member", l.member)
	return attrs
}

// observeBudgets leaves out a budget whose store cannot be read, so that the other metrics still go out.
func (g *gauges) observeBudgets(ctx context.Context, to metric.Observer, ledgers []*budget.Ledger) {
	lines, _ := spending.Read(ctx, ledgers, maxTargets)
	for _, l := range lines {
		if l.Err != nil {
			otel.Handle(l.Err)
			continue
		}
		attrs := attributes{attribute.String("retrywise.budget", clean(l.Name))}
		if l.Tenant != nil {
			attrs.text("retrywise.tenant", cmp.Or(clean(*l.Tenant), "(none)"))
		}
		if l.Limits.Tokens > 0 {
			to.ObserveFloat64(g.tokens, float64(l.Left().Tokens), metric.WithAttributes(attrs...))
		}
		if l.Limits.USD > 0 {
			to.ObserveFloat64(g.usd, l.Left().Cost.USD(), metric.WithAttributes(attrs...))
		}
	}
}
