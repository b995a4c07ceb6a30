package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The written texts are too short to show most pairs of characters. The functions here make more
// text from the tokenizer's vocabulary, mostly by replacing the words of a written one.

// A speller makes up words from a token that begins a word and tokens that continue one.
type speller struct {
	stems, suffixes bag
	// A made-up word has only runs of three letters that some token has, and ends as a written word does.
	runs, endings map[string]bool
}

func newSpeller(v *vocabulary, letter string, written []string) *speller {
	s := &speller{v.bag(`^ ` + letter + `{2,}$`), v.bag(`^` + letter + `+$`), map[string]bool{}, map[string]bool{}}
	for _, token := range slices.Concat(s.stems.tokens, s.suffixes.tokens) {
		for letters := []rune(token); len(letters) >= 3; letters = letters[1:] {
			s.runs[string(letters[:3])] = true
		}
	}
	for _, word := range written {
		s.endings[ending([]rune(word))] = true
	}
	return s
}

func ending(word []rune) string { return string(word[len(word)-2:]) }

func (s *speller) plausible(word []rune) bool {
	for letters := word; len(letters) >= 3; letters = letters[1:] {
		if !s.runs[string(letters[:3])] {
			return false
		}
	}
	return s.endings[ending(word)]
}

// word returns a word that is made of so many tokens and has about so many letters.
func (s *speller) word(rng *rand.Rand, tokens, letters int) []rune {
	for tries := 0; ; tries++ {
		word := []rune(s.stems.draw(rng)[1:])
		for range tokens - 1 {
			word = append(word, []rune(s.suffixes.draw(rng))...)
		}
		if off := len(word) - letters; max(off, -off) <= tries/50 && s.plausible(word) {
			return word
		}
	}
}

// varyWords replaces each longer word with one of as many tokens, so that plain passages stay
// plain and those with rare words stay rare. The pattern letter matches a small letter.
func varyWords(v *vocabulary, rng *rand.Rand, written, letter string, times int) (string, error) {
	words := regexp.MustCompile(`(?i)` + letter + `{4,}`)
	all, tokens := words.FindAllString(written, -1), map[string]int{}
	for _, word := range all {
		n, err := v.codec.Count(" " + strings.ToLower(word))
		if err != nil {
			return "", err
		}
		tokens[word] = n
	}
	s := newSpeller(v, letter, all)
	return words.ReplaceAllStringFunc(strings.Repeat(written, times), func(old string) string {
		word := s.word(rng, tokens[old], utf8.RuneCountInString(old))
		if first, _ := utf8.DecodeRuneInString(old); unicode.IsUpper(first) {
			word[0] = unicode.ToUpper(word[0])
		}
		return string(word)
	}), nil
}

// varyChinese replaces three in five Chinese tokens with others of the same length. It leaves out
// tokens of more than three characters, most of which come from advertisements.
func varyChinese(v *vocabulary, rng *rand.Rand, written string, times int) (string, error) {
	_, tokens, err := v.codec.Encode(written)
	like := map[string]bag{}
	for length := 1; length <= 3; length++ {
		b := v.bag(fmt.Sprintf(`^\p{Han}{%d}$`, length))
		for _, token := range b.tokens {
			like[token] = b
		}
	}
	var out strings.Builder
	for _, token := range slices.Repeat(tokens, times) {
		if b, ok := like[token]; ok && rng.IntN(5) < 3 {
			token = b.draw(rng)
		}
		out.WriteString(token)
	}
	return out.String(), err
}

func randomBytes(rng *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(rng.Uint32())
	}
	return b
}

// records returns tables of random columns, as compact JSON, indented JSON and CSV in turn.
func records(v *vocabulary, rng *rand.Rand, tables int) (string, error) {
	words := v.bag(`^ [a-z]{4,}$`)
	word := func() string { return words.draw(rng)[1:] }
	quoted := func(format string, args ...any) string { return `"` + fmt.Sprintf(format, args...) + `"` }
	columns := []func() string{
		func() string { return fmt.Sprint(rng.IntN(1 << (1 + rng.IntN(31)))) },
		func() string { return fmt.Sprintf("%d.%d", rng.IntN(300)-50, rng.IntN(1<<(1+rng.IntN(20)))) },
		func() string { return []string{"true", "false", "null"}[rng.IntN(3)] },
		func() string { return quoted("%s", word()) },
		func() string { return quoted("%s %s and %s", word(), word(), word()) },
		func() string { return quoted("%d-%02d-%02d", 1990+rng.IntN(40), 1+rng.IntN(12), 1+rng.IntN(28)) },
		func() string { return quoted("%x", rng.Uint64()>>rng.IntN(40)) },
		func() string { return quoted("%s", base64.StdEncoding.EncodeToString(randomBytes(rng, 16))) },
		func() string { return quoted("https://example.org/%s/%d", word(), rng.IntN(1000)) },
		func() string { return fmt.Sprintf(`[%q,%q]`, word(), word()) },
		func() string { return fmt.Sprintf(`{%q:%d}`, word(), rng.IntN(100)) },
	}
	var out strings.Builder
	for table := range tables {
		rows, lines := []map[string]json.RawMessage{{}, {}, {}}, make([]string, 3)
		for range 3 + rng.IntN(4) {
			name, value := word(), columns[rng.IntN(len(columns))]
			if rng.IntN(3) == 0 {
				name += "_" + word()
			}
			for i, row := range rows {
				row[name] = json.RawMessage(value())
				lines[i] += strings.Trim(string(row[name]), `"`) + ","
			}
		}
		encoder := json.NewEncoder(&out)
		switch table % 3 {
		case 1:
			encoder.SetIndent(strings.Repeat("  ", rng.IntN(6)), "  ")
		case 2:
			out.WriteString(strings.Join(lines, "\n") + "\n")
			continue
		}
		if err := encoder.Encode(rows); err != nil {
			return "", err
		}
	}
	return out.String(), nil
}

// signs returns short runs of emoji, symbols and marks between words.
func signs(v *vocabulary, rng *rand.Rand, runs int) string {
	blocks := [][2]rune{{'🌀', '🙏'}, {'😀', '🙏'}, {'←', '⇔'}, {'∀', '≥'}, {'☀', '➿'}, {'–', '…'}, {'¡', '¿'}}
	words := v.bag(`^ [a-z]{2,}$`)
	var out strings.Builder
	for range runs {
		out.WriteString(words.draw(rng) + " ")
		block := blocks[rng.IntN(len(blocks))]
		for range 1 + rng.IntN(4) {
			out.WriteRune(block[0] + rng.Int32N(block[1]-block[0]+1))
		}
	}
	return out.String()
}
