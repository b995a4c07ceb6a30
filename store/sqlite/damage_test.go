package sqlite

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/resume"
	st "github.com/retrywise-go/retrywise/store/internal/storetest"
	"github.com/retrywise-go/retrywise/task"
)

var damageSeeds = flag.Uint64("damage", 40, "how many randomly damaged files to try")

// pay runs a task that has three writes, and returns how many of them it has made.
func pay(t *testing.T, path string) (made int, _ error) {
	s, err := Open(path)
	if err != nil {
		return 0, err
	}
	defer s.Close() //nolint:errcheck // a damaged file may fail here too
	_, err = task.Run(t.Context(), task.Spec{ID: "order-42", Store: s, Lease: time.Second}, func(ctx context.Context) error {
		write := func(ctx context.Context, name string) error {
			_, err := task.Do(ctx, task.Step{Name: name}, func(context.Context) (int, error) { made++; return made, nil })
			return err
		}
		_, _ = task.Each(ctx, task.Batch{Concurrency: 1}, []string{"charge", "ship"}, write)
		return write(ctx, "mail")
	})
	return made, err
}

// offsets returns where text is in data.
func offsets(data []byte, text string) (all []int) {
	for i := range data {
		if bytes.HasPrefix(data[i:], []byte(text)) {
			all = append(all, i)
		}
	}
	return all
}

// In a bubble, a lease that damage has revived is waited for at no cost.
func TestADamagedFileRepeatsNoWrite(t *testing.T) { synctest.Test(t, damageFiles) }

func damageFiles(t *testing.T) {
	path := newPath(t)
	st.Is(t, 3)(pay(t, path))
	whole, err := os.ReadFile(path)
	st.OK(t, err)
	stopped := 0
	try := func(what string, damage func(file []byte) []byte) {
		copied := newPath(t)
		st.OK(t, os.WriteFile(copied, damage(bytes.Clone(whole)), 0o600))
		for range 2 { // the first run must not hide the damage from the next
			made, err := pay(t, copied)
			if made > 0 {
				t.Errorf("%s: %d writes were made again", what, made)
			}
			if err == nil {
				return
			}
		}
		stopped++
	}
	for _, at := range offsets(whole, "order-42") {
		try(fmt.Sprint("the ID at ", at), func(file []byte) []byte { file[at+7] ^= 1; return file })
	}
	// Most of the file is empty, and the schema's text is most of the rest.
	const page = 4096
	var used []int
	for i, b := range whole {
		if b != 0 && (i > page || i < 200 || i%10 == 0) {
			used = append(used, i)
		}
	}
	for seed := range *damageSeeds {
		random := rand.New(rand.NewPCG(seed, 0))
		try(fmt.Sprint("seed ", seed), func(file []byte) []byte {
			switch at := used[random.IntN(len(used))]; seed % 8 {
			case 0:
				return file[:at+1]
			case 1:
				clear(file[at/512*512:][:512])
			case 2:
				copy(file[at/page*page:][:page], whole[random.IntN(len(whole)/page)*page:])
			default:
				for range 1 + random.IntN(3) {
					file[used[random.IntN(len(used))]] ^= 1 << random.IntN(8)
				}
			}
			return file
		})
	}
	if t.Logf("%d damaged files stopped the task", stopped); stopped == 0 {
		t.Error("no damage reached anything that the task reads")
	}
}

func TestADamagedVersion1IsNotUpgraded(t *testing.T) {
	v1 := []byte(contents(t, "testdata")["v1.db"])
	refused := 0
	for _, at := range offsets(v1, "order-42") {
		file := bytes.Clone(v1)
		file[at+7] ^= 1
		dir := directory(t, map[string]string{"v1.db": string(file)})
		s, err := Open(filepath.Join(dir, "v1.db"))
		if err != nil {
			refused++
			st.Is(t, true)(contents(t, dir)["v1.db"] == string(file), nil)
			continue
		}
		records, err := s.Load(t.Context(), "order-42")
		st.Is(t, 2)(len(records), err) // by today's clock, only its writes are left
		st.OK(t, s.Close())
	}
	st.Is(t, true)(refused > 0, nil)
}

func TestATaskWithHiddenWritesCanBeForgotten(t *testing.T) {
	path := newPath(t)
	s := openAt(t, path)
	st.Begin(t, s, "job", 0, st.Finished("w", resume.Write))
	st.Begin(t, s, "other", 0, st.Finished("w", resume.Write))
	outsider(t, path, "DELETE FROM records WHERE task = 'job'")
	if _, err := s.Load(t.Context(), "job"); err == nil {
		t.Error("it loaded without its write")
	}
	records, err := s.Load(t.Context(), "other")
	st.Is(t, 1)(len(records), err)
	st.Is(t, true)(s.Forget(t.Context(), "job"))
	records, err = s.Load(t.Context(), "job")
	st.Is(t, 0)(len(records), err)
}
