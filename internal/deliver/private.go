package deliver

import (
	"regexp"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
	"github.com/retrywise-go/retrywise/internal/redact"
)

var (
	jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	jsonName   = regexp.MustCompile(`^"[\w./:@-]*"$`)
)

// withoutQuotes keeps only the codes and numbers of a reply that repeats part of the request.
func withoutQuotes(reply, request []byte) []byte {
	if len(request) == 0 || !redact.Quotes(reply, request, nil) {
		return reply
	}
	if jsonscan.Check(reply) != jsonscan.Valid {
		return nil
	}
	return jsonString.ReplaceAllFunc(reply, func(s []byte) []byte {
		if jsonName.Match(s) {
			return s
		}
		return []byte(`"(withheld, as it may quote the request)"`)
	})
}
