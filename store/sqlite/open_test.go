package sqlite

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/resume"
	st "github.com/retrywise-go/retrywise/store/internal/storetest"
)

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	st.OK(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		st.OK(t, err)
		files[entry.Name()] = string(data)
	}
	return files
}

// directory returns a new directory with these files, which everyone may read.
func directory(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, data := range files {
		st.OK(t, os.WriteFile(filepath.Join(dir, name), []byte(data), 0o644))
	}
	return dir
}

// leftBy returns the files of a program that ran script, and then ended or crashed.
func leftBy(t *testing.T, onAStore, crash bool, script string) map[string]string {
	path := newPath(t)
	if onAStore {
		st.OK(t, openAt(t, path).Close())
	}
	if db := outsider(t, path, script); !crash {
		st.OK(t, db.Close())
	}
	return contents(t, filepath.Dir(path))
}

func TestOpenRefusesOtherFilesAndLeavesThem(t *testing.T) {
	const notOurs, newer = "is not a retrywise store", "format version 3, which is newer"
	const table, withLog = "CREATE TABLE tasks (x); PRAGMA user_version = 1;", "PRAGMA journal_mode = wal;"
	const spill = "PRAGMA cache_size = 1; BEGIN; INSERT INTO tasks VALUES (zeroblob(200000))"
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"one byte":                   {map[string]string{"store.db": "\n"}, notOurs},
		"short text":                 {map[string]string{"store.db": "notes\n"}, notOurs},
		"long text":                  {map[string]string{"store.db": strings.Repeat("notes\n", 2000)}, notOurs},
		"a database":                 {leftBy(t, false, false, table), notOurs},
		"a database with no tables":  {leftBy(t, false, false, "PRAGMA application_id = 7"), notOurs},
		"a database in WAL mode":     {leftBy(t, false, false, withLog+table), notOurs},
		"a database with a log":      {leftBy(t, false, true, withLog+table), notOurs},
		"a database with a journal":  {leftBy(t, false, true, table+spill), notOurs},
		"a newer version":            {leftBy(t, true, false, "PRAGMA user_version = 3"), newer},
		"a newer version in the log": {leftBy(t, true, true, "PRAGMA user_version = 3"), newer},
	} {
		t.Run(name, func(t *testing.T) {
			dir := directory(t, c.files)
			path := filepath.Join(dir, "store.db")
			before, err := os.Stat(path)
			st.OK(t, err)
			for _, open := range []func(string) (*Store, error){Open, OpenExisting} {
				if _, err := open(path); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "store.db") {
					t.Errorf("got %v; want %q", err, c.want)
				}
			}
			after := contents(t, dir)
			if index, ok := c.files["store.db-shm"]; ok && c.want == newer {
				after["store.db-shm"] = index // it holds no data, and each first reader of a log rebuilds it
			}
			if !maps.Equal(after, c.files) {
				t.Errorf("the files changed, and are now %q", slices.Sorted(maps.Keys(after)))
			}
			info, err := os.Stat(path)
			st.Is(t, before.Mode())(info.Mode(), err)
		})
	}
}

func TestAStoreStopsWhenItsFileIsUpgraded(t *testing.T) {
	path := newPath(t)
	s := openAt(t, path)
	outsider(t, path, "PRAGMA user_version = 3")
	if _, err := s.Acquire(t.Context(), "job", "a", time.Second); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Errorf("got %v", err)
	}
}

func TestOpenAfterACrashInACheckpoint(t *testing.T) {
	path := newPath(t)
	large := resume.Record{Key: "k", Kind: resume.Write}.Finished(make([]byte, 1<<16))
	s := openAt(t, path)
	st.Begin(t, s, "job", time.Second, large)
	files := contents(t, filepath.Dir(path))
	st.OK(t, s.Close())
	// A checkpoint copies the first page first. Its header counts pages that are still in the log.
	const page = 4096
	files["store.db"] = contents(t, filepath.Dir(path))["store.db"][:page] + files["store.db"][page:]

	records, err := openAt(t, filepath.Join(directory(t, files), "store.db")).Load(t.Context(), "job")
	st.Is(t, true)(len(records) == 1 && records[0].Whole(), err)
}

func TestPathsAndModes(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has neither these names nor modes")
	}
	wantPrivate := func(t *testing.T, dir, name string) {
		st.Begin(t, openAt(t, name), "job", time.Second)
		entries, err := os.ReadDir(dir)
		st.Is(t, 3)(len(entries), err)
		for _, suffix := range []string{"", "-wal", "-shm"} {
			info, err := os.Stat(name + suffix)
			st.OK(t, err)
			st.Is(t, fs.FileMode(0o600))(info.Mode(), nil)
		}
	}
	for _, name := range []string{"my store.db", "what?mode=memory", "a#b", "100%", "a%20b", "file:x", "注文&=.db"} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			wantPrivate(t, ".", name)
		})
	}
	for name, files := range map[string]map[string]string{
		"an empty file":  {"store.db": ""},
		"a copied store": leftBy(t, true, true, "INSERT INTO closures VALUES ('lane', 'closed', 0)"),
	} {
		t.Run(name, func(t *testing.T) {
			dir := directory(t, files)
			wantPrivate(t, dir, filepath.Join(dir, "store.db"))
		})
	}
}

func TestOpenNamesABadPath(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string]string{
		"": "needs the path", ":memory:": "store/memory", dir: "not a regular file", filepath.Join(dir, "no", "store.db"): "store.db",
	} {
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open(%q): %v; want %q", path, err, want)
		}
	}
}

func TestOpenExisting(t *testing.T) {
	dir := directory(t, map[string]string{"empty": ""})
	path := filepath.Join(dir, "store.db")
	if _, err := OpenExisting(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("with no file, got %v", err)
	}
	if _, err := OpenExisting(filepath.Join(dir, "empty")); !errors.Is(err, errNotOurs) {
		t.Errorf("with an empty file, got %v", err)
	}
	st.Is(t, true)(maps.Equal(contents(t, dir), map[string]string{"empty": ""}), nil)

	st.Begin(t, openAt(t, path), "job", time.Second)
	s, err := OpenExisting(path)
	st.OK(t, err)
	tasks, err := s.Tasks(t.Context())
	st.Is(t, 1)(len(tasks), errors.Join(err, s.Close()))
}
