package writes

import "slices"

// NoteUnrecorded notes a write that running b's task again would repeat, since no checkpoint stands for it.
func (b *Book) NoteUnrecorded() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ; b != nil; b = b.parent {
		b.unrecorded = true
	}
}

// Rerunnable reports whether the task can be run again from its start without repeating a write.
func (b *Book) Rerunnable() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.unrecorded && len(b.doubts) == 0
}

// Waited forgets the limits and outages that the task's calls have met, once it has sat them out. Those
// calls then have all their attempts again.
func (b *Book) Waited() {
	b.mu.Lock()
	defer b.mu.Unlock()
	kept := b.root.failures.bySignature
	for _, signature := range b.waitsFor {
		variants := slices.DeleteFunc(kept[signature], func(f *Failure) bool { return f.again&AfterWait != 0 })
		if kept[signature] = variants; len(variants) == 0 {
			delete(kept, signature)
		}
	}
	b.waitsFor = nil
}

// ExpectWaits makes b keep what [Book.Waited] needs.
func (b *Book) ExpectWaits() { b.mayWait = true }

// noteWait tells the books that may wait of a request that a wait may cure. The caller holds the lock.
func (b *Book) noteWait(id *Identity) {
	for ; b != nil; b = b.parent {
		if b.mayWait && len(b.waitsFor) < maxSignatures {
			b.waitsFor = append(b.waitsFor, id.Signature)
		}
	}
}
