// Retrywise serves the transport to other programs as a proxy. It also reads journals, saved replies
// and stores, to say where retries spent money, why work stopped and when it can go on.
// Run "retrywise help" for its commands.
package main

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/redis/go-redis/v9/logging"
)

// gcPercent keeps the heap close to what a large journal needs. Collecting so often is cheap,
// because little of that holds a pointer.
const gcPercent = 10

func main() {
	if len(os.Args) > 1 && os.Args[1] == loopsCommand.name {
		debug.SetGCPercent(gcPercent)
	}
	logging.Disable() // its errors are returned too
	os.Exit(run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
