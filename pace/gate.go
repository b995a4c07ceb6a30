package pace

import (
	"context"
	"time"
)

// A Gate is a [Store] that also shares InFlight between machines. It keeps, for each lane, the places
// that attempts hold and a line of the processes that wait for one. Each method is atomic, and uses
// the store's own clock.
type Gate interface {
	Store

	// Enter reports whether the lane has p. It first drops the places and the waiting processes whose
	// time is over, and then:
	//
	//   - If the lane has p already, its Life starts again.
	//   - If the places, with the processes in line before p's, are fewer than p.Limit, it adds p and
	//     takes p's process out of the line.
	//   - Otherwise, unless p.Limit is 0, p's process joins the line, or keeps its turn, for p.Patience.
	Enter(ctx context.Context, lane string, p Place) (bool, error)

	// Leave frees the place with this ID, if the lane has it.
	Leave(ctx context.Context, lane, id string) error
}

// A Place is what an attempt in flight holds in a [Gate].
type Place struct {
	// ID names the place, and Process the process that asks for it.
	ID, Process string
	// Limit is the most places that the lane may have. With 0, a place is only renewed.
	Limit int
	// Life is how long the place lasts. A live attempt renews it well within that.
	Life time.Duration
	// Patience is how long a process that is refused keeps its turn without asking again.
	Patience time.Duration
}
