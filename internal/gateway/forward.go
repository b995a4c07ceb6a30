package gateway

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

// forward passes an admitted request to its upstream, or says why it does not.
func (g *Gateway) forward(w patientWriter, r *http.Request) *refusal {
	i := slices.IndexFunc(g.upstreams, func(u *upstream) bool { return under(r.URL.Path, u.Path) })
	switch {
	case r.Method == http.MethodConnect || r.URL.Host != "":
		return refuse(http.StatusBadRequest, "this is not a forward proxy; make it the client's base URL")
	case r.Method == http.MethodTrace: // its answer would show the key
		return refuse(http.StatusMethodNotAllowed, "TRACE is not forwarded")
	case climbs(r.URL.Path):
		return refuse(http.StatusBadRequest, `the path must not contain ".."`)
	case strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
		return refuse(http.StatusNotImplemented, "WebSockets are not forwarded, since no budget could count them")
	case i < 0:
		return refuse(http.StatusNotFound, "no upstream serves this path")
	}
	body, no := g.readBody(w, r)
	if no != nil {
		return no
	}
	ctx, leave, no := g.tasks.enter(r)
	if no != nil {
		return no
	}
	defer leave()

	out := r.Clone(ctx)
	out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	out.Body, out.ContentLength, out.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	g.upstreams[i].authorize(out, &g.door)
	g.upstreams[i].proxy.ServeHTTP(w, out)
	w.allowWrite() // for the mark that ends a stream, which may come long after its last event
	return nil
}

// climbs reports whether some server could take path to lead out of the upstream's own.
func climbs(path string) bool {
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return strings.ContainsRune(`/\;`, r) }) {
		if segment == ".." {
			return true
		}
	}
	return false
}

// readBody reads all of a body before any is sent, so that one which is too large costs nothing.
func (g *Gateway) readBody(w patientWriter, r *http.Request) ([]byte, *refusal) {
	var body []byte
	var err error = &http.MaxBytesError{}
	if r.ContentLength <= g.maxBody {
		body, err = io.ReadAll(http.MaxBytesReader(w.ResponseWriter, r.Body, g.maxBody))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, refuse(http.StatusRequestEntityTooLarge, "the body is over %d MiB, which is serve.max_body_mib", g.maxBody>>20)
	} else if err != nil {
		return nil, refuse(http.StatusBadRequest, "the body did not arrive whole")
	}
	_ = w.control.SetReadDeadline(time.Time{}) // or it would end a long call
	return body, nil
}
