package pace

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"strconv"
	"strings"
	"sync/atomic"
	"unsafe"
)

// An Account stands for a credential without revealing it. The zero Account is no credential.
type Account uint64

// AccountOf returns the Account of an API key, or of any other name for whoever is billed. It is
// the same in every process.
func AccountOf(secret string) Account {
	if secret == "" {
		return 0
	}
	quick := maphash.String(accountSeed, secret)
	memo := &accountMemos[quick%uint64(len(accountMemos))]
	if a := memo.account.Load(); a^memo.proof.Load() == quick {
		return Account(a)
	}
	// A conversion would copy the secret to the heap. Sum256 only reads it.
	sum := sha256.Sum256(unsafe.Slice(unsafe.StringData(secret), len(secret)))
	a := binary.BigEndian.Uint64(sum[:])
	memo.account.Store(a)
	memo.proof.Store(a ^ quick)
	return Account(a)
}

// accountMemos spare most calls the SHA-256, and keep no secret. A proof is the account xor a quick
// hash of its secret, so a memo that is half written, or is another secret's, does not match.
var (
	accountMemos [64]struct{ account, proof atomic.Uint64 }
	accountSeed  = maphash.MakeSeed()
)

// String returns the Account as 16 hexadecimal digits.
func (a Account) String() string { return fmt.Sprintf("%016x", uint64(a)) }

// A Key names a lane. Calls with equal keys share their limits and holds.
type Key struct {
	// Host is the provider's host, with its port if the URL has one.
	Host    string
	Account Account
	// Scope is the organization, project or deployment that the limits belong to, if any.
	Scope string
	Model string
}

// String returns the key as one printable line that holds no credential. Different keys give
// different lines.
func (k Key) String() string {
	s := word(k.Host) + " " + word(k.Model) + " account=" + k.Account.String()
	if k.Scope != "" {
		s += " scope=" + word(k.Scope)
	}
	return s
}

// word quotes s unless it is one plain word.
func word(s string) string {
	if s == "" || strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }) {
		return strconv.QuoteToASCII(s)
	}
	return s
}
