package wire

import (
	"bytes"
	"strconv"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// Sampling is what a request asks of the model's sampler. Only observers need it, so [Request.Read]
// leaves it unread.
type Sampling struct {
	// Choices is the number of answers to each prompt, and at least 1.
	Choices int64
	// Seed is nil if the request sets none.
	Seed *int64
}

// Sampling reads the body that r was read from.
func (r *Request) Sampling(body []byte) Sampling {
	s := Sampling{Choices: 1}
	if r.Choices > 1 || bytes.Contains(body, []byte(`seed"`)) { // which spares most bodies a second parse
		s.read(body, true)
	}
	return s
}

func (s *Sampling) read(doc []byte, top bool) {
	for m := jsonscan.Object(doc); m.Next(); {
		switch string(m.Key) {
		case "n", "candidateCount", "candidate_count":
			s.Choices = max(1, clampedCount(m.Value, maxChoices))
		case "seed", "random_seed":
			s.Seed = nil
			if seed, err := strconv.ParseInt(string(m.Value), 10, 64); err == nil {
				s.Seed = &seed
			}
		case "generationConfig", "generation_config", "options", "additionalModelRequestFields":
			if top {
				s.read(m.Value, false)
			}
		}
	}
}
