package fair

import (
	"math/rand/v2"
	"strings"
	"testing"
)

// A crowd is a queue whose lines only count.
type crowd struct{ Turns[line] }

type line struct {
	Party
	n int
}

func (c *crowd) add(p Party, n int) {
	for range n {
		l := c.Join(p)
		l.Party, l.n = p, l.n+1
	}
}

func (c *crowd) serve() Party {
	l := c.Next()
	l.n--
	c.Serve(l.Party)
	c.Leave(l.Party)
	return l.Party
}

func (c *crowd) order(n int) string {
	var s strings.Builder
	for range n {
		s.WriteString(c.serve().Tenant)
	}
	return s.String()
}

func TestOrder(t *testing.T) {
	var c crowd
	want := func(order string) {
		t.Helper()
		if got := c.order(len(order)); got != order {
			t.Errorf("got %s, want %s", got, order)
		}
	}
	c.add(Party{"a", 0}, 100)
	want("aa")
	c.add(Party{"b", 0}, 2)
	c.add(Party{"c", 0}, 1)
	want("bcabaa")
	c.add(Party{"-", -1}, 100)
	c.add(Party{"+", 5}, 28)
	want("+++++++++a+++++++++-+++++++++a+aaaaaaaa-")
}

func TestAheadIsALowerBound(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		anyone := func() Party { return Party{string(rune('a' + random.IntN(4))), random.IntN(2)} }
		var c crowd
		for range 5 {
			n := 1 + random.IntN(30)
			c.add(anyone(), n)
			c.order(random.IntN(n))
		}
		p, own := anyone(), 0
		if l := c.Line(p); l != nil {
			own = l.n
		}
		ahead, before := c.Ahead(p, own), 0
		for c.add(p, 1); c.serve() != p || c.Line(p) != nil; {
			before++
		}
		if ahead > before {
			t.Fatalf("seed %d: %d were said to be ahead, and %d were", seed, ahead, before)
		}
	}
}

func TestOutranked(t *testing.T) {
	var c crowd
	c.add(Party{"high", 1}, 9)
	c.add(Party{"long", 0}, 3)
	c.add(Party{"short", 0}, 2)
	for p, want := range map[Party]string{{"x", 1}: "long", {"x", 0}: "long", {"short", 0}: "", {"long", 0}: "", {"x", -1}: ""} {
		got := ""
		if l := c.Outranked(p); l != nil {
			got = l.Tenant
		}
		if got != want {
			t.Errorf("%v takes the place of %q, want %q", p, got, want)
		}
	}
}

func TestOneCallBesideACrowdIsLight(t *testing.T) {
	var c crowd
	noisy, quiet := Party{Tenant: "noisy"}, Party{Tenant: "quiet"}
	c.add(noisy, 3)
	if c.add(quiet, 1); c.Light(quiet) {
		t.Error("three calls are no crowd")
	}
	if c.add(noisy, 20); !c.Light(quiet) || c.Light(noisy) {
		t.Errorf("beside a crowd, the quiet party is light: %t, and the crowd: %t", c.Light(quiet), c.Light(noisy))
	}
	if c.add(quiet, 1); c.Light(quiet) {
		t.Error("a party with two calls is light")
	}
}
