package policy

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func corpusFile(t *testing.T, name string) []byte {
	t.Helper()
	dir := os.Getenv("RETRYWISE_CORPUS")
	if dir == "" {
		t.Skip("RETRYWISE_CORPUS is not set")
	}
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestCorpus(t *testing.T) {
	total, right := 0, 0
	for line := range bytes.Lines(slices.Concat(corpusFile(t, "errors.jsonl"), corpusFile(t, "more-errors.jsonl"))) {
		var c struct {
			ID, URL, Body string
			Now           time.Time
			Status        int
			Headers       map[string]string
			Class         Class
			Also          []Class
			ReadyAt       time.Time `json:"ready_at"`
		}
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		u, err := url.Parse(c.URL)
		if err != nil {
			t.Fatal(err)
		}
		r := Reply{Host: u.Host, Status: c.Status, Header: http.Header{}, Body: []byte(c.Body)}
		for name, value := range c.Headers {
			r.Header.Set(name, value)
		}
		total++
		switch f := (Table{}).Classify(r, c.Now); {
		case f.Class != c.Class && !slices.Contains(c.Also, f.Class):
			t.Errorf("%s: got %s by rule %q, want %s", c.ID, f.Class, f.Rule, c.Class)
		case f.ReadyAt.Sub(c.ReadyAt).Abs() > 2*time.Second:
			t.Errorf("%s: ready at %v (from %s), want %v", c.ID, f.ReadyAt, f.ReadySource, c.ReadyAt)
		default:
			right++
		}
	}
	if total == 0 {
		t.Fatal("the corpus is empty")
	}
	t.Logf("%d of %d right", right, total)
}

func TestCapturedServerReplies(t *testing.T) {
	for name, want := range map[string]Class{
		"error_503_loading": Unavailable, "error_bad_json": Invalid, "error_context_overflow": TooLarge,
		"error_context_overflow_messages": TooLarge, "error_context_overflow_stream": TooLarge,
		"error_embeddings_off": Invalid, "error_missing_messages": Invalid, "error_wrong_key": Auth,
		"error_wrong_key_messages": Auth, "nginx_429": Throttled, "nginx_503": Unavailable,
		"chat_plain": "", "chat_stream": "", "messages_plain": "", "messages_stream": "", "responses_plain": "", "responses_stream": "",
	} {
		raw := bufio.NewReader(bytes.NewReader(corpusFile(t, "llama-server/"+name+".http")))
		head, err := http.ReadResponse(raw, &http.Request{Method: http.MethodHead}) // the saved body has no framing
		if err != nil {
			t.Fatal(name, err)
		}
		body, _ := io.ReadAll(raw)
		if f := (Table{}).Classify(Reply{Status: head.StatusCode, Header: head.Header, Body: body}, time.Now()); f.Class != want {
			t.Errorf("%s: got %+v, want %q", name, f, want)
		}
	}
}
