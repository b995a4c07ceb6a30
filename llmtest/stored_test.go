package llmtest_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/llmtest"
)

func TestUnseenTokensAreBilled(t *testing.T) {
	p := llmtest.New(llmtest.Config{Reasoning: 100, Stored: map[string]int64{"file_1": 5000}})
	for i, c := range []struct {
		more  string
		input int64
	}{
		{`"store":true`, 1},
		{`"previous_response_id":"resp_1"`, 1 + 109},
		{`"previous_response_id":"resp_2"`, 1 + 218},
		{`"conversation":"c","tools":[{"file_id":"file_1"}]`, 1 + 5000},
		{`"conversation":{"id":"c"}`, 1 + 5109},
	} {
		post(t, p, "/v1/responses", `{"model":"m","input":"Hi",`+c.more+`}`)
		if got, want := p.Log()[i].Billed, (llmtest.Usage{Input: c.input, Output: 108, Reasoning: 100}); got != want {
			t.Errorf("%s: billed %+v, want %+v", c.more, got, want)
		}
	}
}

func TestJobShowsItsUsageOnlyWhenReadAfterItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := llmtest.New(llmtest.Config{JobTime: time.Minute})
		read := func() string {
			resp, err := p.Client().Get("http://provider.test/v1/responses/resp_1")
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			body, _ := io.ReadAll(resp.Body)
			return string(body)
		}
		early := post(t, p, "/v1/responses", `{"model":"m","input":"Hi","background":true}`).body + read()
		time.Sleep(time.Minute)
		if late := read(); strings.Contains(early, "total_tokens") || !strings.Contains(late, `"total_tokens":9`) || p.Billed().Total() != 9 {
			t.Errorf("billed %+v for\n%s\n%s", p.Billed(), early, late)
		}
	})
}

func TestStrictServer(t *testing.T) {
	p := llmtest.New(llmtest.Config{Reasoning: 900, MaxOutput: 600, UnknownFields: []string{"seed"}})
	for more, status := range map[string]int{`"seed":1`: http.StatusBadRequest, `"max_tokens":601`: http.StatusBadRequest, `"n":1`: http.StatusOK} {
		if e := post(t, p, "/v1/chat/completions", `{"model":"m",`+more+`}`); e.status != status {
			t.Errorf("%s: status %d, want %d", more, e.status, status)
		}
	}
	if got := p.Billed().Output; got != 600 {
		t.Errorf("billed %d output tokens, want 600", got)
	}
}
