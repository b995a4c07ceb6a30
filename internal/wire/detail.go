package wire

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// counterOf returns the counter of a unit that budget.Usage has no field for.
func counterOf(u budget.Unit) counter { return firstUnit + counter(u) }

// more returns the meter's detail. It is made only for a reply that has some.
func (m *meter) more() *budget.Detail {
	if m.detail == nil {
		m.detail = &budget.Detail{Counts: map[budget.Unit]float64{}}
	}
	return m.detail
}

func (m *meter) recordUnit(u budget.Unit, n float64) {
	if n > 0 && n <= maxTokens {
		m.more().Counts[u] = n
	} else if n == 0 && m.termsAsked && u.IsToken() {
		m.more().Counts[u] += 0 // it keeps any earlier count
	}
}

// standardTerms are the providers' words for their ordinary service, speed and region.
var standardTerms = []string{
	"auto", "default", "standard", "standard_only", "scale", "reserved", "on_demand", "provisioned_throughput",
	"unspecified", "traffic_type_unspecified", "service_tier_unspecified", "global", "not_available",
}

// termOf returns the name that a price has for a service, speed or region, or "" for the standard one.
func termOf(word []byte) string {
	if slices.ContainsFunc(standardTerms, func(s string) bool { return len(s) == len(word) && strings.EqualFold(s, string(word)) }) {
		return ""
	}
	return strings.TrimPrefix(strings.ToLower(string(word)), "on_demand_")
}

// term reads the service, speed or region that a reply was served under.
func (m *meter) term(c counter, value []byte) {
	if inner := jsonscan.Get(value, "type"); inner != nil { // Bedrock
		value = inner
	}
	word := jsonscan.Text(value)
	name := termOf(word)
	if name == "" {
		overrules := m.termsAsked || m.detail != nil && m.detail.Terms != budget.Terms{}
		if !overrules || len(word) == 0 || string(word) == "auto" {
			return
		}
		name = "standard"
	}
	switch terms := &m.more().Terms; c {
	case serviceTerm:
		terms.Service = name
	case speedTerm:
		terms.Speed = name
	default:
		terms.Region = name
	}
}

// modalityUnits gives the units of audio and images in each of Google's lists of modalities.
var modalityUnits = map[counter][2]budget.Unit{
	inputModalities:  {budget.AudioInput, budget.ImageInput},
	cachedModalities: {budget.CachedAudio, budget.CachedImage},
	outputModalities: {budget.AudioOutput, budget.ImageOutput},
}

// modalities reads one such list. Google's older clients ask for its names as numbers.
func (m *meter) modalities(c counter, s *jsonscan.Scanner) {
	for ok := s.Array(); ok; ok = s.NextElement() {
		var name []byte
		var n float64
		for ok := s.Object(); ok; ok = s.NextMember() {
			if string(s.Key) == "modality" {
				name = bytes.Trim(s.Value(), `"`)
			} else {
				n, _ = jsonscan.Number(s.Value())
			}
		}
		switch string(name) {
		case "AUDIO", "audio", "4":
			m.recordUnit(modalityUnits[c][0], n)
		case "IMAGE", "image", "2":
			m.recordUnit(modalityUnits[c][1], n)
		}
	}
}

// lifetimes reads Bedrock's list of what was written to the cache, and for how long.
func (m *meter) lifetimes(s *jsonscan.Scanner) {
	for ok := s.Array(); ok; ok = s.NextElement() {
		var n float64
		if entry := s.Value(); string(jsonscan.Get(entry, "ttl")) == `"1h"` {
			n, _ = jsonscan.Number(jsonscan.Get(entry, "inputTokens"))
		}
		m.recordUnit(budget.HourCacheWrite, n)
	}
}

// iterations reads Anthropic's list of the passes behind one reply. Its main counts leave out those
// that compacted the context, and those of an advisor, which is another model.
func (m *meter) iterations(s *jsonscan.Scanner) {
	var parts []budget.Part
	for ok := s.Array(); ok; ok = s.NextElement() {
		var pass meter
		var kind, model []byte
		for ok := s.Object(); ok; ok = s.NextMember() {
			switch string(s.Key) {
			case "type":
				kind = jsonscan.Text(s.Value())
			case "model":
				model = jsonscan.Text(s.Value())
			default:
				pass.member(s, anthropicPassCounts)
			}
		}
		switch u, _ := pass.usage(); string(kind) {
		case "compaction":
			parts = append(parts, budget.Part{Usage: u})
		case "advisor_message":
			parts = append(parts, budget.Part{Model: string(model), Usage: u})
		}
	}
	if len(parts) > 0 {
		m.more().Parts = parts
		m.reports++
	}
}

// toolRan counts an item of the output, if it is the call of a tool that has a fee.
func (m *meter) toolRan(item []byte) {
	switch string(item) {
	case "web_search_call", "google_search_call":
		m.more().Counts[budget.Searches]++
	case "file_search_call":
		m.more().Counts[budget.FileSearches]++
	case "image_generation_call":
		m.more().Counts[budget.Images]++
	case "code_interpreter_call":
		m.more().Counts[budget.CodeSessions] = 1
	}
}

// recountTools forgets the tools that events told of, before the whole output lists them again.
func (m *meter) recountTools() {
	if m.detail != nil {
		maps.DeleteFunc(m.detail.Counts, func(u budget.Unit, _ float64) bool { return !u.IsToken() })
	}
}

// grounding reads what Gemini searched for.
func (m *meter) grounding(metadata []byte) {
	if queries := jsonscan.Get(metadata, "webSearchQueries"); jsonscan.Filled(queries) {
		m.recordUnit(budget.Searches, float64(countItems(queries)))
	}
}

// addDetail completes u with the meter's detail, of which it takes a copy.
func (m *meter) addDetail(u *budget.Usage) {
	if m.detail == nil {
		return
	}
	d := *m.detail
	d.Counts = maps.Clone(d.Counts)
	for cached, all := range map[budget.Unit]budget.Unit{budget.CachedAudio: budget.AudioInput, budget.CachedImage: budget.ImageInput} {
		if n := d.Counts[cached]; n > 0 {
			d.Counts[all] = max(d.Counts[all]-n, 0)
		}
	}
	for _, part := range d.Parts {
		p := &part.Usage
		u.Input, u.Output, u.Reasoning = u.Input+p.Input, u.Output+p.Output, u.Reasoning+p.Reasoning
		u.CacheRead, u.CacheWrite = u.CacheRead+p.CacheRead, u.CacheWrite+p.CacheWrite
	}
	u.Detail = &d
}
