package classify

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"

	"github.com/hashicorp/go-retryablehttp"
)

// Network reads an error that came from an [http.RoundTripper] or from reading a reply's body, so
// one that it does not know is a transient network failure.
func (c Classifier) Network(err error) Failure {
	all, finite := walk(err)
	switch {
	case !finite:
		return Failure{Class: Unavailable, Rule: "network"}
	case len(all) == 0, chainHas(all, context.Canceled):
		return Failure{}
	}
	if f, ok := c.anyStop(err); ok {
		return f
	}
	var failures []Failure
	for _, chain := range branches(nil, err) {
		failures = append(failures, networkFailure(chain))
	}
	f := failures[max(0, slices.IndexFunc(failures, func(f Failure) bool { return !f.Class.Transient() }))]
	f.Unsent = !slices.ContainsFunc(failures, func(f Failure) bool { return !f.Unsent })
	f.Silent = slices.ContainsFunc(failures, func(f Failure) bool { return f.Silent })
	return f
}

// branches returns each path from err to an error that wraps no other.
func branches(above []error, err error) (chains [][]error) {
	above = append(above, err)
	inner := unwrap(err)
	if len(inner) == 0 {
		return [][]error{slices.Clone(above)}
	}
	for _, e := range inner {
		chains = append(chains, branches(above, e)...)
	}
	return chains
}

// chainHas is [errors.Is] over errors that are already unwrapped.
func chainHas(chain []error, target error) (found bool) {
	for _, err := range chain {
		guarded(func() {
			matcher, ok := err.(interface{ Is(error) bool })
			found = err == target || ok && matcher.Is(target)
		})
		if found {
			return true
		}
	}
	return false
}

func timedOut(chain []error) (found bool) {
	for _, err := range chain {
		if t, ok := err.(interface{ Timeout() bool }); ok {
			guarded(func() { found = found || t.Timeout() })
		}
	}
	return found
}

// onNetwork goes by type. net.Error alone will not do: a missing file's Errno is one too.
func onNetwork(chain []error) bool {
	return timedOut(chain) || slices.ContainsFunc(chain, func(err error) bool {
		switch err := err.(type) {
		case *url.Error:
			return err.Op != "parse"
		case *net.OpError:
			return err.Op != "listen"
		case syscall.Errno:
			return networkInText(err.Error()).Class != ""
		}
		_, dns := err.(*net.DNSError)
		return dns || badCertificate(err) || err == io.ErrUnexpectedEOF
	})
}

// networkFailure reads one path through an error, from its outermost wrapper to its cause.
func networkFailure(chain []error) Failure {
	if name := permanentFault(chain); name != "" {
		return Failure{Class: Invalid, Rule: name, Unsent: true}
	}
	// Only the innermost text is read, since the outer ones hold the URL.
	f := networkInText(strings.ToLower(textOf(chain[len(chain)-1])))
	if f.Class == "" {
		f = Failure{Class: Unavailable, Rule: "network"}
	}
	if timedOut(chain) && !f.Silent {
		f.Rule, f.Silent = "timeout", true
	}
	for _, err := range chain {
		switch err := err.(type) {
		case *net.DNSError:
			f.Rule, f.Unsent = "DNS", true
		case *net.OpError:
			if err.Op == "dial" || err.Op == "proxyconnect" || strings.HasPrefix(err.Op, "socks") {
				f.Unsent = true
			} else if (err.Op == "read" || err.Op == "write") && f.Rule == "connection refused" {
				f.Unsent = false
			}
		}
	}
	if err := chain[len(chain)-1]; err == io.EOF || err == io.ErrUnexpectedEOF {
		f.Rule = "connection closed"
	}
	return f
}

func badCertificate(err error) bool {
	switch err.(type) {
	case *tls.CertificateVerificationError, x509.UnknownAuthorityError, x509.HostnameError, x509.CertificateInvalidError:
		return true
	}
	return false
}

// permanentFault names the fault that no retry cures, or returns "".
func permanentFault(chain []error) string {
	if slices.ContainsFunc(chain, badCertificate) {
		return "certificate"
	}
	cause := chain[len(chain)-1]
	text := textOf(cause)
	switch {
	case cause == http.ErrSchemeMismatch, strings.Contains(text, "does not look like a TLS handshake"):
		return "not a TLS server"
	case strings.HasPrefix(text, "tls: ") && strings.Contains(text, "certificate"):
		return "certificate" // the server refused ours
	case strings.HasPrefix(text, "http: no Host in request URL"):
		return "no host"
	}
	retry := true
	guarded(func() { retry, _ = retryablehttp.DefaultRetryPolicy(context.Background(), nil, &url.Error{Err: cause}) })
	switch {
	case retry:
		return ""
	case strings.Contains(text, "redirects"):
		return "too many redirects"
	case strings.Contains(text, "scheme"):
		return "unsupported scheme"
	case strings.Contains(text, "certificate"):
		return "certificate"
	case strings.Contains(text, "net/http: invalid header"):
		return "invalid header"
	}
	// That policy also stops on "gzip: invalid header", which is a fault of a reply.
	return ""
}

// networkTexts are the words of net, net/http and the operating systems, which survive when a
// library flattens an error to text, and langchaingo's replacements for them.
var networkTexts = []struct {
	texts          terms
	name           string
	silent, unsent bool
}{
	{"connection refused|actively refused it", "connection refused", false, true},
	{"no such host|server misbehaving|temporary failure in name resolution", "DNS", false, true},
	{"tls handshake timeout", "TLS handshake", true, true},
	{"tls: handshake failure|tls: protocol version not supported", "TLS handshake", false, true},
	{"proxyconnect tcp", "proxy", false, true},
	{"network is unreachable|no route to host|network is down|host is down", "unreachable", false, false},
	{"connection reset|forcibly closed|broken pipe|connection abort", "connection reset", false, false},
	{
		"i/o timeout|context deadline exceeded|client.timeout exceeded|timeout awaiting response headers|connection timed out|" +
			"request timeout: api call exceeded|request timeout: network operation", "timeout", true, false,
	},
	{
		`server closed idle connection|http2: server sent goaway|http2: client connection lost|stream error: stream id|transport connection broken|": eof|": unexpected eof`,
		"connection closed", false, false,
	},
	{"network error: failed to reach", "network", false, false},
}

func networkInText(lower string) Failure {
	for _, row := range networkTexts {
		if row.texts.within(lower) {
			return Failure{Class: Unavailable, Rule: row.name, Silent: row.silent, Unsent: row.unsent}
		}
	}
	return Failure{}
}
