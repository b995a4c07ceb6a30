package redis

import (
	"context"
	"crypto/rand"
	_ "embed" // for the scripts
	"errors"
	"fmt"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/retrywise-go/retrywise/resume"
)

var (
	//go:embed lua/start.lua
	startLua string
	//go:embed lua/ledger.lua
	ledgerLua string
	//go:embed lua/task.lua
	taskLua string
	//go:embed lua/lane.lua
	laneLua string
	//go:embed lua/finish.lua
	finishLua string
)

// A script is a set of operations on these parts of a group.
type script struct {
	lua   *goredis.Script
	parts []string
}

var (
	taskScript = script{goredis.NewScript(startLua + ledgerLua + taskLua + finishLua), []string{"task", "writes", "others", "ledger", "due"}}
	laneScript = script{goredis.NewScript(startLua + laneLua + finishLua), []string{"closure", "pace", "places", "line", "patience"}}
)

// run applies one operation to a group, once however often the client sends it. The first argument
// names the operation.
func (s *Store) run(ctx context.Context, sc script, g group, args ...any) reply {
	keys := make([]string, 0, len(sc.parts)+1)
	for _, part := range sc.parts {
		keys = append(keys, g.key(part))
	}
	keys = append(keys, g.key("reply:"+rand.Text()))
	text, err := ask(ctx, s, func() (string, error) { return sc.lua.Run(ctx, s.client, keys, args...).Text() })
	switch text {
	case "not_owner":
		err = resume.ErrNotOwner
	case "gone":
		err = resume.ErrGone
	case "running":
		err = resume.ErrRunning
	}
	return reply{text, err}
}

// A reply is an operation's values, with spaces between them.
type reply struct {
	text string
	err  error
}

func (r reply) scan(values ...any) error {
	if r.err != nil {
		return r.err
	}
	_, err := fmt.Sscan(r.text, values...)
	return explain(err)
}

func (r reply) bool() (bool, error) { return r.text == "true", r.err }

// ask runs commands, but waits no longer than ctx lasts. go-redis goes on reading after a context
// is cancelled, and by default after its deadline too.
func ask[T any](ctx context.Context, s *Store, commands func() (T, error)) (none T, err error) {
	if err := ctx.Err(); err != nil {
		return none, explain(err)
	}
	var value T
	done := make(chan error, 1)
	go func() {
		s.inUse.RLock()
		defer s.inUse.RUnlock()
		var err error
		value, err = commands()
		done <- err
	}()
	select {
	case err := <-done:
		return value, explain(err)
	case <-ctx.Done():
		return none, explain(fmt.Errorf("the server did not answer in time: %w", ctx.Err()))
	}
}

// explain names the store in an error. A server that does not know a command quotes its arguments,
// which may be a password or a model's reply, so they are cut off.
func explain(err error) error {
	if err == nil {
		return nil
	}
	if text, _, quotes := strings.Cut(err.Error(), ", with args beginning with"); quotes {
		err = errors.New(text)
	}
	return fmt.Errorf("retrywise: Redis store: %w", err)
}
