package main

import (
	"os"
	"strings"
	"testing"
)

func TestTheManualShowsRealOutput(t *testing.T) {
	page, err := os.ReadFile("../../docs/command.md")
	if err != nil {
		t.Fatal(err)
	}
	const reply = "HTTP/2 429\nretry-after: 20\n\n" + `{"error":{"code":"rate_limit_exceeded"}}`
	for command, r := range map[string]result{
		// The file holds one run of examples/loops.
		"retrywise loops -":                           retrywise(t, "", "loops", "testdata/example.jsonl"),
		"retrywise explain -now 2026-11-02T09:00:00Z": retrywise(t, reply, "explain", "-now", "2026-11-02T09:00:00Z"),
	} {
		if !strings.Contains(string(page), command+"\n"+r.stdout+"```") {
			t.Errorf("the manual does not show that %s prints\n%s%s", command, r.stdout, r.stderr)
		}
	}
}
