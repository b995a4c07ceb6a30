package classify

import (
	_ "embed" // for zones.txt
	"encoding/binary"
	"slices"
	"strings"
	"time"
)

// zoneRules has the rule that each time zone follows today, for a machine with no zone files, such
// as a scratch container. A reset is never in the past, so the zones' history, which makes up most
// of the 400 KB of time/tzdata, is of no use here. Each line is a POSIX TZ string and the zones that
// follow it. The string is noRule for zones whose changes fit none, as where they follow Ramadan.
//
//go:generate go test -run ^TestZoneRulesAgreeWithGo$ -update
//go:embed zones.txt
var zoneRules string

const noRule = "-"

// loadZone returns the zone with this name in any letter case, or nil. The machine's own files come
// first, because they may be newer than the program. Only a name from our table is ever opened.
func loadZone(name string) *time.Location {
	name, rule := findZone(name)
	if name == "" {
		return nil
	}
	if zone, err := time.LoadLocation(name); err == nil {
		return zone
	}
	return zoneFollowing(rule)
}

// findZone returns a zone's proper name and its rule, which are empty if the zone is unknown.
func findZone(name string) (proper, rule string) {
	for line := range strings.Lines(zoneRules) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		rule, names, _ := strings.Cut(line, " ")
		for proper := range strings.FieldsSeq(names) {
			if strings.EqualFold(proper, name) {
				return proper, rule
			}
		}
	}
	return "", ""
}

// zoneFollowing returns the zone that always follows a POSIX TZ string, or nil for noRule. Package
// time reads such a string only at the end of a zone file, so it is given the smallest file that
// RFC 8536 allows: no transitions, and one nameless local time that the string overrides.
func zoneFollowing(rule string) *time.Location {
	if rule == noRule {
		return nil
	}
	block := append([]byte("TZif3"), make([]byte, 15)...)
	for _, count := range [...]uint32{0, 0, 0, 0, 1, 1} { // the last two count local times and bytes of names
		block = binary.BigEndian.AppendUint32(block, count)
	}
	block = append(block, make([]byte, 6+1)...)
	// The block comes twice, for readers of 32-bit and of 64-bit times.
	zone, _ := time.LoadLocationFromTZData(rule, slices.Concat(block, block, []byte("\n"+rule+"\n"))) // the form is fixed
	return zone
}
