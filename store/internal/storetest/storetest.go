// Package storetest is the one suite of tests that every store passes.
package storetest

import (
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/resume"
)

// A Subject is an empty store, and its clock.
type Subject struct {
	resume.Store
	Now  func() time.Time
	Pass func(time.Duration)
	// Retention is how long the store keeps a task's replies.
	Retention time.Duration
}

// tick is the suite's unit of time.
func (s Subject) tick() time.Duration { return s.Retention / 10 }

// A Fixture runs test on a new Subject.
type Fixture func(t *testing.T, test func(*testing.T, Subject))

// InBubble is the Fixture for a store that reads the time from package time.
func InBubble(open func(*testing.T) resume.Store) Fixture {
	return func(t *testing.T, test func(*testing.T, Subject)) {
		synctest.Test(t, func(t *testing.T) {
			test(t, Subject{Store: open(t), Now: time.Now, Pass: time.Sleep, Retention: resume.Retention})
		})
	}
}

// Run tests the contract of [resume.Store]. It leaves margins, so it also suits a real clock.
func Run(t *testing.T, with Fixture) {
	for name, test := range map[string]func(*testing.T, Subject){
		"records":           testRecords,
		"many records":      testManyRecords,
		"paging":            testPaging,
		"names":             testNames,
		"lease":             testLease,
		"one owner":         testOneOwner,
		"tasks":             testTasks,
		"forget":            testForget,
		"retention":         testRetention,
		"ready time":        testReadyTime,
		"reserve":           testReserve,
		"settle":            testSettle,
		"large amounts":     testLargeAmounts,
		"dead reservation":  testDeadReservation,
		"renewal":           testRenewal,
		"ledger of a task":  testLedgerOfATask,
		"ledger's keep":     testKeep,
		"racing for budget": testRacingForBudget,
		"closures":          testClosures,
		"racing swaps":      testRacingSwaps,
		"ended context":     testEndedContext,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			with(t, test)
		})
	}
}

// RealRedis returns the URL of a real server for tests, or skips the test.
func RealRedis(t testing.TB) string { return RealURL(t, "REDIS_URL") }

// RealURL returns the URL in an environment variable. It skips the test unless RETRYWISE_REAL is 1
// and the URL is on loopback, so that no test reaches a server that is in use.
func RealURL(t testing.TB, variable string) string {
	t.Helper()
	u, err := url.Parse(os.Getenv(variable))
	if os.Getenv("RETRYWISE_REAL") != "1" || err != nil || !net.ParseIP(u.Hostname()).IsLoopback() {
		t.Skipf("needs RETRYWISE_REAL=1, and a loopback address in %s", variable)
	}
	return os.Getenv(variable)
}

// OK ends the test if there is an error.
func OK(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Is returns a check of a call's two results: Is(t, true)(store.Forget(ctx, id)).
func Is[T comparable](t testing.TB, want T) func(T, error) {
	return func(got T, err error) {
		t.Helper()
		if err != nil || got != want {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func fails(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v; want %v", err, want)
	}
}

func testEndedContext(t *testing.T, s Subject) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := s.Acquire(ctx, "job", "a", s.Retention)
	fails(t, err, context.Canceled)
	_, err = s.Closure(ctx, "lane")
	fails(t, err, context.Canceled)
	_, _, err = s.Reserve(ctx, "team", claim(1, 1, s.Retention), amount(10))
	fails(t, err, context.Canceled)
	s.wantTasks(t)
}
