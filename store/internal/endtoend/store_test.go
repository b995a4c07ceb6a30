package endtoend

import (
	"context"
	"crypto/rand"
	"io"
	"path/filepath"
	"testing"

	"github.com/alicebob/miniredis/v2"

	"github.com/retrywise-go/retrywise/resume"
	st "github.com/retrywise-go/retrywise/store/internal/storetest"
	"github.com/retrywise-go/retrywise/store/redis"
	"github.com/retrywise-go/retrywise/store/sqlite"
)

// An address says where a store is: in a file, or on a server.
type address struct{ File, URL, Prefix string }

func inFile(t testing.TB) address { return address{File: filepath.Join(t.TempDir(), "store.db")} }

func on(server *miniredis.Miniredis) address { return address{URL: "redis://" + server.Addr()} }

func onRealRedis(t testing.TB) address {
	return address{URL: st.RealRedis(t), Prefix: "test-" + rand.Text()}
}

type store interface {
	resume.Store
	io.Closer
}

func (a address) connect(ctx context.Context) (store, error) {
	if a.File != "" {
		return sqlite.Open(a.File)
	}
	return redis.Open(ctx, a.URL, redis.Config{Prefix: a.Prefix, AcceptLoss: true})
}

func (a address) open(t testing.TB) store {
	t.Helper()
	s, err := a.connect(t.Context())
	st.OK(t, err)
	t.Cleanup(func() { st.OK(t, s.Close()) })
	return s
}

// scenarios must hold on every store that processes can share.
var scenarios = map[string]func(*testing.T, address){
	"kill in a model call":     testKillInAModelCall,
	"kill in an unkeyed write": testKillInAnUnkeyedWrite,
	"kill in a keyed write":    testKillInAKeyedWrite,
	"kill in a pause":          testKillInAPause,
	"100 kills":                testRandomKills,
	"dead quota in Spec":       func(t *testing.T, a address) { testDeadQuota(t, a, "plan") },
	"dead quota in Config":     func(t *testing.T, a address) { testDeadQuota(t, a, "call") },
	"one day":                  testOneDay,
	"one budget":               testOneBudget,
}

func runScenarios(t *testing.T, newStore func(testing.TB) address) {
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(t, newStore(t))
		})
	}
}

func TestSQLite(t *testing.T) {
	t.Parallel()
	runScenarios(t, inFile)
}

func TestRedis(t *testing.T) {
	t.Parallel()
	runScenarios(t, func(t testing.TB) address { return on(miniredis.RunT(t)) })
}

func TestRealRedis(t *testing.T) {
	st.RealRedis(t)
	runScenarios(t, onRealRedis)
}
