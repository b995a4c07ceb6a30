package wire

import (
	"bytes"
	"slices"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// billedCounts reads the usage objects of all billed endpoints but Anthropic's.
var billedCounts = slices.Concat(openAICounts, geminiCounts, []countRule{
	details("input_token_details", openAIInputDetails...), // transcriptions
	{key: "seconds", counter: counterOf(budget.Seconds)},
	{key: "prompt_audio_seconds", counter: counterOf(budget.Seconds)}, // Mistral
	{key: "pages_processed", counter: counterOf(budget.Pages)},
	details("billed_units", // Cohere
		countRule{key: "input_tokens", counter: inputCount},
		countRule{key: "output_tokens", counter: outputCount},
		countRule{key: "search_units", counter: counterOf(budget.Queries)}),
})

// A BilledReply gathers the usage from the reply to a [Billed] request.
type BilledReply struct {
	billed *Billed
	meter  meter
}

// Reply returns a BilledReply that has read nothing.
func (b *Billed) Reply() *BilledReply { return &BilledReply{billed: b} }

func (b *Billed) counts() []countRule {
	if b.format == Anthropic {
		return anthropicCounts
	}
	return billedCounts
}

// Read reads a JSON reply, or one line of a stream.
func (r *BilledReply) Read(doc []byte) {
	doc = bytes.TrimPrefix(bytes.TrimPrefix(doc, byteOrderMark), []byte("data:"))
	r.object(doc, true)
}

func (r *BilledReply) object(doc []byte, top bool) {
	for m := jsonscan.Object(doc); m.Next(); {
		switch string(m.Key) {
		case "usage", "usageMetadata", "usage_info", "meta":
			var s jsonscan.Scanner
			s.Reset(m.Value)
			r.meter.object(&s, r.billed.counts())
		case "duration":
			if n, _ := jsonscan.Number(m.Value); r.meter.detail == nil { // the usage, if there is any, is rounded as it is billed
				r.meter.recordUnit(budget.Seconds, n)
			}
		case "delta", "response":
			if top {
				r.object(m.Value, false)
			}
		}
	}
}

// Usage returns the usage, and whether it is enough to bill by.
func (r *BilledReply) Usage() (budget.Usage, bool) {
	u, hasTokens := r.meter.usage()
	if hasTokens || u.HasCost {
		return u, true
	}
	// The estimate stands in for the input, so that the call is never listed as having used nothing.
	u.Input = r.billed.Input
	for _, piece := range r.billed.Pieces {
		if u.Detail != nil && (u.Detail.Counts[piece.Unit] > 0 || u.Detail.Counts[budget.Pages] > 0) {
			return u, true
		}
	}
	return u, false
}
