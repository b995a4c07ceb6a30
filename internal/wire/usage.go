package wire

import (
	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// A counter is what a figure in a usage report means. Providers differ on whether cached and
// reasoning tokens are inside their main counts or apart from them.
type counter uint8

const (
	inputCount counter = iota
	cacheReadInside
	cacheWriteInside
	cacheReadApart
	cacheWriteApart
	toolInputApart
	outputCount
	reasoningInside
	reasoningApart
	totalCount
	numCounts

	costInDollars
	costInTicks
	upstreamCost // in dollars
	iterationList
	inputModalities
	cachedModalities
	outputModalities
	cacheLifetimes
	serviceTerm
	speedTerm
	regionTerm
	// firstUnit begins the counters of counterOf.
	firstUnit
)

const (
	ticksPerDollar = 1e10
	// maxCost is more dollars than any one call costs.
	maxCost = 10_000
)

// A countRule names a member of a usage object: a figure, an object with inner rules, or either.
type countRule struct {
	key     string
	counter counter
	inner   []countRule
}

// details is the rule for an object that breaks a count down.
func details(key string, inner ...countRule) countRule { return countRule{key, numCounts, inner} }

// A meter gathers the usage of one reply. Reports in a stream are cumulative, and a later one may
// leave out or zero what an earlier one said.
type meter struct {
	counts   [numCounts]int64
	cost     budget.Money
	upstream budget.Money
	hasCost  bool
	absurd   bool
	// termsAsked is set if the request asked for dearer terms or tokens than the standard ones, which
	// makes it news that it got those.
	termsAsked bool
	detail     *budget.Detail
	// reports counts the figures read.
	reports int
}

// object reads the usage object that s is at.
func (m *meter) object(s *jsonscan.Scanner, rules []countRule) {
	for ok := s.Object(); ok; ok = s.NextMember() {
		m.member(s, rules)
	}
}

// member reads the member that s is at.
func (m *meter) member(s *jsonscan.Scanner, rules []countRule) {
	for i := range rules {
		if rule := &rules[i]; rule.key == string(s.Key) {
			m.value(s, rule)
			return
		}
	}
	s.Value()
}

func (m *meter) value(s *jsonscan.Scanner, rule *countRule) {
	switch c := rule.counter; c {
	case iterationList:
		m.iterations(s)
	case inputModalities, cachedModalities, outputModalities:
		m.modalities(c, s)
	case cacheLifetimes:
		m.lifetimes(s)
	case serviceTerm, speedTerm, regionTerm:
		m.term(c, s.Value())
	default:
		if s.Peek() == '{' {
			m.object(s, rule.inner)
		} else if n, ok := jsonscan.Number(s.Value()); ok {
			m.record(c, n)
		}
	}
}

func (m *meter) record(c counter, n float64) {
	switch {
	case c >= firstUnit:
		m.recordUnit(budget.Unit(c-firstUnit), n)
	case c == costInTicks:
		m.record(costInDollars, n/ticksPerDollar)
	case c > numCounts && !(n >= 0 && n <= maxCost):
	case c == costInDollars:
		m.cost, m.hasCost = budget.Dollars(n), true
	case c == upstreamCost:
		m.upstream = budget.Dollars(n)
	case c == numCounts || n == 0:
	case n > 0 && n <= maxTokens:
		m.counts[c] = int64(n)
		m.reports++
	case c == inputCount || c == outputCount:
		m.absurd = true
	}
}

// usage returns the usage with each token counted once, and whether there is any to believe.
func (m *meter) usage() (budget.Usage, bool) {
	if m.absurd {
		return budget.Usage{}, false
	}
	c := &m.counts
	u := budget.Usage{
		Input:   c[inputCount] + c[cacheReadApart] + c[cacheWriteApart] + c[toolInputApart],
		Output:  c[outputCount] + c[reasoningApart],
		Cost:    m.cost,
		HasCost: m.hasCost,
	}
	// OpenRouter's cost includes its upstream's, unless the user's own key pays that apart.
	if m.hasCost && m.upstream > m.cost {
		u.Cost += m.upstream
	}
	// A larger total holds what the server did not itemise: all the input for some embeddings, and
	// reasoning for xAI and for Gemini in OpenAI's format.
	if rest := c[totalCount] - u.Tokens(); rest > 0 && u.Input == 0 {
		u.Input = rest
	} else if rest > 0 {
		u.Output += rest
	}
	u.CacheRead = min(max(c[cacheReadInside], c[cacheReadApart]), u.Input)
	u.CacheWrite = min(max(c[cacheWriteInside], c[cacheWriteApart]), u.Input-u.CacheRead)
	u.Reasoning = min(max(c[reasoningInside], c[reasoningApart]), u.Output)
	m.addDetail(&u)
	return u, u.Tokens() > 0
}
