package classify

import (
	"archive/zip"
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

var update = flag.Bool("update", false, "write zones.txt from the Go distribution's zone data")

// The rules are compared over these years. Move the first when a zone has changed its rule.
const firstYear, lastYear = 2026, 2076

// goZones returns the zone files of the Go distribution whose names have an area, and their release.
func goZones(t *testing.T) (files map[string][]byte, release string) {
	t.Helper()
	root := must(exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output())
	dir := filepath.Join(strings.TrimSpace(string(root)), "lib", "time")
	data, err := os.ReadFile(filepath.Join(dir, "zoneinfo.zip"))
	if err != nil {
		t.Skip("this Go distribution has no zone data:", err)
	}
	archive := must(zip.NewReader(bytes.NewReader(data), int64(len(data))))
	files = map[string][]byte{}
	for _, f := range archive.File {
		if strings.Contains(f.Name, "/") {
			files[f.Name] = must(fs.ReadFile(archive, f.Name))
		}
	}
	script, _ := os.ReadFile(filepath.Join(dir, "update.bash")) // without it, the release is unknown
	return files, strings.TrimPrefix(regexp.MustCompile(`DATA=\d+[a-z]`).FindString(string(script)), "DATA=")
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// firstDifference returns the first time at which two zones' clocks differ, or the zero time. It
// looks at every moment when either may change.
func firstDifference(a, b *time.Location) time.Time {
	for at := time.Date(firstYear, 1, 1, 0, 0, 0, 0, time.UTC); at.Year() <= lastYear; {
		next := at.AddDate(1, 0, 0)
		var offsets [2]int
		for i, zone := range [...]*time.Location{a, b} {
			_, offsets[i] = at.In(zone).Zone()
			if _, end := at.In(zone).ZoneBounds(); end.After(at) && end.Before(next) {
				next = end
			}
		}
		if offsets[0] != offsets[1] {
			return at
		}
		at = next
	}
	return time.Time{}
}

func zoneTable(files map[string][]byte, release string) string {
	names := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		lines := strings.Split(string(files[name]), "\n")
		rule := lines[len(lines)-2]
		if !firstDifference(zoneFollowing(rule), must(time.LoadLocationFromTZData(name, files[name]))).IsZero() {
			rule = noRule
		}
		names[rule] = append(names[rule], name)
	}
	var table strings.Builder
	fmt.Fprintf(&table, "# Written by go generate from release %s of the IANA Time Zone Database, which is in the public domain.\n", release)
	for _, rule := range slices.Sorted(maps.Keys(names)) {
		fmt.Fprintln(&table, rule, strings.Join(names[rule], " "))
	}
	return table.String()
}

func TestZoneRulesAgreeWithGo(t *testing.T) {
	files, release := goZones(t)
	if *update {
		if err := os.WriteFile("zones.txt", []byte(zoneTable(files, release)), 0o600); err != nil {
			t.Fatal(err)
		}
		return
	}
	names := slices.Sorted(maps.Keys(files))
	if !strings.Contains(zoneRules, "release "+release+" ") {
		t.Logf("zones.txt is not from release %q, so only the providers' zones are compared; run go generate", release)
		names = []string{"America/Los_Angeles", "America/New_York"}
	}
	irregular := []string{"Africa/Casablanca", "Africa/El_Aaiun", "Asia/Gaza", "Asia/Hebron"}
	for _, name := range names {
		proper, rule := findZone(strings.ToLower(name))
		if proper != name {
			t.Fatalf("%s was found as %q", name, proper)
		}
		if zone := zoneFollowing(rule); zone == nil {
			if !slices.Contains(irregular, name) {
				t.Errorf("%s has no rule", name)
			}
		} else if at := firstDifference(zone, must(time.LoadLocationFromTZData(name, files[name]))); !at.IsZero() {
			t.Errorf("%s differs at %v", name, at)
		}
	}
}

func TestMidnightPacificWithoutZoneFiles(t *testing.T) {
	const name = "America/Los_Angeles"
	files, _ := goZones(t)
	truth := must(time.LoadLocationFromTZData(name, files[name]))
	_, rule := findZone(name)
	ours := zoneFollowing(rule)
	for now := noon; now.Year() <= lastYear; now = now.Add(13 * time.Hour) {
		if got, want := nextPeriod(now.In(ours), day), nextPeriod(now.In(truth), day); !got.Equal(want) {
			t.Fatalf("at %v: got %v, want %v", now, got, want)
		}
	}
}

func TestEveryZoneIsReadInProse(t *testing.T) {
	for name := range strings.FieldsSeq(zoneRules) {
		zone, err := time.LoadLocation(name)
		if err != nil || !strings.Contains(name, "/") {
			continue // a rule, or a zone that this machine lacks
		}
		want := time.Date(2026, 4, 10, 15, 0, 0, 0, zone)
		if got := classify(said(429, "Limit reached, resets Apr 10 at 3pm ("+name+").")).ReadyAt; !got.Equal(want) {
			t.Errorf("%s: got %v, want %v", name, got, want.UTC())
		}
	}
}
