package bound

import "cmp"

const (
	// mostPerPiece is the most input that one image or one use of a server tool is taken to add.
	// gpt-4o-mini, which counts images highest, can reach 48,169.
	mostPerPiece = 50_000
	// Unlimited is the number of pieces of a server tool that may be used any number of times.
	Unlimited = 1 << 20
)

// A Content is what a request holds, in the terms that limit its input whatever the tokenizer.
type Content struct {
	// Text is the bytes of its text, which cannot have more tokens than that.
	Text int64
	// Pieces counts its images and other attachments, and the uses that its server tools are allowed.
	Pieces int64
}

// Excess returns by how much the input could pass an estimate of it. window is the model's, or 0.
func (c Content) Excess(estimate, window int64) int64 {
	return max(c.Text+min(c.Pieces*mostPerPiece, cmp.Or(window, largestInput))-estimate, 0)
}

// Most returns the most input and output that the plan allows for. If blind is set, that input has a
// whole context window for what the request does not hold.
func (p *Plan) Most() (input, output int64, blind bool) {
	o := p.outlook()
	return o.input, o.output, o.blind
}
