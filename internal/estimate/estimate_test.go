package estimate

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

func ofJSON(src string) *Tally {
	var t Tally
	t.AddJSON([]byte(src))
	return &t
}

// asciiOnly escapes all that is not ASCII, as Python's JSON encoder does.
func asciiOnly(src []byte) string {
	var b []byte
	for _, c := range utf16.Encode([]rune(string(src))) {
		if c < utf8.RuneSelf {
			b = append(b, byte(c))
		} else {
			b = fmt.Appendf(b, `\u%04x`, c)
		}
	}
	return string(b)
}

func TestGridsAreWellFormed(t *testing.T) {
	check := func(rows, columns grid) {
		for _, row := range rows {
			if len(row.tenths) != len(columns) || strings.Trim(row.tenths, "0123456789abcdefghijklmnop") != "" {
				t.Errorf("the row of %q is %q, want %d weights of at most 2.5 tokens", row.members, row.tenths, len(columns))
			}
		}
	}
	for _, g := range grids {
		check(g, g)
	}
	check(russianDigraphs, russianGrid[:len(russianGrid)-2])
	if last := slices.Max(listed[:]); last >= undecided {
		t.Errorf("class %d has the bit of undecided", last)
	}
}

func TestKindDoesNotDependOnLength(t *testing.T) {
	long := strings.Repeat("Поезд пришёл на станцию поздно вечером. ", 200)
	for size := 64; size < len(long); size += 32 {
		if _, kind := Text(long[:size]); kind != Alphabetic {
			t.Errorf("%d bytes are of kind %d", size, kind)
		}
	}
}

func TestKinds(t *testing.T) {
	for text, want := range map[string]Kind{
		"She stayed on deck, and watched the island come up out of the water. ": Prose,
		"if err := run(ctx, args[1:]); err != nil {\n\treturn err\n}\n":         Code,
		`{"id":12,"name":"lamp","tags":["home"]},`:                              Data,
		"Поезд пришёл на станцию поздно вечером. ":                              Alphabetic,
		"清晨的菜市场总是最热闹的地方。":                                                       Wide,
	} {
		for _, n := range []int{1, 20, 5000} {
			long := strings.Repeat(text, n)
			src, _ := json.Marshal(long)
			if _, got := Text(long); got != want || ofJSON(string(src)).Kind() != want {
				t.Errorf("%d × %q: kind %d, in JSON %d, want %d", n, text, got, ofJSON(string(src)).Kind(), want)
			}
		}
	}
}

func TestSamplingAndEscapesAgreeWithTheWholeText(t *testing.T) {
	for _, text := range []string{
		"The ferry left at six, and the fog closed in before they had gone a mile.\n",
		"\tif a < b && c[\"key\"] > 0 {\n\t\tpath = \"C:\\\\new\"\n\t}\n",
		"Поезд пришёл на станцию поздно вечером. ", "清晨的菜市场总是最热闹的地方。", "Well done 🎉🚀 and thanks 🙏 ",
	} {
		const n = 1000
		five, _ := Text(strings.Repeat(text, 5))
		long := strings.Repeat(text, n)
		plain, _ := Text(long)
		marshalled, _ := json.Marshal(long)
		for _, got := range []int64{plain, ofJSON(string(marshalled)).Tokens(), ofJSON(asciiOnly(marshalled)).Tokens()} {
			if ratio := float64(got) / float64(five*n/5); ratio < 0.92 || ratio > 1.08 {
				t.Errorf("%q: %d tokens, %.2f times the unsampled estimate", text, got, ratio)
			}
		}
	}
}

func TestAttachments(t *testing.T) {
	blob := strings.Repeat("iVBORw0KGgoAAAANSUhEUg+/", 10_000)
	prose := strings.Repeat("Describe what you see in each picture. ", 500)
	text, _ := Text(prose)
	image := `{"image_url":{"url":"data:image/png;base64,` + blob + `"}},`
	for name, c := range map[string]struct {
		src    string
		images int64
	}{
		"text first":      {`["` + prose + `",` + image + `1]`, 1},
		"text between":    {`[` + image + `"` + prose + `",` + image + `1]`, 2},
		"many":            {`[` + strings.Repeat(image, 50) + `"` + prose + `"]`, 50},
		"list":            {`{"content":"` + prose + `", "images": [ "` + blob + `", "` + blob + `", "` + blob + `" ]}`, 3},
		"escaped slashes": {`{"text":"` + prose + `","data":"` + strings.ReplaceAll(blob, "/", `\/`) + `"}`, 1},
		"wrapped lines":   {`{"text":"` + prose + `","data":"` + strings.ReplaceAll(blob, "+/", `+/\n`) + `"}`, 1},
	} {
		got, want := ofJSON(c.src), text+c.images*attachmentTokens
		if got.Tokens() < want*9/10 || got.Tokens() > want*11/10 || got.Kind() != Opaque {
			t.Errorf("%s: %d tokens of kind %d, want about %d", name, got.Tokens(), got.Kind(), want)
		}
	}
	for name, src := range map[string]string{
		"pasted base64":       `{"content":"` + blob + `"}`,
		"quoted JSON":         `{"content":"{\"data\":\"` + blob + `\"}"}`,
		"a text document":     `{"data":"` + strings.Repeat(prose, 12) + `"}`,
		"an escaped document": `{"data":"` + strings.Repeat(`\u6e05\u6668`, 20_000) + `"}`,
		"one letter":          `{"content":"` + strings.Repeat("a", len(blob)) + `"}`,
		"blanks":              `{"content":"` + strings.Repeat("x ", len(blob)/2) + `"}`,
	} {
		if got := ofJSON(src).Tokens(); got < int64(len(src)/10) {
			t.Errorf("%s: only %d tokens for %d bytes", name, got, len(src))
		}
	}
}

