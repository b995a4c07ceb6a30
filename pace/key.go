package pace

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
)

// An Account stands for a credential without revealing it. The zero Account is no credential.
type Account uint64

// AccountOf returns the Account of an API key, or of any other name for whoever is billed. It is
// the same in every process.
func AccountOf(secret string) Account {
	if secret == "" {
		return 0
	}
	var buf [256]byte // keeps the copy of a usual API key off the heap
	sum := sha256.Sum256(append(buf[:0], secret...))
	return Account(binary.BigEndian.Uint64(sum[:]))
}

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
	needsQuotes := func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }
	if s == "" || strings.ContainsFunc(s, needsQuotes) {
		return strconv.QuoteToASCII(s)
	}
	return s
}
