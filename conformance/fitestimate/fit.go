package main

// The fit has two steps. Counting gives each pair a first weight: how many tokens begin, on
// average, at its second character. Least squares then moves the weights until their sum over each
// passage is near the passage's count. That lets a pair that is typical of rare words stand for the
// cuts elsewhere in those words.
//
// Each product is converted to float64 before it is added, which stops a compiler from fusing the
// two operations, and so keeps the result the same on every processor.
const (
	// passageLength is in characters. Longer passages would be too few, and in shorter ones chance
	// would drown what sets one sort of text apart from another.
	passageLength = 50
	// stiffness holds a weight near its first value as firmly as this many passages of weight 1 would.
	stiffness = 500
	// sweeps is how many times each weight is moved.
	sweeps = 60
	// maxWeight is in tokens. It keeps the estimate's packed sums from overflowing.
	maxWeight = 2.4
)

// A passage is one equation.
type passage struct {
	weight float64
	// miss is the passage's tokens less the sum of its weights.
	miss float64
}

// A term is one unknown, and where it occurs.
type term struct {
	uses         []use
	seen, cuts   float64
	first, value float64
	// fixed keeps the first weight.
	fixed bool
}

type use struct {
	*passage
	times float64
}

// weights holds what each pair that the corpus has adds, in tokens.
type weights map[pair]*term

func (w weights) of(p pair) float64 {
	if t := w[p]; t != nil {
		return t.value
	}
	return unseen(p)
}

// unseen is the weight of a pair that the corpus lacks. Such a pair is hardly ever inside a token,
// a rare character or an emoji is mostly cut in two, and a space joins the word after it.
func unseen(p pair) float64 {
	switch p.column {
	case "rare", "emoji":
		return 2
	case "space", " ":
		return 0
	}
	return 1
}

func fit(c *classes, corpus []text) weights {
	w := weights{}
	var terms []*term // in a fixed order, which a map lacks
	termOf := func(p pair) *term {
		if w[p] == nil {
			w[p] = &term{seen: 1, cuts: unseen(p)}
			terms = append(terms, w[p])
		}
		return w[p]
	}
	for _, t := range corpus {
		var current *passage
		for i := 1; i < len(t.characters); i++ {
			if i%passageLength == 1 {
				current = &passage{weight: t.weight}
			}
			p, cuts := c.pairAt(t.characters, i), float64(t.cuts[i])
			termOf(p).observe(current, cuts)
			// A sampled window starts with one character behind it, and then needs the mean over all digraphs.
			if plain := c.pairOf(t.characters[i-1], t.characters[i]); plain != p {
				termOf(plain).count(t.weight, cuts)
				termOf(plain).fixed = true
			}
		}
	}
	for _, t := range terms {
		t.first = t.cuts / t.seen
		t.set(t.first)
	}
	for range sweeps {
		for _, t := range terms {
			if !t.fixed {
				t.set(t.best())
			}
		}
	}
	return w
}

func (t *term) observe(in *passage, cuts float64) {
	if len(t.uses) == 0 || t.uses[len(t.uses)-1].passage != in {
		t.uses = append(t.uses, use{passage: in})
	}
	t.uses[len(t.uses)-1].times++
	t.count(in.weight, cuts)
	in.miss += cuts
}

func (t *term) count(weight, cuts float64) {
	t.seen += weight
	t.cuts += float64(weight * cuts)
}

// best returns the value that makes the squared misses least while all other terms stay as they are.
func (t *term) best() float64 {
	slope, curve := float64(stiffness*(t.first-t.value)), float64(stiffness)
	for _, u := range t.uses {
		slope += float64(u.weight * u.times * u.miss)
		curve += float64(u.weight * u.times * u.times)
	}
	return t.value + slope/curve
}

func (t *term) set(value float64) {
	value = min(max(value, 0), maxWeight)
	for _, u := range t.uses {
		u.miss -= float64(u.times * (value - t.value))
	}
	t.value = value
}
