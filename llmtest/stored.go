package llmtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"time"
)

// A job is an answer that was started in the background.
type job struct {
	call  *call
	ready time.Time
}

// replyID returns the ID under which the call's answer is stored, or "" if its format stores none.
func (c *call) replyID() string {
	switch c.Format {
	case OpenAIResponses:
		return fmt.Sprint("resp_", c.Seq)
	case GeminiInteractions:
		return fmt.Sprint("int_", c.Seq)
	default:
		return ""
	}
}

// conversation returns the ID of the conversation that the call adds to, which is a string or an object.
func (c *call) conversation() string {
	if object, ok := c.options.Conversation.(map[string]any); ok {
		id, _ := object["id"].(string)
		return id
	}
	id, _ := c.options.Conversation.(string)
	return id
}

// recall returns the tokens of all the stored things that a call names, anywhere in its body.
func (p *Provider) recall(c *call) int64 {
	p.mu.Lock()
	empty := len(p.stored) == 0
	p.mu.Unlock()
	var tree any
	if empty || json.Unmarshal(c.Body, &tree) != nil {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.named(tree)
}

func (p *Provider) named(tree any) (tokens int64) {
	switch node := tree.(type) {
	case string:
		return p.stored[node]
	case []any:
		for _, child := range node {
			tokens += p.named(child)
		}
	case map[string]any:
		for _, child := range node {
			tokens += p.named(child)
		}
	}
	return tokens
}

// store keeps a call's answer, for later calls to continue from and for a job's reader.
func (p *Provider) store(c *call) {
	id := c.replyID()
	if id == "" {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.options.Background {
		p.jobs[id] = job{c, c.Time.Add(p.config.JobTime)}
	}
	if !p.config.NoLog {
		p.stored[cmp.Or(c.conversation(), id)] = c.answer.Usage.Total()
	}
}

// unfinished returns the body of a job that has no answer yet.
func (c *call) unfinished() string {
	if c.Format == GeminiInteractions {
		return interaction(c, "in_progress", "")
	}
	return response(c, "queued", nil, `,"background":true,"error":null,"usage":null`)
}

// readJob answers a GET of a background job, or returns nil if the request is not one.
func (p *Provider) readJob(r *http.Request) *reply {
	if r.Method != http.MethodGet {
		return nil
	}
	p.mu.Lock()
	j, ok := p.jobs[path.Base(r.URL.Path)]
	p.mu.Unlock()
	switch {
	case !ok:
		return nil
	case time.Now().Before(j.ready):
		return wholeReply(http.StatusOK, jsonHeader(), j.call.unfinished(), 0)
	}
	return wholeReply(http.StatusOK, jsonHeader(), j.call.endpoint.plain(j.call), 0)
}
