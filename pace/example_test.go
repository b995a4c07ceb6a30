package pace_test

import (
	"fmt"

	"github.com/retrywise-go/retrywise/pace"
)

// A function like this one, given to a transport as PaceFor, sets a limit for one API key alone.
// It tells the key by its Account, since a lane never holds the key itself.
func Example() {
	trial := pace.AccountOf("sk-example-trial")
	paceFor := func(k pace.Key) pace.Limits {
		if k.Account == trial {
			return pace.Limits{RequestsPerMinute: 3}
		}
		return pace.Limits{}
	}

	key := pace.Key{Host: "api.example.com", Account: trial, Model: "small"}
	fmt.Println(key)
	fmt.Println(paceFor(key).RequestsPerMinute, "requests a minute")
	// Output:
	// api.example.com small account=f83c555ae6b7c545
	// 3 requests a minute
}
