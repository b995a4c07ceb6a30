// Package estimate guesses how many tokens a text holds, with no vocabulary and in nearly constant
// time.
//
// Two neighbouring characters tell how likely a tokenizer is to cut between them, so the guess is a
// sum of weights over such pairs. Long texts are sampled. A [Calibration] then scales the guess to
// the counts that each model reports.
package estimate

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// A Kind is a sort of text that tokenizers treat alike.
type Kind uint8

// The kinds.
const (
	Prose      Kind = iota // in Latin letters
	Code                   // and markup
	Data                   // JSON, tables and figures
	Alphabetic             // Cyrillic, Greek, Arabic and the like
	Wide                   // Chinese, Japanese, Korean and the like
	WithTools              // whose definitions and results each provider counts in its own way
	Opaque                 // with media or stored state, whose reported size says nothing about text
)

// Sampling reads windows spread evenly over a text.
const (
	window     = 64
	minWindows = 6
	maxWindows = 24
	// Between those limits there is one window for this many bytes.
	bytesPerWindow = 256
	// A window holds fewer characters of other scripts, so those get this many times as many.
	foreignFactor = 4
	// A rough tally reads one window for this many.
	roughFactor = 6
)

// A Tally adds up pieces of text. The zero value is empty.
type Tally struct {
	// Rough reads less of a long text. Its extra error fades in a sum over many texts.
	Rough bool

	weight      int64           // in 1/unit of a token
	signs       [numSigns]int64 // how many characters were of each telling sort
	size        int64
	attachments bool
}

// Text estimates plain text.
func Text(s string) (tokens int64, kind Kind) {
	var t Tally
	t.sample([]byte(s), &plainText)
	return t.Tokens(), t.Kind()
}

// AddJSON adds an undecoded JSON value. Inline images, audio and files count at a flat rate.
func (t *Tally) AddJSON(value []byte) {
	for {
		a, ok := findAttachment(value)
		if !ok {
			t.sample(value, &jsonSource)
			return
		}
		t.AddJSON(value[:a.start])
		t.weight += a.tokens * unit
		t.attachments = true
		value = value[a.end:]
	}
}

// AddAttachments adds n images, sounds or files.
func (t *Tally) AddAttachments(n int64) {
	t.weight += n * attachmentTokens * unit
	t.attachments = true
}

// Tokens returns the estimate, rounded up.
func (t *Tally) Tokens() int64 {
	tokens := (t.weight + unit - 1) / unit
	if t.signs[alphabetSign]+t.signs[wideSign] > 0 {
		return tokens
	}
	// A long run of one class has no boundaries to weigh, yet it is cut into tokens.
	const longestToken = 8
	return max(tokens, t.size/longestToken)
}

// Kind returns the kind of text that makes up most of the tally.
func (t *Tally) Kind() Kind {
	percent := func(s sign, share int64) bool { return t.signs[s]*100 > t.size*share }
	switch {
	case t.attachments:
		return Opaque
	case percent(wideSign, 8):
		return Wide
	case percent(alphabetSign, 12):
		return Alphabetic
	case percent(dataSign, 9):
		return Data
	case percent(codeSign, 3):
		return Code
	}
	return Prose
}

// sample adds text, written in the given syntax.
func (t *Tally) sample(text []byte, in *syntax) {
	size := len(text)
	t.size += int64(size)
	windows := min(max(size/bytesPerWindow, minWindows), maxWindows)
	if t.Rough {
		windows /= roughFactor
	}
	if size > windows*window && isForeign(text[(size-window)/2:][:window]) {
		windows *= foreignFactor
	}
	if size <= min(windows*window, maxScored) {
		t.add(in.weigh(text, 0, size, in[' ']), fullScale)
		return
	}
	windows = min(windows, size/window)
	stride := size / windows
	scale := int64(size) * fullScale / int64(windows*window)
	// Each window moves within its stride by the golden ratio, so that a text that repeats is not
	// always met at the same place.
	const golden = 0x9E3779B9
	var shift uint32
	var sum score
	for i := range windows {
		shift += golden
		from := i*stride + int(uint64(shift)*uint64(stride-window+1)>>32)
		start, previous := in.seek(text, from)
		sum += in.weigh(text, start, from+window, previous)
		if (i+1)%(maxScored/window) == 0 {
			t.add(sum, scale)
			sum = 0
		}
	}
	t.add(sum, scale)
}

// isForeign reports whether a window has more than a stray character beyond ASCII, plain or escaped. It
// looks no further if both ends are plain.
func isForeign(text []byte) bool {
	if isPlain(binary.LittleEndian.Uint64(text)) && isPlain(binary.LittleEndian.Uint64(text[len(text)-8:])) {
		return false
	}
	const stray = 4 // bytes: an accent or two, a dash or an emoji
	beyond := 2 * bytes.Count(text, []byte(`\u`))
	for i := 0; i+8 <= len(text); i += 8 {
		beyond += bits.OnesCount64(binary.LittleEndian.Uint64(text[i:]) & 0x8080808080808080)
	}
	return beyond > stray
}

// fullScale is the scale of a score that stands for its own text only.
const fullScale = 1 << 10

func (t *Tally) add(s score, scale int64) {
	t.weight += s.weight() * scale / fullScale
	for of := range numSigns {
		t.signs[of] += s.count(of) * scale / fullScale
	}
}
