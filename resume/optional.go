package resume

import "context"

// SmallOutput is the length up to which an output stays in memory with its record, because reading it
// again would cost more than keeping it.
const SmallOutput = 256

// A Pager is a [Store] that can read a few outputs at a time. A run then keeps in memory only the small
// outputs and the next to be replayed, however much it saves. With any other Store it keeps them all.
type Pager interface {
	// Outline is Load, but may leave out each Output that is longer than [SmallOutput]. It gives the
	// lengths of those by their records' keys.
	Outline(ctx context.Context, task string) (records []Record, omitted map[string]int, err error)
	// Outputs returns the Output of each record that has one of these keys.
	Outputs(ctx context.Context, task string, keys []string) (map[string][]byte, error)
	// Is reports whether s is this very store. A Store that embeds a Pager may change what is saved, say
	// by encrypting it, so it is read through its own Load unless it overrides all three methods.
	Is(s Store) bool
}

// A Fragile is a [Store] that can tell when it may lose records. A write with no idempotency key is
// refused meanwhile, since a rerun that found no record would make it again.
type Fragile interface {
	// CheckDurable returns an error that names the setting under which a record may be lost, or nil.
	CheckDurable(ctx context.Context) error
}