func FuzzAddJSON(f *testing.F) {
	f.Add(`{"images":["`, "QUJD", `","x"]}`, uint16(200))
	f.Add(`"`, `\u043f\\\"é`, `\u12`, uint16(100))
	f.Fuzz(func(t *testing.T, head, middle, tail string, n uint16) {
		src := head + strings.Repeat(middle, int(n%512)) + tail
		plain, _ := Text(src)
		for _, tally := range []Tally{{}, {Rough: true}} {
			tally.AddJSON(slices.Clip([]byte(src)))
			// An attachment can be as short as "" and a comma.
			if got := tally.Tokens(); got < 0 || got > int64(len(src))*attachmentTokens || plain < 0 || plain > int64(len(src))*4 {
				t.Fatalf("%d and %d tokens for %d bytes", got, plain, len(src))
			}
		}
	})
}

func TestRoughTalliesAddUpLikeFineOnes(t *testing.T) {
	for _, sentence := range []string{`Eleven ships left the harbour, \"early\", before the storm.\n`, "Корабли ушли из гавани до бури. ", "十一艘船在风暴前离开了港口。"} {
		text := []byte(strings.Repeat(sentence, 200))
		var fine, rough int64
		for size := range 3000 {
			a, b := Tally{}, Tally{Rough: true}
			a.AddJSON(text[:size:size])
			b.AddJSON(text[:size:size])
			fine, rough = fine+a.Tokens(), rough+b.Tokens()
		}
		if ratio := float64(rough) / float64(fine); ratio < 0.97 || ratio > 1.03 {
			t.Errorf("%q: %.3f times", sentence, ratio)
		}
	}
}

func TestCalibration(t *testing.T) {
	type report struct {
		kind          Kind
		raw, reported int64
		times         int
	}
	for name, c := range map[string]struct {
		reports   []report
		raw, want int64
	}{
		"nothing learned":     {nil, 1000, 1000},
		"a denser tokenizer":  {[]report{{Prose, 1000, 1400, 5}}, 50_000, 70_000},
		"a sparser tokenizer": {[]report{{Prose, 1000, 700, 5}}, 2000, 1400},
		"a far denser one":    {[]report{{Prose, 1000, 3000, 5}}, 2000, 6000},
		"a change of mind":    {[]report{{Prose, 1000, 700, 50}, {Prose, 1000, 1200, 5}}, 1000, 1200},
		"another kind":        {[]report{{Wide, 1000, 1400, 5}}, 1000, 1000},
		"always two tokens":   {[]report{{Prose, 1000, 2, 50}}, 1000, 1000},
		"negative":            {[]report{{Prose, -1000, -1400, 5}, {Prose, 0, 1, 5}}, 1000, 1000},
		"inflated input":      {[]report{{Prose, 1000, 30_000, 5}}, 1000, 1000},
		"two odd reports":     {[]report{{Prose, 1000, 1100, 5}, {Prose, 1000, 3500, 2}}, 1000, 1100},
		"fixed overhead":      {[]report{{Prose, 10, 33, 50}}, 1000, 1000},
		"a fixed addition":    {[]report{{Prose, 300, 1100, 50}}, 100_000, 160_000},
	} {
		var cal Calibration
		for _, r := range c.reports {
			for range r.times {
				cal.Learn("m", r.kind, r.raw, r.reported)
			}
		}
		if got, other := cal.Correct("m", Prose, c.raw), cal.Correct("other", Prose, c.raw); got != c.want || other != c.raw {
			t.Errorf("%s: %d, and %d for another model; want %d and %d", name, got, other, c.want, c.raw)
		}
	}
}

func TestCalibrationIsBounded(t *testing.T) {
	var c Calibration
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for i := range 3 * maxSubjects {
				c.Learn(strconv.Itoa(i), Prose, 1000, 1200)
				c.Correct(strconv.Itoa(i), Prose, 1000)
			}
		})
	}
	wg.Wait()
	if len(c.learned) > maxSubjects {
		t.Errorf("%d subjects are kept", len(c.learned))
	}
}
