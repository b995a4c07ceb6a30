// Package baseurl reads a provider's base URL, alike in a settings file and on the command line.
package baseurl

import (
	"errors"
	"net/url"

	"github.com/retrywise-go/retrywise/internal/redact"
)

// Parse refuses a URL that is not HTTP or that holds a credential. Its error does not quote the URL.
func Parse(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "", u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("must be an http or https URL")
	case u.User != nil || redact.Credentials("?"+u.RawQuery) != "?"+u.RawQuery:
		return nil, errors.New("must hold no credential; name its variable in api_key_env")
	}
	return u, nil
}
