package budget

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// costField splits a field's name into its unit, its long-context threshold and its service tier.
var costField = regexp.MustCompile(`^(.+?)(?:_above_(\d{1,6})k_tokens)?(?:_(priority|flex|batch)(?:es)?)?$`)

// tokensPerImage is what Gemini counts for an image, which older files price only by the piece.
const tokensPerImage = 1290

// A sheet names one list of rates in an entry.
type sheet struct {
	service string
	above   int64
}

// An entry is a model's entry in LiteLLM's file, as far as it has been read.
type entry struct {
	sheets  map[sheet]map[Unit]float64
	factors map[string]float64
}

type fields = map[string]json.RawMessage

// readPrice reports false for an entry that names no cost.
func readPrice(all fields) (Price, bool, error) {
	e := entry{sheets: map[sheet]map[Unit]float64{}, factors: map[string]float64{}}
	if err := e.read(all, 0); err != nil || len(e.sheets) == 0 {
		return Price{}, false, err
	}
	p := e.price("")
	for s := range e.sheets {
		if s.service == "" {
			continue
		}
		if p.Services == nil {
			p.Services = map[string]Price{}
		}
		p.Services[s.service] = e.price(s.service)
	}
	if len(e.factors) > 0 {
		p.Factors = e.factors
	}
	p.MaxInput, p.MaxOutput = count(all["max_input_tokens"]), count(all["max_output_tokens"])

	if _, listed := p.Per[AudioOutput]; !listed && string(all["mode"]) == `"audio_speech"` && p.Output > 0 {
		p.Per[AudioOutput] = p.Output
	}
	perImage, _ := number(all["output_cost_per_image"])
	if _, listed := p.Per[ImageOutput]; !listed && perImage > 0 && p.Output > 0 {
		p.Per[ImageOutput] = perImage / tokensPerImage * 1e6
	}
	return p, true, nil
}

// read takes the rates among the fields. Those that name no threshold hold above the given one.
func (e *entry) read(all fields, above int64) error {
	for name, raw := range all {
		var inner fields
		var err error
		switch {
		case name == "search_context_cost_per_query" && json.Unmarshal(raw, &inner) == nil:
			err = e.read(inner, above)
		case name == "provider_specific_entry" && json.Unmarshal(raw, &inner) == nil:
			for key, value := range inner {
				e.factor(key, value)
			}
		case name == "tiered_pricing":
			err = e.ranges(raw)
		case name == "regional_endpoint_uplift_multiplier":
			e.factor("regional", raw)
		case strings.HasPrefix(name, "regional_processing_uplift_multiplier_"):
			e.factor(name[strings.LastIndexByte(name, '_')+1:], raw)
		case strings.Contains(name, "cost"), strings.HasPrefix(name, "search_"):
			err = e.rate(name, raw, above)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *entry) factor(name string, raw json.RawMessage) {
	if f, ok := number(raw); ok && name != "" {
		e.factors[name] = f
	}
}

// ranges reads a list of rates, each for a range of input sizes.
func (e *entry) ranges(raw json.RawMessage) error {
	var list []fields
	_ = json.Unmarshal(raw, &list) // anything else holds no rate
	for _, rates := range list {
		var span [2]json.RawMessage
		if json.Unmarshal(rates["range"], &span) != nil {
			continue
		}
		delete(rates, "tiered_pricing")
		if err := e.read(rates, count(span[0])); err != nil {
			return err
		}
	}
	return nil
}

// rate takes one field. Of two fields for one unit the dearer counts, as the other is often a 0.
func (e *entry) rate(name string, raw json.RawMessage, above int64) error {
	m := costField.FindStringSubmatch(name)
	for u := range numUnits {
		if m == nil || !slices.Contains(units[u].fields, m[1]) {
			continue
		}
		if string(raw) == "null" {
			e.sheet(sheet{})
			return nil
		}
		usd, ok := number(raw)
		switch {
		case !ok:
			return fmt.Errorf("%s is %.40q, which is not an amount of money", name, raw)
		case u.IsToken():
			usd *= 1e6
		case u == FileSearches:
			usd /= 1000
		}
		thousands, _ := strconv.ParseInt(m[2], 10, 64) // absent means 0
		rates := e.sheet(sheet{m[3], cmp.Or(thousands*1000, above)})
		rates[u] = max(rates[u], usd)
	}
	return nil
}

func (e *entry) sheet(s sheet) map[Unit]float64 {
	if e.sheets[s] == nil {
		e.sheets[s] = map[Unit]float64{}
	}
	return e.sheets[s]
}

// price returns the rates of one service tier.
func (e *entry) price(service string) Price {
	p := Price{Per: map[Unit]float64{}}
	for s, rates := range e.sheets {
		if s.service != service {
			continue
		}
		per := maps.Clone(rates)
		take := func(u Unit) float64 { // a rate of 0 stays listed, to say that it is free
			if rates[u] > 0 {
				delete(per, u)
			}
			return rates[u]
		}
		t := Tier{s.above, take(Input), take(Output), take(CacheRead), take(CacheWrite), per}
		if s.above > 0 {
			p.Long = append(p.Long, t)
			continue
		}
		p.Input, p.Output, p.CacheRead, p.CacheWrite, p.Reasoning, p.Per = t.Input, t.Output, t.CacheRead, t.CacheWrite, take(Reasoning), per
	}
	for i, t := range p.Long {
		if _, free := t.Per[Output]; t.Output == 0 && !free && p.Input > 0 { // it is no less likely to rise
			p.Long[i].Output = p.Output * t.Input / p.Input
		}
	}
	slices.SortFunc(p.Long, func(a, b Tier) int { return cmp.Compare(a.Above, b.Above) })
	return p
}

// number reads an amount. It also takes one in quotes, as YAML tools write 1e-06.
func number(raw json.RawMessage) (float64, bool) {
	var text json.Number
	err := json.Unmarshal(raw, &text)
	n, rangeErr := text.Float64()
	if err != nil || rangeErr != nil || !isAmount(n*1e6) {
		return 0, false
	}
	return n, true
}

// count reads a number of tokens, or returns 0.
func count(raw json.RawMessage) int64 {
	n, _ := number(raw)
	return int64(min(n, 1e9))
}
