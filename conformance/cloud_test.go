package conformance_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/httptransport"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"google.golang.org/genai"

	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/transport"
)

// googleTokens makes fake tokens that last for 15 seconds. Each holds the time when it was made.
type googleTokens struct{}

func (googleTokens) Token(context.Context) (*auth.Token, error) {
	return &auth.Token{Value: fmt.Sprint("ya29.", time.Now().Unix()), Type: "Bearer"}, nil
}

// signedInToGoogle adds fake credentials to client, as genai's UseDefaultCredentials adds real ones.
func signedInToGoogle(t *testing.T, client *http.Client) *http.Client {
	t.Helper()
	if err := httptransport.AddAuthorizationMiddleware(client, auth.NewCredentials(&auth.CredentialsOptions{TokenProvider: googleTokens{}})); err != nil {
		t.Fatal(err)
	}
	return client
}

func TestVertexHasAClientOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := llmtest.New(llmtest.Config{})
		e := paced(p, 1)
		vertex, err := genai.NewClient(t.Context(), &genai.ClientConfig{
			Backend: genai.BackendVertexAI, Project: "p", Location: "us-central1", HTTPOptions: genai.HTTPOptions{BaseURL: inMemory},
			HTTPClient: signedInToGoogle(t, e.HTTP.Transport.(*transport.Transport).Client()),
		})
		if err != nil {
			t.Fatal(err)
		}
		wantQueueServed(t, p, atOnce(20, func(prompt string) error {
			_, err := vertex.Models.GenerateContent(t.Context(), "m", genai.Text(prompt), nil)
			return err
		}), 20, 1)
		for _, r := range p.Log() {
			var made int64
			if _, err := fmt.Sscanf(r.Key, "ya29.%d", &made); err != nil || r.Time.Unix()-made >= 15 {
				t.Fatalf("request %d arrived at %d with the token %q", r.Seq, r.Time.Unix(), r.Key)
			}
		}
		if err := chat(t.Context(), clients.NewOpenAI(e))(prompt); err != nil || p.Log()[20].Key != apiKey {
			t.Errorf("OpenAI: %v, with the key %q", err, p.Log()[20].Key)
		}
	})
}

// Anthropic's vertex options add the token in the same way, inside the SDK's ten minutes.
func TestClaudeWithAGoogleTokenOutlastsBothLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := llmtest.New(llmtest.Config{})
		e := paced(p, 1)
		e.HTTP = signedInToGoogle(t, e.HTTP)
		sdk := clients.NewAnthropic(e)
		wantQueueServed(t, p, atOnce(40, message(t.Context(), sdk, option.WithHeader("X-Goog-User-Project", "p"))), 40, 1)
	})
}

func TestAGoogleTokenNeverGoesToAnotherProvider(t *testing.T) {
	p := llmtest.New(llmtest.Config{}) // it answers in memory, whatever the host
	e := paced(p, 0)
	e.URL, e.HTTP = "https://api.openai.com", signedInToGoogle(t, e.HTTP)
	wantStop(t, chat(t.Context(), clients.NewOpenAI(e))(prompt), policy.StopTerminal, policy.Auth, 0)
	if p.Requests() != 0 {
		t.Error("the token was sent")
	}
}

// signer is the round tripper of docs/design/clients.md.
type signer struct {
	cfg  aws.Config
	host string
	next http.RoundTripper
}

// SignHTTP keeps the SDK from signing.
func (signer) SignHTTP(context.Context, aws.Credentials, *http.Request, string, string, string, time.Time, ...func(*v4.SignerOptions)) error {
	return nil
}

func (s signer) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Host != s.host {
		return s.next.RoundTrip(req)
	}
	keys, err := s.cfg.Credentials.Retrieve(req.Context())
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	sum, signed := sha256.Sum256(body), req.Clone(req.Context())
	signed.Body = io.NopCloser(bytes.NewReader(body))
	if err := v4.NewSigner().SignHTTP(req.Context(), keys, signed, hex.EncodeToString(sum[:]), "bedrock", s.cfg.Region, time.Now()); err != nil {
		return nil, err
	}
	return s.next.RoundTrip(signed)
}

func TestSigningBelowTheTransport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := llmtest.New(llmtest.Config{APIKey: "AKIAFAKE"})
		cfg := aws.Config{Region: "us-east-1", Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "AKIAFAKE", SecretAccessKey: "fake-secret"}, nil
		})}
		sdk := clients.NewBedrock(paced(signer{cfg, "provider.invalid:80", p}, 1), func(o *bedrockruntime.Options) {
			o.HTTPSignerV4, o.RetryMaxAttempts = signer{}, 1
		})
		wantQueueServed(t, p, atOnce(20, converse(t.Context(), sdk)), 20, 1)
		wantFreshSignatures(t, p)
	})
}
