package lane

import "time"

// Observed is what one reply says about the provider's limits. The zero Observed says nothing.
type Observed struct {
	Requests, Tokens Meter
	// InputTokens and OutputTokens are for providers that limit the two apart.
	InputTokens, OutputTokens Meter
	// Counting is how the provider counts towards Tokens and InputTokens.
	Counting Counting
}

// A Meter is one limit as it stood when the request arrived. It is unknown if Limit is zero.
type Meter struct {
	Limit, Remaining int64
	// Window is the period of the limit. Zero means a minute, unless Reset shows it to be longer.
	Window time.Duration
	// Reset is how long until the whole limit is available again, or 0 if that is unknown.
	Reset time.Duration
}
