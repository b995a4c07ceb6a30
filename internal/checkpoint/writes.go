package checkpoint

import (
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/resume"
)

// A writeIndex counts a stored run's recorded writes by where they were made, in the ways that tell
// a new write from a changed one.
type writeIndex struct {
	// byName counts the writes of each scope itself, and inItem those anywhere inside a batch item.
	byName, inItem counts
	// items lists, for each scope, its batch items that have writes.
	items counts
	// unreached counts the writes in or below each scope that this run has not claimed. It does not
	// look into steps, since a replayed step claims nothing inside it.
	unreached map[string]int
	// latest is when the last of those was made.
	latest map[string]time.Time
	// earlier counts the writes that only earlier runs have reached, by name, shape and path.
	earlier map[string]counts
}

// counts are by a scope's path, and then by a name or another path.
type counts map[string]map[string]int

func (c counts) add(path, key string, n int) {
	if c[path] == nil {
		c[path] = map[string]int{}
	}
	if c[path][key] += n; c[path][key] == 0 {
		delete(c[path], key)
	}
	if len(c[path]) == 0 {
		delete(c, path)
	}
}

// add counts e once more, or once less if n is -1.
func (x *writeIndex) add(e *entry, n int) {
	if e.Kind != resume.Write {
		return
	}
	if x.byName == nil {
		*x = writeIndex{counts{}, counts{}, counts{}, map[string]int{}, map[string]time.Time{}, map[string]counts{}}
	}
	x.byName.add(e.Scope, e.Name, n)
	e.user.count(e.Name, n)
	if e.earlier {
		if x.earlier[e.Name] == nil {
			x.earlier[e.Name] = counts{}
		}
		x.earlier[e.Name].add(shape(e.Scope), e.Scope, n)
	}
	for path, reachable := e.Scope, e.user == nil; ; {
		if reachable {
			if x.unreached[path] += n; e.At.After(x.latest[path]) {
				x.latest[path] = e.At
			}
		}
		i := strings.LastIndexByte(path, '/')
		if i < 0 {
			return
		}
		if strings.HasPrefix(path[i:], itemMark) {
			x.inItem.add(path, e.Name, n)
			x.items.add(path[:i], path, n)
		}
		path, reachable = path[:i], reachable && !strings.HasPrefix(path[i:], stepMark)
	}
}
