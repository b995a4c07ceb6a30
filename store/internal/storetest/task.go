package storetest

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// Finished returns a whole record whose output is its key.
func Finished(key string, kind resume.Kind) resume.Record {
	return resume.Record{Key: key, Name: "step " + key, Kind: kind}.Finished([]byte(key))
}

// Begin acquires a task for the owner "a", and puts the records in it.
func Begin(t testing.TB, s resume.Store, id string, lease time.Duration, records ...resume.Record) {
	t.Helper()
	Is(t, true)(s.Acquire(t.Context(), id, "a", lease))
	for _, r := range records {
		OK(t, s.Put(t.Context(), id, "a", r))
	}
}

// inOrder orders records, and rounds off what a store need not keep.
func inOrder(records []resume.Record) []resume.Record {
	var ordered []resume.Record
	for _, r := range records {
		r.At, r.Output = r.At.UTC().Truncate(time.Microsecond), append([]byte{}, r.Output...)
		ordered = append(ordered, r)
	}
	slices.SortFunc(ordered, func(a, b resume.Record) int { return strings.Compare(a.Key, b.Key) })
	return ordered
}

func (s Subject) wantRecords(t *testing.T, id string, want ...resume.Record) {
	t.Helper()
	got, err := s.Load(t.Context(), id)
	if err != nil || !reflect.DeepEqual(inOrder(got), inOrder(want)) {
		t.Fatalf("task %q has %.900s, %v; want %.900s", id, fmt.Sprint(inOrder(got)), err, fmt.Sprint(inOrder(want)))
	}
}

func (s Subject) wantTasks(t *testing.T, want ...string) []resume.Task {
	t.Helper()
	tasks, err := s.Tasks(t.Context())
	var got []string
	for _, task := range tasks {
		got = append(got, task.ID)
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("the tasks are %q, %v; want %q", got, err, want)
	}
	return tasks
}

func testRecords(t *testing.T, s Subject) {
	ctx := t.Context()
	s.wantRecords(t, "job")
	fails(t, s.Put(ctx, "job", "", Finished("x", resume.Read)), resume.ErrNotOwner)

	intent := resume.Record{Key: "w", Scope: "/child/\"7\"\n\xff", Name: "pay 'it'", Kind: resume.Write, At: s.Now()}
	empty := resume.Record{Key: "e", Kind: resume.Read}.Finished(nil)
	large := resume.Record{Key: "l", Kind: resume.Reply}.Finished(bytes.Repeat([]byte("\x00\xff\r\n"), 1<<18))
	damaged := Finished("d", resume.Reply)
	damaged.Output[0]++
	Begin(t, s, "job", s.Retention, intent, empty, large, damaged)
	s.wantRecords(t, "job", intent, empty, large, damaged)
	s.wantRecords(t, "jo")

	done, nowWrite, nowRead := intent.Finished([]byte("paid")), Finished("e", resume.Write), Finished("w", resume.Read)
	OK(t, s.Put(ctx, "job", "a", done))
	OK(t, s.Put(ctx, "job", "a", nowWrite))
	OK(t, s.Drop(ctx, "job", "a", []string{"l", "d", "never there"}))
	OK(t, s.Drop(ctx, "job", "a", nil))
	s.wantRecords(t, "job", done, nowWrite)
	OK(t, s.Put(ctx, "job", "a", nowRead))
	OK(t, s.Drop(ctx, "job", "a", []string{"e"}))

	// The store shares no memory with its callers.
	nowRead.Output[0]++
	loaded, err := s.Load(ctx, "job")
	OK(t, err)
	loaded[0].Output[0]++
	nowRead.Output = []byte("w")
	s.wantRecords(t, "job", nowRead)
}

func testManyRecords(t *testing.T, s Subject) {
	kept := Finished("kept", resume.Reply)
	Begin(t, s, "job", s.Retention, kept, Finished("0", resume.Write), Finished("8999", resume.Read))
	keys := make([]string, 9000) // more than Lua unpacks at once
	for i := range keys {
		keys[i] = fmt.Sprint(i)
	}
	OK(t, s.Drop(t.Context(), "job", "a", keys))
	s.wantRecords(t, "job", kept)
}

