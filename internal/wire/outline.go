package wire

import (
	"sync"

	"github.com/retrywise-go/retrywise/internal/bound"
	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// An outline is what has been found out about one request's body, so that a task, a budget and a price do
// not each read it again. It is safe for concurrent use.
type outline struct {
	body    []byte
	members []member
	room    [6]member // saves most requests an allocation
	// end is where another member could go. It is 0 if the body is cut, compressed or otherwise no object.
	end int

	marksOnce, unseenOnce sync.Once
	marks                 marks
	unseen                bound.Unseen
}

// A member is one of an object's. Its key is decoded, and its value is not.
type member struct{ key, value []byte }

func newOutline(body []byte) *outline {
	o := &outline{body: body}
	o.members = o.room[:0]
	m := jsonscan.Object(body)
	for m.Next() {
		o.members = append(o.members, member{m.Key, m.Value})
	}
	o.end = m.End()
	return o
}

// outlineOf returns the outline that Read has made, unless body is another one, as it is on a route.
func (r *Request) outlineOf(body []byte) *outline {
	if o := r.outline; o != nil && sameSlice(o.body, body) {
		return o
	}
	return newOutline(body)
}

func sameSlice(a, b []byte) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

// get returns the value of the last member with this key, or nil.
func (o *outline) get(key string) (value []byte) {
	for _, m := range o.members {
		if string(m.key) == key {
			value = m.value
		}
	}
	return value
}

func (o *outline) has(m marks) bool {
	o.marksOnce.Do(func() { o.marks = marksIn(o.body) })
	return o.marks&m != 0
}
