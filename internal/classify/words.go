package classify

import (
	"iter"
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/retrywise-go/retrywise/internal/textindex"
)

// terms is a list of alternatives, separated by "|". Being constants, the tables cost nothing
// until a failure is read.
type terms string

// all is strings.SplitSeq, whose search costs more than a walk over a term of a few letters.
func (t terms) all() iter.Seq[string] {
	return func(yield func(string) bool) {
		start := 0
		for i := range len(t) {
			if t[i] != '|' {
				continue
			}
			if !yield(string(t[start:i])) {
				return
			}
			start = i + 1
		}
		yield(string(t[start:]))
	}
}

// has reports whether s is exactly one of the terms.
func (t terms) has(s string) bool {
	for rest := string(t); s != ""; {
		i := strings.Index(rest, s)
		if i < 0 {
			return false
		}
		before, after := rest[:i], rest[i+len(s):]
		startsTerm := i == 0 || before[i-1] == '|'
		endsTerm := after == "" || after[0] == '|'
		if startsTerm && endsTerm {
			return !strings.Contains(s, "|")
		}
		_, rest, _ = strings.Cut(rest[i:], "|")
	}
	return false
}

// mayBeIn is false only if no term is in the indexed text.
func (t terms) mayBeIn(index *textindex.Index) bool {
	for term := range t.all() {
		if textindex.MayHold(index, term) {
			return true
		}
	}
	return false
}

// within reports whether a term is anywhere in text.
func (t terms) within(text string) bool {
	for term := range t.all() {
		if strings.Contains(text, term) {
			return true
		}
	}
	return false
}

// in reports whether a term starts at a word of the sentence. So "exceed" finds "exceeded"; a
// term that ends in a space must end a word too. Chinese has no spaces, and matches anywhere.
func (t terms) in(sentence string) bool {
	for term := range t.all() {
		for from := 0; term != ""; {
			i := strings.Index(sentence[from:], term)
			if i < 0 {
				break
			}
			if i += from; i == 0 || sentence[i-1] == ' ' || term[0] >= utf8.RuneSelf {
				return true
			}
			from = i + 1
		}
	}
	return false
}

// A phrase is an idea in any wording: one term from each list, in any order, in one sentence.
type phrase []terms

func (p phrase) in(sentence string) bool {
	for _, t := range p {
		if !t.in(sentence) {
			return false
		}
	}
	return true
}

// lazily returns a function that compiles the pattern on its first call.
func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	linkPattern = lazily(`https?://[^\s"'<>]*[^\s"'<>.,;)]`)
	// Advice that is joined to the reason is a sentence of its own: "limit reached: buy credits".
	advicePattern = lazily(`(?i)(?:[:;,]| -|—) ?((?:please )?(?:upgrade|purchase|buy|subscribe|add) )`)
)

// sentences splits prose, leaving out links, whose words ("billing") are not part of the reason.
func sentences(text string) []string {
	const maxSentences = 48
	var out []string
	if strings.Contains(text, "://") {
		text = linkPattern().ReplaceAllString(text, "")
	}
	if terms("upgrade |purchase |buy |subscribe |add ").within(strings.ToLower(text)) {
		text = advicePattern().ReplaceAllString(text, "\n$1")
	}
	for _, s := range strings.SplitN(sentenceEnds.Replace(text), "\n", maxSentences) {
		if s = words(s); s != "" {
			out = append(out, s)
		}
	}
	return out
}

var sentenceEnds = strings.NewReplacer(". ", "\n", "! ", "\n", "? ", "\n", ".\t", "\n", "。", "\n", "！", "\n")

// words spells prose and identifiers alike: lower-case words, each followed by one space.
// "RequestsPerDay", "requests_per_day" and "requests/day" all become "requests per day ".
func words(s string) string {
	out := make([]byte, 0, len(s)+8)
	gap := func() {
		if len(out) > 0 && out[len(out)-1] != ' ' {
			out = append(out, ' ')
		}
	}
	var prev rune
	for i, r := range s {
		switch {
		case unicode.IsLetter(r) || unicode.IsDigit(r):
			if unicode.IsUpper(r) && unicode.IsLower(prev) || isHan(r) != isHan(prev) {
				gap()
			}
			out = utf8.AppendRune(out, unicode.ToLower(r))
		case r == '/':
			gap()
			out = append(out, "per "...)
		case r == '.' && unicode.IsDigit(prev) && digitsAtStart(s[i+1:]) > 0:
			out = append(out, '.')
		case r == ',' && unicode.IsDigit(prev) && digitsAtStart(s[i+1:]) == 3:
		case (r == '\'' || r == '’') && unicode.IsLetter(prev):
		default:
			gap()
		}
		prev = r
	}
	gap()
	return string(out)
}

func isHan(r rune) bool { return r >= utf8.RuneSelf && unicode.Is(unicode.Han, r) }

func digitsAtStart(s string) int { return len(s) - len(strings.TrimLeft(s, "0123456789")) }

// squash keeps only lower-cased letters and digits, so that every spelling of a name is one name.
func squash(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, s)
}
