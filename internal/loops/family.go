package loops

import (
	"slices"
	"strings"
)

// A branch holds the events that a task had under one parent. A task has several only if its ID was
// run again inside another task.
type branch struct {
	task, parent     int32
	attempts, notes  int32 // the latest of each to be added, or 0
	priced, unpriced bool  // some of its tokens have a price, or have none
}

// A family is a task with all that ran inside it. Their attempts count together, since a loop that
// starts a child for each try is still one loop.
type family struct {
	head     int32
	branches []int32
}

// A tree finds the head of each task's family: the outermost task around it that the user made, or
// that [Options.Task] names.
type tree struct {
	*Analysis
	// parents is by task, and has no cycle.
	parents []int32
	// heads is by task. It is 0 for a task that has no head.
	heads []int32
}

func (a *Analysis) tree() *tree {
	t := &tree{Analysis: a, parents: make([]int32, a.tasks.last+1), heads: make([]int32, a.tasks.last+1)}
	for i := range a.tasks.last {
		t.parents[i+1] = a.tasks.at(i + 1).parent
	}
	t.cutCycles()
	done := make([]bool, len(t.heads))
	var path []int32
	for start := range a.tasks.last {
		path = path[:0]
		for i := start + 1; i != 0 && !done[i]; i = t.parents[i] {
			path, done[i] = append(path, i), true
		}
		for _, i := range slices.Backward(path) {
			t.heads[i] = t.head(i, t.parents[i])
		}
	}
	return t
}

// cutCycles deals with IDs that were each run inside the other. The least becomes the outermost,
// so that the order of events does not matter.
func (t *tree) cutCycles() {
	reachedFrom := make([]int32, len(t.parents))
	for n := range t.tasks.last {
		start, i := n+1, n+1
		for ; i != 0 && reachedFrom[i] == 0; i = t.parents[i] {
			reachedFrom[i] = start
		}
		if reachedFrom[i] != start {
			continue
		}
		least := i
		for j := t.parents[i]; j != i; j = t.parents[j] {
			if t.idOf(j) < t.idOf(least) {
				least = j
			}
		}
		t.parents[least] = 0
	}
}

// head returns that of a task under a parent whose own head is known.
func (t *tree) head(i, parent int32) int32 {
	switch wanted := t.options.Task; {
	case t.heads[parent] != 0:
		return t.heads[parent]
	case wanted == "" && !t.isTry(i):
		return i
	case wanted != "" && (wanted == t.idOf(i) || wanted == t.nameOf(i)):
		return i
	}
	return 0
}

// isTry reports whether a task is one try of fallback.Run, which the first release recorded as a task
// named after its provider.
func (a *Analysis) isTry(i int32) bool {
	provider, named := strings.CutPrefix(a.nameOf(i), "on ")
	return named && a.providers[provider]
}

// eachFamily visits the families that the options ask for. The slice of branches is reused.
func (t *tree) eachFamily(visit func(family)) {
	first, next := make([]int32, len(t.heads)), make([]int32, t.branches.last+1)
	for n := range t.branches.last {
		if head := t.headOfBranch(n + 1); head != 0 {
			first[head], next[n+1] = n+1, first[head]
		}
	}
	var f family
	for head, b := range first {
		for f = (family{int32(head), f.branches[:0]}); b != 0; b = next[b] {
			f.branches = append(f.branches, b)
		}
		if len(f.branches) > 0 {
			visit(f)
		}
	}
}

func (t *tree) headOfBranch(i int32) int32 {
	b := t.branches.at(i)
	head := t.head(b.task, b.parent)
	if head == 0 && t.options.Task == "" {
		return outside
	}
	return head
}

// ranksByCost reports whether there are tokens to report, and all have a price.
func (t *tree) ranksByCost() (priced bool) {
	for n := range t.branches.last {
		if b := t.branches.at(n + 1); t.headOfBranch(n+1) != 0 {
			if b.unpriced {
				return false
			}
			priced = priced || b.priced
		}
	}
	return priced
}
