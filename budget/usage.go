package budget

import (
	"math"
	"strconv"
	"strings"
)

// Usage is what one attempt used. Each token is counted once, whichever way its provider reports it.
type Usage struct {
	// Input is all input tokens, including those read from and written to a cache.
	Input int64
	// Output is all output tokens, including reasoning.
	Output int64
	// CacheRead and CacheWrite are parts of Input.
	CacheRead, CacheWrite int64
	// Reasoning is a part of Output.
	Reasoning int64
	// Cost is what the provider says that it charged, if HasCost is set. It wins over any price.
	Cost    Money
	HasCost bool
	// Detail is nil unless more than the counts above bears on the cost.
	Detail *Detail
}

// A Detail is the rest of what an attempt is billed by.
type Detail struct {
	Terms
	// Counts has the units that [Usage] has no field for. Those that are tokens are parts of its counts.
	Counts map[Unit]float64
	// Parts are the shares of the usage that are billed as calls of their own, such as an advisor's.
	Parts []Part
}

// A Part is a share of a [Usage]. Its Model is empty if it is the call's own.
type Part struct {
	Model string
	Usage Usage
}

// Tokens returns the input and output tokens together.
func (u Usage) Tokens() int64 { return u.Input + u.Output }

// Money is a number of billionths of a US dollar.
type Money int64

const (
	dollar Money = 1e9
	// maxMoney leaves room to add many amounts without overflow.
	maxMoney = 1e6 * dollar
)

// Dollars converts US dollars to Money, to the nearest billionth and at most a million dollars.
func Dollars(usd float64) Money {
	return Money(math.Round(min(usd*float64(dollar), float64(maxMoney))))
}

// USD returns m in US dollars.
func (m Money) USD() float64 { return float64(m) / float64(dollar) }

// String formats m with as many decimals as it needs, and at least two.
func (m Money) String() string {
	s := strconv.FormatFloat(m.USD(), 'f', 9, 64)
	return "$" + s[:max(len(strings.TrimRight(s, "0")), len(s)-7)]
}
