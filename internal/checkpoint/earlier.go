package checkpoint

import "github.com/retrywise-go/retrywise/resume"

// Resumed reports whether an earlier run left any record.
func (s *Scope) Resumed() bool { return s.run.resumed }

// Has reports whether the next call with this name and input would find a record.
func (s *Scope) Has(name string, input resume.Fingerprint) bool {
	slot := s.Claim(name, resume.Reply, input)
	slot.Leave()
	return slot.found != nil
}

// Owner returns what tells this run from the task's others. It is empty with no store.
func (s *Scope) Owner() string { return s.run.owner }
