package redis

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/pace"
	st "github.com/retrywise-go/retrywise/store/internal/storetest"
)

func TestPaceTakesTheStepThatPacerDescribes(t *testing.T) {
	f, random := newFake(t), rand.New(rand.NewPCG(7, 0))
	s := open(t, f.url(), "")
	upTo := func(d time.Duration) time.Duration {
		return time.Duration(random.Int64N(int64(d))).Truncate(time.Microsecond)
	}
	charge := func() pace.Charge {
		return pace.Charge{Cost: upTo(2*time.Second) - time.Second/2, Slack: upTo(time.Second)}
	}
	var now, held, requests, tokens time.Duration
	var passed, delayed int
	for range 500 {
		d := pace.Draw{Requests: charge(), Tokens: charge(), Hold: max(0, upTo(10*time.Second)-9*time.Second), Force: random.IntN(8) == 0}
		held, requests, tokens = max(held, now+d.Hold), max(requests, now), max(tokens, now)
		want := pace.Delay{Hold: held - now, Wait: max(0, requests-now-d.Requests.Slack, tokens-now-d.Tokens.Slack)}
		if d.Force || want == (pace.Delay{}) {
			requests, tokens = requests+d.Requests.Cost, tokens+d.Tokens.Cost
			passed++
		} else {
			delayed++
		}
		st.Is(t, want)(s.Pace(t.Context(), "lane", d))
		gap := upTo(time.Second)
		now += gap
		f.pass(gap)
	}
	if min(passed, delayed) < 100 {
		t.Errorf("%d draws passed and %d were delayed, which tests too little", passed, delayed)
	}
}

func TestPlacesGoByTurnsAndLapse(t *testing.T) {
	f := newFake(t)
	s := open(t, f.url(), "")
	// The first letter of an ID is its process.
	enter := func(id string, limit int, want bool) {
		t.Helper()
		st.Is(t, want)(s.Enter(t.Context(), "lane", pace.Place{ID: id, Process: id[:1], Limit: limit, Life: time.Minute, Patience: time.Second}))
	}
	enter("a1", 2, true)
	enter("a2", 2, true)
	enter("a2", 2, true)
	enter("b1", 2, false)
	st.OK(t, s.Leave(t.Context(), "lane", "a1"))
	enter("a1", 0, false) // a renewal does not bring a place back
	enter("a3", 2, false) // b has waited longer
	enter("b2", 2, true)

	st.OK(t, s.Leave(t.Context(), "lane", "b2"))
	enter("c1", 2, false)
	f.pass(2 * time.Second) // a stops asking
	enter("c1", 2, true)

	f.pass(50 * time.Second)
	enter("c1", 0, true)
	f.pass(50 * time.Second) // a2 was not renewed
	enter("b3", 2, true)
	enter("b4", 2, false)
}
