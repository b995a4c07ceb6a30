package main

import (
	"slices"
	"unicode/utf8"
)

// numGroups keeps the number of classes under 128, which the estimate needs.
const numGroups = 28

// passes is how many times each character is regrouped.
const passes = 10

// A count says how often a pair occurs, and how often a token begins at its second character.
type count struct{ seen, cuts int }

func (c *count) add(d count, sign int) { c.seen, c.cuts = c.seen+sign*d.seen, c.cuts+sign*d.cuts }

// explained is how much of the squared error goes if each of the pairs is given their mean.
func (c count) explained() float64 { return float64(c.cuts*c.cuts) / float64(max(c.seen, 1)) }

// A character is a Chinese character, with each time that another came before or after it.
type character struct {
	r             rune
	group         int
	before, after []neighbour
}

type neighbour struct {
	*character
	count
}

// A table holds the counts for each pair of groups.
type table [numGroups][numGroups]count

// groupChinese groups the characters that are a token by themselves, so that the groups of two
// neighbours tell whether they share a token. It deals them out in turn, and then moves each to the
// group where it explains most.
func groupChinese(v *vocabulary, corpus []text) grid {
	var all []*character
	byRune := map[rune]*character{}
	for i, token := range v.bag(`^[\x{3400}-\x{9FFF}]$`).tokens {
		r, _ := utf8.DecodeRuneInString(token)
		byRune[r] = &character{r: r, group: i % numGroups}
		all = append(all, byRune[r])
	}
	var counts table
	for _, t := range corpus {
		for i := 1; i < len(t.characters); i++ {
			a, b := byRune[t.characters[i-1]], byRune[t.characters[i]]
			if a == nil || b == nil || a == b {
				continue
			}
			n := count{int(t.weight), int(t.weight) * t.cuts[i]}
			a.after, b.before = append(a.after, neighbour{b, n}), append(b.before, neighbour{a, n})
			counts[a.group][b.group].add(n, 1)
		}
	}
	for range passes {
		for _, c := range all {
			counts.regroup(c)
		}
	}
	groups := make(grid, numGroups)
	for _, c := range all {
		groups[c.group] += string(c.r)
	}
	groups = slices.DeleteFunc(groups, func(members string) bool { return members == "" })
	return append(groups, "，", "。、；：？！", " ")
}

func (t *table) regroup(c *character) {
	var before, after [numGroups]count
	for _, n := range c.before {
		before[n.group].add(n.count, 1)
	}
	for _, n := range c.after {
		after[n.group].add(n.count, 1)
	}
	// move adds c to a group, or takes it out, and returns how much more the table then explains.
	move := func(group, sign int) (gain float64) {
		change := func(cell *count, by count) {
			gain -= cell.explained()
			cell.add(by, sign)
			gain += cell.explained()
		}
		for other := range numGroups {
			change(&t[other][group], before[other])
			change(&t[group][other], after[other])
		}
		return gain
	}
	move(c.group, -1)
	var gains [numGroups]float64
	for group := range gains {
		gains[group] = move(group, 1)
		move(group, -1)
	}
	c.group = slices.Index(gains[:], slices.Max(gains[:]))
	move(c.group, 1)
}
