package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/retrywise-go/retrywise/budget"
)

func readAll(t testing.TB, text []byte) (lines []Line, s Summary) {
	t.Helper()
	s, err := Read(bytes.NewReader(text), func(l *Line) { lines = append(lines, *l) })
	if err != nil {
		t.Fatal(err)
	}
	return lines, s
}

// fill sets every field, so that one which the decoder forgets fails the round trip.
func fill(v reflect.Value, random *rand.Rand) {
	texts := []string{"a", marker, "\n", `\`, "\u009b", "日本", "\U000e0001", "<"}
	switch n := 1 + random.Int64N(1<<40); {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.UnixMilli(n).UTC()))
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, random)
		}
	case v.CanInt():
		v.SetInt(n)
	case v.CanUint():
		v.SetUint(random.Uint64())
	case v.CanFloat():
		v.SetFloat(float64(n) / 1000)
	default:
		v.SetString(texts[random.IntN(len(texts))] + texts[random.IntN(len(texts))])
	}
}

func TestRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var want Line
		fill(reflect.ValueOf(&want).Elem(), random)
		text, err := want.Encode()
		if err != nil || !json.Valid(text) || bytes.Count(text, []byte("\n")) != 1 {
			t.Fatalf("%v: %q", err, text)
		}
		got, _ := readAll(t, text)
		if len(got) != 1 {
			t.Fatalf("%d events in %s", len(got), text)
		}
		if want.ID = got[0].ID; got[0] != want {
			t.Fatalf("got %+v, want %+v", got[0], want)
		}
	}
}

func TestEveryTearIsCounted(t *testing.T) {
	text, _ := Line{Event: Wait, Time: time.Unix(1, 0), Task: "a"}.Encode()
	for n := 2; n < len(text)-1; n++ {
		for _, between := range []string{"", "\n"} {
			if _, s := readAll(t, []byte(string(text[:n])+between+string(text))); s != (Summary{Events: 1, Damaged: 1, FirstDamaged: 1, Flaw: notWhole}) {
				t.Errorf("%s: %+v", text[:n], s)
			}
		}
	}
}

func TestImpossibleValuesAreDamage(t *testing.T) {
	text, _ := Line{Event: Attempt, Time: time.Unix(1, 0), Start: time.Unix(1, 0), Attempt: 1}.Encode()
	for _, member := range []string{
		`"tokens":-2`, `"tokens":1.5`, `"tokens":1e30`, `"tokens":"two"`, `"task":7`, `"start":"Monday"`, `"attempt":""`, `"call":"xyz"`, `"version":0`,
	} {
		if _, s := readAll(t, bytes.Replace(text, []byte("}"), []byte(","+member+"}"), 1)); s.Damaged != 1 || s.Events != 0 {
			t.Errorf("%s: %+v", member, s)
		}
	}
}

func TestReadError(t *testing.T) {
	broken := errors.New("broken")
	if _, err := Read(io.MultiReader(strings.NewReader("a\n"), iotest.ErrReader(broken)), nil); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}

func TestCostIsExact(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 1000 {
		want := budget.Money(random.Int64N(1 << random.IntN(49)))
		if got, known := (&Line{Cost: FormatCost(want, true)}).Money(); got != want || !known {
			t.Fatalf("got %d, want %d", got, want)
		}
	}
	if _, known := (&Line{Cost: FormatCost(0, false)}).Money(); known {
		t.Error("a cost with no price is known")
	}
}

func TestLongNamesStayDistinct(t *testing.T) {
	long := strings.Repeat("語", 1<<20)
	if a, b := Clip(long+"a"), Clip(long+"b"); a == b || len(a) > maxText || Clip(a) != a {
		t.Errorf("got %q and %q", a, b)
	}
}

func FuzzRead(f *testing.F) {
	text, _ := Line{Event: Attempt, Time: time.Unix(1, 0), Start: time.Unix(1, 0), Attempt: 1, Usage: Usage{Input: 1}}.Encode()
	f.Add(text)
	f.Fuzz(func(t *testing.T, noise []byte) {
		var last Line
		s, err := Read(io.MultiReader(bytes.NewReader(noise), strings.NewReader("\n"), bytes.NewReader(text)), func(l *Line) { last = *l })
		if err == nil && (s.Events == 0 || last.Attempt != 1 || last.Usage.Input != 1) {
			t.Errorf("the line after the noise was read as %+v", last)
		}
	})
}
