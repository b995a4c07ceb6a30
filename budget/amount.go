package budget

// An Amount is a number of tokens and what they cost.
type Amount struct {
	Tokens int64
	Cost   Money
}

// Plus returns a + b.
func (a Amount) Plus(b Amount) Amount { return Amount{a.Tokens + b.Tokens, a.Cost + b.Cost} }

// Minus returns a - b.
func (a Amount) Minus(b Amount) Amount { return Amount{a.Tokens - b.Tokens, a.Cost - b.Cost} }

// Within reports whether a passes ceiling in neither tokens nor cost.
func (a Amount) Within(ceiling Amount) bool {
	return a.Tokens <= ceiling.Tokens && a.Cost <= ceiling.Cost
}

// A Balance is the state of a ledger.
type Balance struct {
	// Spent is what settled attempts used.
	Spent Amount
	// Unknown is the estimate for attempts that ended with no usage and may have been billed.
	Unknown Amount
	// Reserved is set aside for attempts that have not ended.
	Reserved Amount
}

// Charged returns what is gone, as far as anyone knows: the spent and the unknown.
func (b Balance) Charged() Amount { return b.Spent.Plus(b.Unknown) }

// Fits reports whether a can be reserved on top of b without passing ceiling.
func (b Balance) Fits(a, ceiling Amount) bool {
	return b.Charged().Plus(b.Reserved).Plus(a).Within(ceiling)
}
