package wire

import "strconv"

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
	s.read(r.outlineOf(body), true)
	return s
}

func (s *Sampling) read(object *outline, top bool) {
	for _, m := range object.members {
		switch string(m.key) {
		case "n", "candidateCount", "candidate_count":
			s.Choices = max(1, clampedCount(m.value, maxChoices))
		case "seed", "random_seed":
			s.Seed = nil
			if seed, err := strconv.ParseInt(string(m.value), 10, 64); err == nil {
				s.Seed = &seed
			}
		case "generationConfig", "generation_config", "options", "additionalModelRequestFields":
			if top {
				s.read(newOutline(m.value), false)
			}
		}
	}
}
