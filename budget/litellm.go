package budget

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
)

const maxPriceFile = 64 << 20

// LoadPrices reads a file in the format of LiteLLM's model_prices_and_context_window.json.
func LoadPrices(path string) (Prices, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("retrywise: prices: %w", err)
	}
	defer func() { _ = f.Close() }() // it was only read
	prices, err := readPrices(f)
	if err != nil {
		return nil, fmt.Errorf("retrywise: prices: %s: %w", path, err)
	}
	return prices, nil
}

// ReadPrices reads LiteLLM's format: a JSON object, in UTF-8, that maps each model to its costs
// in US dollars. It skips entries that name no cost. A cost of null is missing, and not free.
func ReadPrices(r io.Reader) (Prices, error) {
	prices, err := readPrices(r)
	if err != nil {
		return nil, fmt.Errorf("retrywise: prices: %w", err)
	}
	return prices, nil
}

func readPrices(r io.Reader) (Prices, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxPriceFile+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxPriceFile {
		return nil, errors.New("the file is over 64 MiB")
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var entries map[string]json.RawMessage
	if err := json.Unmarshal(data, &entries); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			before := data[:syntax.Offset]
			return nil, fmt.Errorf("line %d, column %d: %w; the file must be JSON in UTF-8",
				bytes.Count(before, []byte("\n"))+1, len(before)-bytes.LastIndexByte(before, '\n')-1, err)
		}
		return nil, errors.New("the top level is not an object that maps models to their costs")
	}
	prices := Prices{}
	for _, model := range slices.Sorted(maps.Keys(entries)) {
		var fields map[string]json.RawMessage
		if model == "sample_spec" || json.Unmarshal(entries[model], &fields) != nil {
			continue
		}
		price, ok, err := readPrice(fields)
		if err != nil {
			return nil, fmt.Errorf("model %q: %w", model, err)
		}
		if ok {
			prices[model] = price
		}
	}
	if len(prices) == 0 {
		return nil, errors.New("no entry has a cost, such as input_cost_per_token")
	}
	return prices, nil
}
