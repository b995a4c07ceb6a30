package batch

import "time"

// A forecast estimates when a batch will end. Items take as long as those so far have, pauses left out.
// Once a quota with a known window has paused the batch, each later window is taken to allow as many
// items as the best so far.
type forecast struct {
	// window is that of the latest limit, or 0.
	window time.Duration
	// resumed is when the latest stretch of work began. It is zero in a pause.
	resumed time.Time
	// worked and endedBefore are the time and the items of the stretches before, and best the most in one.
	worked            time.Duration
	endedBefore, best int
}

// end takes in the status, and returns the estimate or zero. named is set if a pause has a known end.
func (f *forecast) end(s *Status, named bool) time.Time {
	now, ended := time.Now(), s.Done+s.Failed
	paused := !s.PausedUntil.IsZero()
	switch {
	case paused && !f.resumed.IsZero():
		f.worked, f.resumed = f.worked+now.Sub(f.resumed), time.Time{}
		f.best, f.endedBefore = max(f.best, ended-f.endedBefore), ended
	case !paused && f.resumed.IsZero():
		f.resumed = now
	}
	if ended == 0 || paused && !named {
		return time.Time{}
	}
	from, opened, worked := s.PausedUntil, s.PausedUntil, f.worked
	if !paused {
		from, opened, worked = now, f.resumed, worked+now.Sub(f.resumed)
	}
	each, left := worked/time.Duration(ended), s.Total-ended
	end := from.Add(each * time.Duration(left))
	if inWindow := ended - f.endedBefore; f.best > 0 && f.window > 0 && left > 0 {
		allowed := max(f.best, inWindow)
		windows, inLast := (inWindow+left-1)/allowed, (inWindow+left-1)%allowed+1
		if later := opened.Add(f.window*time.Duration(windows) + each*time.Duration(inLast)); later.After(end) {
			return later
		}
	}
	return end
}
