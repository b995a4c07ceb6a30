package wire

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

const (
	// AWS refuses a signature that is over five minutes old. The rest allows for clocks that differ.
	signatureLife = 5*time.Minute - 25*time.Second
	// Google's tokens do not say when they expire, and its libraries hand out one with this long left.
	googleTokenLife = 10 * time.Second
	// No call waits for as long as this.
	longLife = 24 * time.Hour
)

// An Expiry says when a request's credential stops working. The zero Expiry is that of an API key.
type Expiry struct {
	At time.Time
	// Google is set for one of Google's access tokens, of which At is only the earliest end.
	Google bool
}

// ExpiryOf returns the Expiry of a request that has just been made.
func ExpiryOf(req *http.Request) Expiry {
	values := req.Header["Authorization"]
	if len(values) == 0 {
		return Expiry{}
	}
	scheme, token, _ := strings.Cut(values[0], " ")
	switch {
	case strings.HasPrefix(scheme, sigV4Scheme):
		// The AWS SDK dates a request by the server's clock, so only a plausible date is taken.
		now := time.Now()
		signed, _ := time.Parse("20060102T150405Z", req.Header.Get("X-Amz-Date"))
		if age := now.Sub(signed); age < 0 || age >= signatureLife {
			signed = now
		}
		return Expiry{At: signed.Add(signatureLife)}
	case strings.HasPrefix(token, "eyJ"):
		return Expiry{At: jwtExpiry(token)}
	case isGoogleToken(token), token != "" && isVertexPath(req.URL.Path):
		return Expiry{At: time.Now().Add(googleTokenLife), Google: true}
	}
	return Expiry{}
}

func isGoogleToken(token string) bool { return strings.HasPrefix(token, "ya29.") }

func isVertexPath(path string) bool {
	return strings.Contains(path, "/projects/") && strings.Contains(path, "/locations/")
}

func jwtExpiry(token string) time.Time {
	_, rest, _ := strings.Cut(token, ".")
	payload, _, _ := strings.Cut(rest, ".")
	claims, _ := base64.RawURLEncoding.DecodeString(payload) // a broken token has no claims
	seconds, _ := jsonscan.Number(jsonscan.Get(claims, "exp"))
	if seconds <= 0 || seconds > float64(time.Now().Add(longLife).Unix()) {
		return time.Time{}
	}
	return time.Unix(int64(seconds), 0)
}

// strangersToGoogle are the domains of providers that have no use for a Google token.
var strangersToGoogle = []string{
	".openai.com", ".anthropic.com", ".openai.azure.com", ".services.ai.azure.com", ".mistral.ai", ".groq.com",
	".openrouter.ai", ".deepseek.com", ".x.ai", ".cohere.com", ".together.xyz", ".fireworks.ai", ".cerebras.ai",
}

// LeaksGoogleToken reports whether req would take a Google access token to another provider.
func LeaksGoogleToken(req *http.Request) bool {
	_, token, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	host := "." + strings.ToLower(req.URL.Hostname())
	stranger := slices.ContainsFunc(strangersToGoogle, func(domain string) bool { return strings.HasSuffix(host, domain) })
	return isGoogleToken(token) && (stranger || strings.HasPrefix(host, ".bedrock-runtime."))
}
