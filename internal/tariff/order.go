// Package tariff joins what a request orders with the price of its model. It says whether a budget
// can hold the call, the most that the call can cost, and what it did cost.
package tariff

import (
	"slices"
	"strings"

	"github.com/retrywise-go/retrywise/budget"
)

// An Order is what a request asks for, as far as that decides which rates it is billed at. The zero
// Order is for text on the standard terms.
type Order struct {
	budget.Terms
	// MayBe holds the dearest terms that the account's own settings could choose, where the request
	// leaves the choice to them.
	MayBe budget.Terms
	// Host names the factor for the region of the request's host. A price need not list it.
	Host string

	// Uses holds the kinds of token that the request brings or asks for, whose rates the price must
	// list. MayUse holds those that are billed at a wider kind's rate otherwise.
	Uses, MayUse []budget.Unit
	// excused holds those of Uses that the model may bill at the ordinary rate, and so need not list.
	excused []budget.Unit
	// Makes is the kind of all output tokens, if that is not text.
	Makes budget.Unit
	// NoOutput is set if the call has no output tokens.
	NoOutput bool
	// Assumed is set if the call's size is an assumption, which the model's own limits replace.
	Assumed bool
	// Fees are charged on top of the tokens.
	Fees []Fee
	// Pieces are what the call may be billed by in place of tokens. The first that has a rate counts.
	Pieces []Count
	// NoTokens is set if the provider counts none, so that only a piece can be billed.
	NoTokens bool
	// Parts are the calls that the provider makes on this one's behalf.
	Parts []Part

	// Variants are the names under which a price file may list the model's rates for this request.
	Variants []string
	// Endpoint is the end of the path of a call that is not in a chat format, such as "/batches".
	Endpoint string
	// Unbounded is set if the request does not show the most that it can use.
	Unbounded bool
}

// ordinaryFor gives, for a kind of token, the models that have no rate for it unless their price lists one.
var ordinaryFor = map[budget.Unit]string{budget.AudioInput: "gemini", budget.CacheWrite: "amazon.nova"}

// Use adds a kind of token that a request to this model brings or asks for.
func (o *Order) Use(kind budget.Unit, model string) {
	if slices.Contains(o.Uses, kind) {
		return
	}
	o.Uses = append(o.Uses, kind)
	if family, ok := ordinaryFor[kind]; ok && strings.Contains(model, family) {
		o.excused = append(o.excused, kind)
	}
}

// A Count is the most of a unit that a call can use. It is charged unless the reply gives a count.
type Count struct {
	Unit budget.Unit
	N    float64
}

// A Fee is for a tool that the provider runs.
type Fee struct {
	Count
	// Always is set if the provider charges it without reporting it.
	Always bool
}

// A Part is a call within a call: a request of a batch, or a question to an advisor.
type Part struct {
	Model string
	Order
	// Input and Output are the most tokens of one such call, and Times the most such calls.
	Input, Output, Times int64
	// Rereads is set if its input is also all the input and output of the call around it.
	Rereads bool
}
