package main

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/tiktoken-go/tokenizer"
)

// vocabularySize leaves out o200k's special tokens.
const vocabularySize = 199_998

// A vocabulary is the tokenizer, and its tokens from the commonest to the rarest.
type vocabulary struct {
	codec  tokenizer.Codec
	tokens []string
}

func loadVocabulary() (*vocabulary, error) {
	codec, err := tokenizer.Get(tokenizer.O200kBase)
	if err != nil {
		return nil, err
	}
	v := &vocabulary{codec, make([]string, vocabularySize)}
	for id := range v.tokens {
		if v.tokens[id], err = codec.Decode([]uint{uint(id)}); err != nil {
			return nil, err
		}
	}
	return v, nil
}

// cuts returns how many tokens begin within each character of text. A token that is a space and a
// word is put down to the word, so that a space weighs the same after any script.
func (v *vocabulary) cuts(text string) ([]int, error) {
	_, tokens, err := v.codec.Encode(text)
	var cuts []int
	for _, token := range tokens {
		begins := 0
		if len(token) > 1 && token[0] == ' ' {
			begins = 1
		}
		for i := range len(token) {
			if utf8.RuneStart(token[i]) {
				cuts = append(cuts, 0)
			}
			if i == begins {
				cuts[len(cuts)-1]++
			}
		}
	}
	return cuts, err
}

// A bag draws tokens about as often as they occur in text. By Zipf's law that is in inverse
// proportion to their rank.
type bag struct {
	tokens []string
	upTo   []int // the running total of their shares
}

// bag returns the tokens that match pattern.
func (v *vocabulary) bag(pattern string) (b bag) {
	// The lowest ranks are mostly fragments that later tokens absorb, so their shares are flattened.
	const flatten = 5000
	matches, total := regexp.MustCompile(pattern).MatchString, 0
	for rank, token := range v.tokens {
		if matches(token) {
			total += 1e8 / (rank + flatten)
			b.tokens, b.upTo = append(b.tokens, token), append(b.upTo, total)
		}
	}
	return b
}

func (b bag) draw(rng *rand.Rand) string {
	i, _ := slices.BinarySearch(b.upTo, 1+rng.IntN(b.upTo[len(b.upTo)-1]))
	return b.tokens[i]
}
