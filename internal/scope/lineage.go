package scope

// Tasks yields the ID of each task that s, which may be nil, is or is inside, innermost first.
func (s *Scope) Tasks(yield func(id string) bool) {
	for ; s != nil; s = s.parent {
		if s.Task && !yield(s.ID) {
			return
		}
	}
}
