// Package config reads retrywise's settings from one YAML or JSON file.
//
//	settings, err := config.Load(ctx, "retrywise.yaml")
//	if err != nil {
//		log.Fatal(err) // retrywise.yaml:7: limits.in_flight: must be a whole number
//	}
//	defer settings.Close()
//	client := transport.New(settings.Transport).Client()
//
// The file holds no secret: it names the environment variable that holds each key. Durations read as
// "30s", and a relative path starts at the file's folder. docs/settings.md shows every setting.
package config

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/resume"
	"github.com/retrywise-go/retrywise/transport"
)

// Settings are what a file describes, ready for use. The zero Settings are the defaults.
type Settings struct {
	// Transport is for [transport.New]. Add what a file cannot hold, such as a Base, first.
	Transport transport.Config
	// Store is the open store, for a task.Spec, or nil.
	Store resume.Store
	// Prices are the file's, for a task's own budget.
	Prices budget.Prices
	// Serve is for "retrywise serve". Other programs can ignore it.
	Serve Serve

	open []io.Closer
}

// An Error is a mistake in a file. It never quotes a value, which could be a key in the wrong place.
type Error struct {
	File string
	Line int
	// Name is the setting's full name, such as "fallback.routes[0].base_url".
	Name string
	Err  error
}

func (e *Error) Error() string {
	if e.Name == "" {
		return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
	}
	return fmt.Sprintf("%s:%d: %s: %v", e.File, e.Line, e.Name, e.Err)
}

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

const maxFile = 1 << 20

// Load reads and checks a file of up to 1 MiB, and opens the store and the journal that it names.
// An unknown or bad setting is an [*Error]. ctx bounds the connection to the store.
func Load(ctx context.Context, path string) (*Settings, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	var f file
	d := &decoder{file: path, lines: map[string]int{}}
	if err := d.document(data, &f); err != nil {
		return nil, err
	}
	b := builder{decoder: d, folder: filepath.Dir(path), Settings: new(Settings)}
	if err := b.build(ctx, &f); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b.Settings, nil
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFile+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxFile:
		return nil, fmt.Errorf("%s: the file is over 1 MiB", path)
	case len(data) == 0: // as a failed copy leaves it, and its budget would be gone unnoticed
		return nil, fmt.Errorf("%s: the file is empty; write {} for the defaults", path)
	}
	return data, nil
}

// Close closes the store and the journal. Call it once the last call has ended.
func (s *Settings) Close() (err error) {
	for _, c := range s.open {
		err = errors.Join(err, c.Close())
	}
	s.open = nil
	return err
}