func testNames(t *testing.T, s Subject) {
	ctx := t.Context()
	names := []string{
		"a", "A", "1", "01", "1.0", "{", "}", "{}", "}{", "{a}", "%7B", "%", "a}:task", "a}:writes", "a:ledger", "*", "[a]", `\`,
		"a b+c", "a\nb", "'; --", "task/a", "lane/a", "ledger/a", "注文", strings.Repeat("long", 1000),
	}
	records := map[string]resume.Record{}
	for i, name := range names {
		records[name] = Finished(name, resume.Write)
		Begin(t, s, name, time.Hour, records[name])
		s.reserve(t, resume.Ledger(name), claim(1, i+1, time.Hour))
		s.reserve(t, "@"+name, claim(1, i+2, time.Hour))
		Is(t, true)(s.SwapClosure(ctx, name, "", name, time.Hour))
	}
	for i, name := range names {
		s.wantRecords(t, name, records[name])
		Is(t, budget.Balance{Reserved: amount(i + 1)})(s.Balance(ctx, resume.Ledger(name)))
		Is(t, budget.Balance{Reserved: amount(i + 2)})(s.Balance(ctx, "@"+name))
		Is(t, name)(s.Closure(ctx, name))
	}
	s.wantTasks(t, slices.Sorted(slices.Values(names))...)
}

func testLease(t *testing.T, s Subject) {
	ctx, tick, r := t.Context(), s.tick(), Finished("r", resume.Read)
	Begin(t, s, "job", 3*tick)
	Is(t, true)(s.Acquire(ctx, "job", "a", 3*tick))
	Is(t, false)(s.Acquire(ctx, "job", "b", tick))
	s.Pass(2 * tick)
	OK(t, s.Renew(ctx, "job", "a", 4*tick))
	s.Pass(2 * tick)
	Is(t, false)(s.Acquire(ctx, "job", "b", tick))

	s.Pass(3 * tick)
	OK(t, s.Put(ctx, "job", "a", r)) // its lease has ended, but nobody has taken the task
	Is(t, true)(s.Acquire(ctx, "job", "b", s.Retention))
	fails(t, s.Put(ctx, "job", "a", Finished("late", resume.Write)), resume.ErrNotOwner)
	fails(t, s.Drop(ctx, "job", "a", []string{"r"}), resume.ErrNotOwner)
	fails(t, s.Renew(ctx, "job", "a", tick), resume.ErrNotOwner)
	fails(t, s.Release(ctx, "job", "a", nil), resume.ErrNotOwner)
	s.wantRecords(t, "job", r)

	Is(t, false)(s.Acquire(ctx, "job", "c", tick))
	OK(t, s.Release(ctx, "job", "b", nil))
	OK(t, s.Renew(ctx, "job", "b", s.Retention)) // a renewal that comes late takes nothing back
	Is(t, true)(s.Acquire(ctx, "job", "c", tick))
}

// winners runs try 16 times at once, and counts its successes.
func winners(t *testing.T, try func(i int) (bool, error)) int {
	var won atomic.Int32
	var all sync.WaitGroup
	for i := range 16 {
		all.Go(func() {
			if ok, err := try(i); err != nil {
				t.Error(err)
			} else if ok {
				won.Add(1)
			}
		})
	}
	all.Wait()
	return int(won.Load())
}

func testOneOwner(t *testing.T, s Subject) {
	Is(t, 1)(winners(t, func(i int) (bool, error) { return s.Acquire(t.Context(), "job", fmt.Sprint(i), time.Hour) }), nil)
}

func testTasks(t *testing.T, s Subject) {
	ctx := t.Context()
	s.wantTasks(t)
	want := func(running bool, since time.Time, end resume.Ending) {
		t.Helper()
		got := s.wantTasks(t, "job")[0]
		got.Ending.ReadyAt = got.Ending.ReadyAt.UTC()
		mistimed := got.LastRun.Before(since.Add(-time.Microsecond)) || got.LastRun.After(s.Now())
		if got.Running != running || got.Ending != end || mistimed {
			t.Fatalf("got %+v; want it running: %v, since %v, with %+v", got, running, since, end)
		}
	}
	step := func() time.Time { s.Pass(s.tick()); return s.Now() }

	since := step()
	Begin(t, s, "job", s.Retention)
	want(true, since, resume.Ending{})
	since = step()
	OK(t, s.Renew(ctx, "job", "a", s.Retention))
	want(true, since, resume.Ending{})
	since = step()
	end := resume.Ending{Outcome: "failed", Stop: policy.StopTerminal, Class: policy.Quota, ReadyAt: time.Date(9999, 1, 2, 3, 4, 5, 6000, time.UTC)}
	OK(t, s.Release(ctx, "job", "a", &end))
	want(false, since, end)

	since = step()
	Begin(t, s, "job", s.tick())
	s.Pass(2 * s.tick())
	want(false, since, end)
	OK(t, s.Release(ctx, "job", "a", nil))
	want(false, since, end)
	OK(t, s.Release(ctx, "job", "a", &resume.Ending{Outcome: "done"}))
	want(false, since, resume.Ending{Outcome: "done"})
}

func testForget(t *testing.T, s Subject) {
	ctx, write := t.Context(), Finished("w", resume.Write)
	Is(t, false)(s.Forget(ctx, "job"))
	for _, id := range []string{"job", "other"} {
		Begin(t, s, id, s.Retention, write)
		s.reserve(t, resume.Ledger(id), claim(1, 5, s.Retention))
	}
	_, err := s.Forget(ctx, "job")
	fails(t, err, resume.ErrRunning)
	s.wantRecords(t, "job", write)

	OK(t, s.Release(ctx, "job", "a", nil))
	Is(t, true)(s.Forget(ctx, "job"))
	Is(t, false)(s.Forget(ctx, "job"))
	fails(t, s.Put(ctx, "job", "a", write), resume.ErrNotOwner)
	Is(t, false)(s.Settle(ctx, resume.Ledger("job"), 1, amount(5), true))
	Is(t, budget.Balance{})(s.Balance(ctx, resume.Ledger("job")))
	s.wantRecords(t, "job")
	s.wantTasks(t, "other")
	s.wantRecords(t, "other", write)
	Is(t, budget.Balance{Reserved: amount(5)})(s.Balance(ctx, resume.Ledger("other")))
}

func testRetention(t *testing.T, s Subject) {
	ctx, tick := t.Context(), s.tick()
	write, reply := Finished("w", resume.Write), Finished("r", resume.Reply)
	intent := resume.Record{Key: "i", Kind: resume.Write}
	Begin(t, s, "reads", tick, reply)
	Begin(t, s, "rerun", tick, reply)
	Begin(t, s, "writes", tick, reply, write, intent)
	for _, id := range []string{"reads", "rerun", "writes"} {
		s.reserve(t, resume.Ledger(id), claim(1, 5, tick))
	}
	s.Pass(7 * tick)
	s.wantRecords(t, "reads", reply)
	Begin(t, s, "rerun", tick)

	s.Pass(4 * tick)
	s.wantTasks(t, "rerun", "writes")
	s.wantRecords(t, "reads")
	s.wantRecords(t, "rerun", reply)
	s.wantRecords(t, "writes", write, intent)
	Is(t, budget.Balance{})(s.Balance(ctx, resume.Ledger("reads")))
	Is(t, budget.Balance{Unknown: amount(5)})(s.Balance(ctx, resume.Ledger("rerun")))
	Is(t, budget.Balance{})(s.Balance(ctx, resume.Ledger("writes")))

	// A new run brings nothing back.
	Begin(t, s, "reads", tick)
	Begin(t, s, "writes", tick)
	s.wantRecords(t, "reads")
	s.wantRecords(t, "writes", write, intent)
	Is(t, budget.Balance{})(s.Balance(ctx, resume.Ledger("writes")))
}

func testReadyTime(t *testing.T, s Subject) {
	ctx, tick, reply := t.Context(), s.tick(), Finished("r", resume.Reply)
	Begin(t, s, "job", tick, reply)
	s.reserve(t, resume.Ledger("job"), claim(1, 5, tick))
	OK(t, s.Release(ctx, "job", "a", &resume.Ending{Outcome: "failed", ReadyAt: s.Now().Add(5 * tick)}))
	s.Pass(12 * tick)
	s.wantRecords(t, "job", reply)
	Is(t, budget.Balance{Unknown: amount(5)})(s.Balance(ctx, resume.Ledger("job")))
	s.Pass(4 * tick)
	s.wantRecords(t, "job")
	s.wantTasks(t)
}
