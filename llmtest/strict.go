package llmtest

import (
	"encoding/json"
	"fmt"
)

// objection returns what a strict server has against a request, or nil.
func (c *Config) objection(r Request) *problem {
	if c.MaxOutput > 0 && r.MaxTokens > c.MaxOutput {
		return &problem{cause: invalid, message: fmt.Sprintf(
			"max_tokens is too large: %d. This model supports at most %d completion tokens.", r.MaxTokens, c.MaxOutput)}
	}
	if len(c.UnknownFields) == 0 {
		return nil
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(r.Body, &fields) // it has been decoded once already
	for _, name := range c.UnknownFields {
		if _, sent := fields[name]; sent {
			return &problem{cause: invalid, message: fmt.Sprintf("Unknown parameter: '%s'.", name)}
		}
	}
	return nil
}
