package telemetry

import (
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// A label tells one measurement of a target from another. Its value is from a small set, and is left out
// if it is empty.
type label struct {
	key   attribute.Key
	value string
}

// labels are those of one target's measurements. Making a set of them takes longer than the measurement,
// so each is made once.
type labels struct {
	base attributes

	mu   sync.Mutex
	sets map[[2]label]metric.MeasurementOption
}

// with returns the labels of a measurement, which may have up to two more than its target.
func (l *labels) with(more ...label) metric.MeasurementOption {
	var key [2]label
	copy(key[:], more)
	l.mu.Lock()
	defer l.mu.Unlock()
	set, made := l.sets[key]
	if !made {
		all := slices.Clone(l.base)
		for _, extra := range key {
			all.text(extra.key, extra.value)
		}
		if set = metric.WithAttributes(all...); l.sets == nil {
			l.sets = map[[2]label]metric.MeasurementOption{}
		}
		l.sets[key] = set
	}
	return set
}
