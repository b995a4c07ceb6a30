package wire

import "testing"

func FuzzSampling(f *testing.F) {
	f.Add([]byte(`{"n":2,"options":{"seed":-1}}`))
	f.Add([]byte(`{"n":-1e999,"options":"seed","seed":`))
	f.Fuzz(func(t *testing.T, body []byte) {
		if s := (&Request{Choices: 2}).Sampling(body); s.Choices < 1 || s.Choices > maxChoices {
			t.Errorf("got %d choices", s.Choices)
		}
	})
}
