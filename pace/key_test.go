package pace_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/retrywise-go/retrywise/pace"
)

// Stores keep lanes under their accounts, so the hash must never change.
func TestAccountIsTheSecretsHash(t *testing.T) {
	for _, length := range []int{1, 51, 164, 256, 257, 4000} {
		secret := strings.Repeat("k", length)
		sum := sha256.Sum256([]byte(secret))
		if got, want := pace.AccountOf(secret).String(), fmt.Sprintf("%x", sum[:8]); got != want {
			t.Errorf("a secret of %d bytes has the account %s, want %s", length, got, want)
		}
	}
}

func TestKeysPrintApart(t *testing.T) {
	seen := map[string]bool{}
	for _, k := range []pace.Key{
		{}, {Host: "a b"}, {Host: "a", Model: "b"}, {Model: "a"}, {Host: "a"}, {Scope: "a"}, {Host: `""`}, {Account: 1},
	} {
		if seen[k.String()] {
			t.Errorf("%#v prints as another key does: %s", k, k)
		}
		seen[k.String()] = true
	}
	// Stores keep lanes under this name.
	if got, want := (pace.Key{Host: "h", Model: "m\n", Account: pace.AccountOf("abc")}).String(), `h "m\n" account=ba7816bf8f01cfea`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
