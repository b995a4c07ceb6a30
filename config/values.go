package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/baseurl"
	"github.com/retrywise-go/retrywise/internal/redact"
	"github.com/retrywise-go/retrywise/policy"
)

// The types in this file each read one kind of value.

type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if *d = duration(parsed); err != nil || parsed < 0 {
		return errors.New("must be a duration, such as 500ms, 30s or 2m")
	}
	return nil
}

// A hedgeAfter is a duration, or "never", which the transport takes as a negative one.
type hedgeAfter duration

func (h *hedgeAfter) UnmarshalText(text []byte) error {
	if *h = -1; string(text) == "never" {
		return nil
	}
	return (*duration)(h).UnmarshalText(text)
}

// A secret is the value of the environment variable that the file names.
type secret string

// variableName has no small letters, so that a key which was pasted in its place is not printed.
var variableName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)

func (s *secret) UnmarshalText(name []byte) error {
	value := strings.TrimSpace(os.Getenv(string(name)))
	switch *s = secret(value); {
	case strings.ContainsFunc(value, unicode.IsControl):
		return errors.New("names a variable that has a control character in it")
	case value != "":
		return nil
	case !variableName.Match(name):
		return errors.New("must be the name of an environment variable that is set, such as OPENAI_API_KEY")
	}
	return fmt.Errorf("the environment variable %s is not set", redact.Credentials(string(name)))
}

type baseURL string

func (b *baseURL) UnmarshalText(text []byte) error {
	*b = baseURL(text)
	_, err := baseurl.Parse(string(text))
	return err
}

type host string

func (h *host) UnmarshalText(text []byte) error {
	parsed, err := url.Parse("//" + string(text))
	if *h = host(text); err != nil || parsed.Host != string(text) || strings.ContainsAny(parsed.Host, "*,;") {
		return errors.New("must be one host, with no wildcard, such as api.openai.com or localhost:8080")
	}
	return nil
}

type address string

func (a *address) UnmarshalText(text []byte) error {
	_, port, _ := net.SplitHostPort(string(text)) // the port is then empty
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return errors.New("must be a host and a port, such as 127.0.0.1:8787")
	}
	*a = address(text)
	return nil
}

type class policy.Class

func (c *class) UnmarshalText(text []byte) error {
	*c = class(text)
	if (policy.Table{Rows: map[policy.Class]policy.Row{policy.Class(text): {}}}).Validate() != nil {
		return errors.New(`is not a class; "retrywise policy" lists them`)
	}
	return nil
}

type pattern struct{ compiled *regexp.Regexp }

func (p *pattern) UnmarshalText(text []byte) (err error) {
	if p.compiled, err = regexp.Compile(string(text)); err != nil {
		return errors.New("must be a regular expression, in Go's syntax")
	}
	return nil
}

type window budget.Window

func (w *window) UnmarshalText(text []byte) error {
	found, ok := map[string]budget.Window{"forever": budget.Forever, "daily": budget.Daily, "monthly": budget.Monthly}[strings.ToLower(string(text))]
	if *w = window(found); !ok {
		return errors.New("must be daily, monthly or forever")
	}
	return nil
}

type zone struct{ location *time.Location }

func (z *zone) UnmarshalText(text []byte) (err error) {
	if z.location, err = time.LoadLocation(string(text)); err != nil {
		return errors.New("must be a time zone that this machine knows, such as Europe/Paris")
	}
	return nil
}
