package classify

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"syscall"
	"testing"
)

func TestNetworkFailuresOfARealClient(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/loop" {
			http.Redirect(w, r, "/loop", http.StatusFound)
			return
		}
		panic(http.ErrAbortHandler)
	})
	plain, secure, closed := httptest.NewServer(handler), httptest.NewUnstartedServer(handler), httptest.NewServer(handler)
	defer plain.Close()
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	closed.Close()

	for _, c := range []struct {
		url, header string
		want        Failure
	}{
		{closed.URL, "", Failure{Class: Unavailable, Rule: "connection refused", Unsent: true}},
		{plain.URL, "", Failure{Class: Unavailable, Rule: "connection closed"}},
		{secure.URL, "", Failure{Class: Invalid, Rule: "certificate", Unsent: true}},
		{"https://" + plain.Listener.Addr().String(), "", Failure{Class: Invalid, Rule: "not a TLS server", Unsent: true}},
		{plain.URL + "/loop", "", Failure{Class: Invalid, Rule: "too many redirects", Unsent: true}},
		{"ftp://" + plain.Listener.Addr().String(), "", Failure{Class: Invalid, Rule: "unsupported scheme", Unsent: true}},
		{plain.URL, "a\nb", Failure{Class: Invalid, Rule: "invalid header", Unsent: true}},
	} {
		req, err := http.NewRequest(http.MethodGet, c.url, nil)
		if err != nil {
			t.Fatal(err)
		}
		req.Header.Set("X-Test", c.header)
		_, err = plain.Client().Do(req)
		if got := (Classifier{}).Network(err); got != c.want {
			t.Errorf("NetworkFailure(%v) = %+v, want %+v", err, got, c.want)
		}
		if got := (Classifier{}).GoError(err, noon); got != c.want {
			t.Errorf("ClassifyError(%v) = %+v, want %+v", err, got, c.want)
		}
	}
}

func TestUnsentOnlyWhenCertain(t *testing.T) {
	dial := &net.OpError{Op: "dial", Err: syscall.ENETUNREACH}
	reset := &net.OpError{Op: "read", Err: syscall.ECONNRESET}
	for _, c := range []struct {
		err  error
		want Failure
	}{
		{nil, Failure{}},
		{context.Canceled, Failure{}},
		{dial, Failure{Class: Unavailable, Rule: "unreachable", Unsent: true}},
		{&net.DNSError{Err: "no"}, Failure{Class: Unavailable, Rule: "DNS", Unsent: true}},
		{&net.OpError{Op: "proxyconnect", Err: io.EOF}, Failure{Class: Unavailable, Rule: "connection closed", Unsent: true}},
		{&net.OpError{Op: "dial", Err: os.ErrDeadlineExceeded}, Failure{Class: Unavailable, Rule: "timeout", Silent: true, Unsent: true}},
		{errors.New("net/http: TLS handshake timeout"), Failure{Class: Unavailable, Rule: "TLS handshake", Silent: true, Unsent: true}},
		{context.DeadlineExceeded, Failure{Class: Unavailable, Rule: "timeout", Silent: true}},
		{reset, Failure{Class: Unavailable, Rule: "connection reset"}},
		{errors.Join(dial, reset), Failure{Class: Unavailable, Rule: "unreachable"}},
		{gzip.ErrHeader, Failure{Class: Unavailable, Rule: "network"}},
		{&url.Error{URL: "/invalid header/connection refused", Err: errors.New("odd")}, Failure{Class: Unavailable, Rule: "network"}},
	} {
		if got := (Classifier{}).Network(c.err); got != c.want {
			t.Errorf("%v: got %+v, want %+v", c.err, got, c.want)
		}
	}
	if f := (Classifier{}).GoError(errors.New("the server said: dial tcp: connection refused"), noon); f.Class != Unavailable || f.Unsent {
		t.Errorf("relayed text: got %+v", f)
	}
}
