// Package redis is a [resume.Store] on Redis or Valkey, for processes on many machines.
//
// They share checkpoints, ledgers and closed lanes, and as a [pace.Pacer] and a [pace.Gate] the store
// also shares their set limits and holds. Each change is one script, timed by the server's clock, on
// keys of one cluster slot.
//
// The store is as durable as its server. A write with no idempotency key is refused unless that has
// "appendonly yes" and a "maxmemory-policy" that spares keys with no expiry. For the latest records to
// outlast the server's own crash, also set "appendfsync always".
package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/resume"
)

// Config describes a store. The zero Config is ready to use.
type Config struct {
	// Prefix starts each key, and a colon follows it. Stores with different prefixes share nothing.
	// It cannot contain a brace. The default is "retrywise".
	Prefix string
	// AcceptLoss allows writes with no idempotency key on a server that may evict their records or keeps
	// no append-only file. If it then loses one, a rerun makes that write again.
	AcceptLoss bool
}

// A Store keeps tasks, ledgers and lanes on a server. It is safe for concurrent use. Each method
// returns as soon as its context ends, whatever the client's own timeouts are.
type Store struct {
	client     goredis.UniversalClient
	ownsClient bool
	keys       keyspace
	retention  time.Duration
	acceptLoss bool
	durableAt  atomic.Pointer[time.Time] // when the server last said that it is durable
	inUse      sync.RWMutex              // read-locked by each command, even after its caller has gone
}

var (
	_ resume.Store   = (*Store)(nil)
	_ resume.Pager   = (*Store)(nil)
	_ resume.Fragile = (*Store)(nil)
	_ pace.Pacer     = (*Store)(nil)
	_ pace.Gate      = (*Store)(nil)
)

// Open is [New] with a client of its own, for the server at a redis://, rediss:// or unix:// URL
// as [goredis.ParseURL] reads it.
func Open(ctx context.Context, serverURL string, c Config) (*Store, error) {
	return dial(ctx, serverURL, c, true)
}

// OpenExisting is like [Open], but never makes a new store. If the prefix has none, its error
// matches [io/fs.ErrNotExist].
func OpenExisting(ctx context.Context, serverURL string, c Config) (*Store, error) {
	return dial(ctx, serverURL, c, false)
}

func dial(ctx context.Context, serverURL string, c Config, create bool) (*Store, error) {
	options, err := parseURL(serverURL)
	if err != nil {
		return nil, err
	}
	options.ContextTimeoutEnabled = true
	// The client repeats a failed command. Repeating each dial too would hide why it failed behind
	// the caller's deadline.
	options.DialerRetries = cmp.Or(options.DialerRetries, 1)
	client := goredis.NewClient(options)
	s, err := attach(ctx, client, c, create)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	s.ownsClient = true
	return s, nil
}

// parseURL never quotes the URL, as the parsers' own errors do. An "@" after the host means that
// part of a password was read as the host.
func parseURL(serverURL string) (*goredis.Options, error) {
	if u, err := url.Parse(serverURL); err == nil && (u.Scheme == "unix" || !strings.Contains(u.Opaque+u.Path+u.RawQuery+u.Fragment, "@")) {
		if options, err := goredis.ParseURL(serverURL); err == nil {
			return options, nil
		}
	}
	return nil, errors.New("retrywise: the Redis URL is not valid; write redis://user:password@host:port/database, " +
		"with the password percent-encoded and only options that go-redis knows")
}

// New returns the store that client reaches, which may be one server, a cluster or a ring. It
// refuses a prefix that holds something else, or a newer format, and leaves it as it is.
func New(ctx context.Context, client goredis.UniversalClient, c Config) (*Store, error) {
	return attach(ctx, client, c, true)
}

func attach(ctx context.Context, client goredis.UniversalClient, c Config, create bool) (*Store, error) {
	switch {
	case client == nil:
		return nil, errors.New("retrywise: the Redis client is nil")
	case strings.ContainsAny(c.Prefix, "{}"):
		return nil, fmt.Errorf("retrywise: Prefix %q contains a brace, which would change its keys' cluster slots", c.Prefix)
	}
	s := &Store{client: client, keys: keyspace(cmp.Or(c.Prefix, "retrywise")), retention: resume.Retention, acceptLoss: c.AcceptLoss}
	if err := s.checkFormat(ctx, create); err != nil {
		return nil, err
	}
	return s, nil
}

// Close closes the client that [Open] made. It leaves open one that was given to [New].
func (s *Store) Close() error {
	if !s.ownsClient {
		return nil
	}
	// go-redis logs a complaint if it is closed under a command, so those get a second to end.
	closeClient := sync.OnceValue(s.client.Close)
	defer time.AfterFunc(time.Second, func() { _ = closeClient() }).Stop() // its error is returned below
	s.inUse.Lock()
	defer s.inUse.Unlock()
	return closeClient()
}
