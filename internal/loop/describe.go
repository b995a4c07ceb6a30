package loop

// A Describer is a [Sender] that can tell observers more than its [Target] does. It is asked only if
// there is an observer.
type Describer interface {
	// Port returns the server's, or 0 if that is unknown.
	Port() uint16
	// Request describes a model call, and is nil for anything else.
	Request() *Settings
}

// A Pooled is a [Sender] whose target may be a member of a pool.
type Pooled interface {
	// MemberOf returns the name of the member that t addresses, or "".
	MemberOf(t *Target) string
}

// Settings is task.Request.
type Settings struct {
	Stream  bool
	Choices int64
	Seed    *int64
}
