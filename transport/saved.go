package transport

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/resume"
)

// HeaderReplayed is "true" on a response that came from a checkpoint.
const HeaderReplayed = "Retrywise-Replayed"

// Fingerprint leaves out the headers and the query, where credentials are. It is the same on every
// route, so that a rerun replays its reply whichever provider is up by then.
//
// The order of tools and of a turn's results does not count. A reply that was saved under a request's
// own order, as the first version saved it, is found there.
func (c *modelCall) Fingerprint() (resume.Fingerprint, bool) {
	if !c.own.body.whole {
		return resume.Fingerprint{}, false
	}
	body := c.own.body.data
	if c.turn == nil {
		return c.fingerprintOf(body)
	}
	sorted := c.turn.InOrder(body)
	if sorted == nil {
		return c.fingerprintOf(body)
	}
	if at := loop.PositionOf(c.own.origin.Context()).Checkpoints; at.Resumed() {
		if f, ok := c.fingerprintOf(body); ok && at.Has(loop.ModelRecord, f) {
			return f, true
		}
	}
	return c.fingerprintOf(sorted)
}

func (c *modelCall) fingerprintOf(body []byte) (resume.Fingerprint, bool) {
	f, err := resume.FingerprintOf(body)
	if err != nil {
		return f, false
	}
	u, alt := c.own.req.URL, ""
	if u.RawQuery != "" {
		alt = u.Query().Get("alt")
	}
	f, err = resume.FingerprintOf([]string{u.Host, u.Path, alt, f.String()})
	return f, err == nil
}

var savedHeaders = []string{"Content-Type", HeaderProvider, HeaderFellBack}

// saveReply returns a reply as a checkpoint holds it: one line of JSON with the headers that are part
// of the answer, and then the decompressed body.
func saveReply(h http.Header, body []byte) []byte {
	kept := http.Header{}
	for name, values := range h {
		if slices.Contains(savedHeaders, name) || strings.HasPrefix(name, "X-Amzn-Bedrock-") {
			kept[name] = values
		}
	}
	line, _ := json.Marshal(kept) // a map of strings always encodes
	return slices.Concat(line, []byte("\n"), body)
}

// A replay is a reply from a checkpoint.
type replay struct{ resp *http.Response }

func (replay) Discard() {}

func (c *modelCall) Replay(output []byte) (r loop.Result, ok bool) {
	line, body, ok := bytes.Cut(output, []byte("\n"))
	var header http.Header
	if !ok || json.Unmarshal(line, &header) != nil || header == nil {
		return r, false
	}
	header.Set(HeaderReplayed, "true")
	if header.Get(HeaderFellBack) != "" {
		r.AnsweredBy = header.Get(HeaderProvider)
	}
	reply, _ := c.info.ReadReply(header, body) // it was whole when it was saved
	r.Capped, r.Empty, r.Begun = reply.Capped, reply.Empty, c.info.Stream
	r.Charge = loop.Replayed
	if c.takeTurn(header, &reply, body, &r); r.Failed() {
		return r, false // it is asked for again, unless the task has stopped
	}
	r.Reply = replay{&http.Response{
		Status: "200 OK", StatusCode: http.StatusOK, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: header, Body: &plainBody{unread: body}, ContentLength: int64(len(body)), Request: c.own.origin,
	}}
	return r, true
}
