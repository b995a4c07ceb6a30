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
func (c *modelCall) Fingerprint() (resume.Fingerprint, bool) {
	if !c.own.body.whole {
		return resume.Fingerprint{}, false
	}
	body, err := resume.FingerprintOf(c.own.body.data)
	if err != nil {
		return resume.Fingerprint{}, false
	}
	u := c.own.req.URL
	f, err := resume.FingerprintOf([]string{u.Host, u.Path, u.Query().Get("alt"), body.String()})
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
	return append(append(line, '\n'), body...)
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
	r.Reply = replay{&http.Response{
		Status: "200 OK", StatusCode: http.StatusOK, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: header, Body: &plainBody{unread: body}, ContentLength: int64(len(body)), Request: c.own.origin,
	}}
	return r, true
}
