package classify

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// A Rule is one that a user added. Its fields are those of policy.Rule.
type Rule struct {
	Name  string
	Class Class

	Host     string
	Statuses []int
	Codes    []string
	Text     *regexp.Regexp
	Match    func(Reply) bool

	SharedPool, Narrow bool
}

// matches tries Match last, so that the user's function sees only what meets the other conditions.
func (r Rule) matches(e *evidence) bool {
	hasStatus := func(status int) bool { return status == e.reply.Status || status == e.status }
	hasCode := func(code string) bool { return e.hasCode(terms(squash(code))) }
	switch {
	case r.Host != "" && !hostIn(e.reply.Host, r.Host),
		len(r.Statuses) > 0 && !slices.ContainsFunc(r.Statuses, hasStatus),
		len(r.Codes) > 0 && !slices.ContainsFunc(r.Codes, hasCode),
		r.Text != nil && !r.Text.MatchString(e.text):
		return false
	}
	return r.Match == nil || r.Match(e.reply)
}

// hostIn reports whether host is domain or lies under it.
func hostIn(host, domain string) bool {
	got, want := url.URL{Host: strings.ToLower(host)}, url.URL{Host: strings.ToLower(domain)}
	return (want.Port() == "" || want.Port() == got.Port()) &&
		strings.HasSuffix("."+got.Hostname(), "."+want.Hostname())
}
