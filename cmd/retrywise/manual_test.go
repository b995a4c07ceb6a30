package main

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/retrywise-go/retrywise/internal/gateway"
	"github.com/retrywise-go/retrywise/llmtest"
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

// The page's commands run with a fake for the provider, and on a free port.
func TestTheManualStartsAProxy(t *testing.T) {
	page, err := os.ReadFile("../../docs/serve.md")
	if err != nil {
		t.Fatal(err)
	}
	shown := regexp.MustCompile(`\$ retrywise serve (.*) &\ntime=\S+ (.*)\n\$ OPENAI_BASE_URL=(\S+) `).FindStringSubmatch(string(page))
	if shown == nil {
		t.Fatal("the page does not open with its commands")
	}
	t.Setenv(gateway.TokenVariable, "")
	provider := llmtest.New(llmtest.Config{APIKey: "fake-key"}).Start()
	defer provider.Close()
	s := serve(t, strings.Fields(regexp.MustCompile(`https://[\w.]+`).ReplaceAllString(shown[1], provider.URL))...)
	here := strings.NewReplacer("http://"+gateway.DefaultListen, s.url)
	if !strings.HasPrefix(here.Replace(shown[3]), s.url) {
		t.Fatalf("the client is given %s, which is not the default address", shown[3])
	}

	status, text := fetch(http.DefaultClient, here.Replace(shown[3])+"/chat/completions", "fake-key", chat)
	if status != http.StatusOK || !strings.Contains(text, llmtest.DefaultText) {
		t.Errorf("got %d: %s", status, text)
	}
	terminate(t)
	if _, log := s.wait(); !strings.Contains(log, here.Replace(shown[2])) {
		t.Errorf("the page shows\n%s\nbut the log is\n%s", shown[2], log)
	}
}
