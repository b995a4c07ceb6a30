package sqlite

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/resume"
	st "github.com/retrywise-go/retrywise/store/internal/storetest"
)

// together makes the calls queue up behind another program's lock, and returns their errors.
func together(t *testing.T, path string, calls ...func() error) []error {
	other, errs := outsider(t, path, "BEGIN IMMEDIATE"), make([]error, len(calls))
	var all sync.WaitGroup
	for i, call := range calls {
		all.Go(func() { errs[i] = call() })
	}
	synctest.Wait()
	_, err := other.Exec("ROLLBACK")
	st.OK(t, err)
	all.Wait()
	return errs
}

func TestChangesShareACommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		s, commits := openAt(t, path), map[any]bool{}
		note := func() error {
			return s.write(t.Context(), func(tx transaction) error { commits[tx.Tx] = true; return nil })
		}
		st.Is(t, 1)(func() (int, error) {
			err := errors.Join(together(t, path, note, note, note, note)...)
			return len(commits), err
		}())
	})
}

func TestAFailedChangeLeavesThoseBesideIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, errHalfWay := newPath(t), errors.New("half way")
		s := openAt(t, path)
		st.Begin(t, s, "job", time.Hour)
		put := func(owner, key string) func() error {
			return func() error { return s.Put(t.Context(), "job", owner, st.Finished(key, resume.Write)) }
		}
		errs := together(t, path, put("a", "1"), put("b", "2"), func() error {
			return s.write(t.Context(), func(tx transaction) error { return errors.Join(tx.exec("DELETE FROM records"), errHalfWay) })
		}, put("a", "3"))
		records, err := s.Load(t.Context(), "job")
		st.Is(t, "2 <nil> true true <nil>")(fmt.Sprint(len(records), errs[0], errors.Is(errs[1], resume.ErrNotOwner), errors.Is(errs[2], errHalfWay), errs[3]), err)
	})
}

func TestAClockThatStepsBackRevivesNoLease(t *testing.T) {
	path := newPath(t)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Minute)
		s := openAt(t, path)
		st.Begin(t, s, "job", time.Hour)
		st.OK(t, s.Release(t.Context(), "job", "a", nil))
	})
	synctest.Test(t, func(t *testing.T) { // each bubble starts at the same time
		s := openAt(t, path)
		tasks, err := s.Tasks(t.Context())
		st.Is(t, false)(tasks[0].Running, err)
		st.Is(t, true)(s.Acquire(t.Context(), "job", "b", time.Second))
	})
}
