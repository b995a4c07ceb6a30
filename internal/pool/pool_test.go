package pool

import (
	"strconv"
	"testing"

	"github.com/retrywise-go/retrywise/pace"
)

func TestHoldersAreBounded(t *testing.T) {
	p := New(make([]Member, 3))
	p.Hold("in use", 2)
	const ids = 2*generation + 10
	for i := range ids {
		if p.Hold(strconv.Itoa(i), i%3); i%1000 == 0 {
			p.Holder([]string{"in use"})
		}
	}
	if n := len(p.holders.young) + len(p.holders.old); n > 2*generation {
		t.Errorf("%d IDs are held", n)
	}
	for id, want := range map[string]int{"in use": 2, strconv.Itoa(ids - generation): (ids - generation) % 3} {
		if got, known := p.Holder([]string{"unknown", id}); got != want || !known {
			t.Errorf("%q is held by %d (%t), want %d", id, got, known, want)
		}
	}
	if _, known := p.Holder([]string{"0"}); known {
		t.Error("the oldest ID is still known")
	}
}

func TestSeatsAreBounded(t *testing.T) {
	p := New(make([]Member, 1))
	for i := range maxSeats + 10 {
		key := pace.Key{Model: strconv.Itoa(i)}
		p.Keep(key, p.Seats([]pace.Key{key}))
	}
	if len(p.byLane) > maxSeats || len(p.rows) > maxSeats {
		t.Errorf("%d lanes and %d rows are held", len(p.byLane), len(p.rows))
	}
}
