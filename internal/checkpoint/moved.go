package checkpoint

import (
	"strings"

	"github.com/retrywise-go/retrywise/resume"
)

// A write's key covers its scope, so a step that is moved into or out of a batch, a child task or
// another step looks new. It is found by trying its name and input in the scopes where earlier runs made
// a write of that name which this run has not reached. Scopes of the step's own shape are left out:
// they are the other items of its batch, or the like, and may well make the same write.

// shape returns a path's marks alone.
func shape(path string) string {
	var marks []byte
	for part := range strings.SplitSeq(path, "/") {
		if part != "" {
			marks = append(marks, part[0])
		}
	}
	return string(marks)
}

// moved reports whether an earlier run made this write in another kind of place. The caller holds the lock.
func (s *Scope) moved(name string, series resume.Fingerprint) bool {
	shapes := s.run.writes.earlier[name]
	if len(shapes) == 0 {
		return false
	}
	own := shape(s.path)
	for other, paths := range shapes {
		if other == own {
			continue
		}
		for path := range paths {
			if s.run.awaits(path, series) && !s.run.inReachedStep(path) {
				return true
			}
		}
	}
	return false
}

// awaits reports whether the scope at path has a write of this series that only earlier runs have reached.
func (r *Run) awaits(path string, series resume.Fingerprint) bool {
	for number := 0; ; number++ {
		e := r.entries[r.key(path, series, number)]
		if e == nil {
			return false
		}
		if e.earlier && e.Kind == resume.Write {
			return true
		}
	}
}

// inReachedStep reports whether path is inside a step that this run has reached. What a replayed step
// did is accounted for, although nothing claims it.
func (r *Run) inReachedStep(path string) bool {
	for part := range strings.SplitSeq(path, "/") {
		if key, isStep := strings.CutPrefix(part, stepMark[1:]); isStep {
			if e := r.entries[key]; e != nil && !e.earlier {
				return true
			}
		}
	}
	return false
}
