// Package simulation runs batches of calls against providers with real limits, in virtual time,
// through retrywise and through the retry layers that it replaces. It has only tests. This prints
// the comparison:
//
//	go -C conformance test ./simulation -run TestTable -table -v
//
// It also plays a server's traffic in random worlds, beside openai-go's own retries. This prints
// the worst of them:
//
//	go -C conformance test ./simulation -run TestWorlds -worlds 200 -lean -v
//
// -wide, -harsh, -busy, -callers and -beside each draw other worlds. This runs a batch in each:
//
//	go -C conformance test ./simulation -run TestRandomBatches -batches 200 -v
package simulation
