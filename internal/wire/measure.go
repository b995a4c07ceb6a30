package wire

import (
	"bytes"
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/internal/bound"
	"github.com/retrywise-go/retrywise/internal/estimate"
	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// toolPrompt allows for the instructions that a provider adds to a request that has tools.
const toolPrompt = 1000

// Content returns what limits the request's input. Its JSON counts as text, which leaves room for a
// chat template.
func (r *Request) Content(body []byte) bound.Content {
	c, unseen := bound.Content{Text: int64(len(body))}, r.Unseen(body)
	if r.Kind == estimate.Opaque {
		c = ContentOf(body)
	}
	c.Pieces = max(c.Pieces, unseen.InlineImages) + unseen.Fetches[bound.LinkedImage]
	if unseen.Conversation != 0 {
		c.Pieces++ // another process, or a request that is no model call, may have added to it
	}
	if r.Kind == estimate.WithTools {
		c.Text += toolPrompt
	}
	if unseen.Fetches[bound.ServerTools] > 0 {
		c.Pieces += serverToolUses(body)
	}
	return c
}

// ContentOf returns the text and the attachments of any JSON request.
func ContentOf(body []byte) bound.Content {
	n, size := estimate.Attachments(body)
	return bound.Content{Text: int64(len(body)) - size, Pieces: n}
}

// serverToolUses returns how often a request that has server tools lets them be used.
func serverToolUses(body []byte) (uses int64) {
	if all := clampedCount(jsonscan.Get(body, "max_tool_calls"), bound.Unlimited); all > 0 {
		return all
	}
	if jsonscan.Filled(jsonscan.Get(body, "mcp_servers")) {
		return bound.Unlimited
	}
	for _, tool := range gjson.ParseBytes(jsonscan.Get(body, "tools")).Array() {
		if doc := []byte(tool.Raw); isServerTool(doc) {
			limit := clampedCount(jsonscan.Get(doc, "max_uses"), bound.Unlimited)
			if bytes.HasPrefix(jsonscan.Text(jsonscan.Get(doc, "type")), []byte("advisor")) && !tool.Get("max_tokens").Exists() {
				limit = 0 // one answer has no limit
			}
			uses += cmp.Or(limit, bound.Unlimited)
		}
	}
	return cmp.Or(uses, 1) // chat's web_search_options searches once
}
