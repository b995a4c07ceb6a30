package lane

import "github.com/retrywise-go/retrywise/policy"

// Under returns c with the waits of a decision table.
func (c Config) Under(table *policy.Table) Config {
	c.MaxWait = table.WaitLimit()
	c.ThrottleBackoff, c.OutageBackoff = table.Row(policy.Throttled).Backoff, table.Row(policy.Unavailable).Backoff
	return c
}
