package classify

import (
	"regexp"
	"strconv"

	"github.com/tidwall/gjson"
)

// An Objection is what a refusal says against the fields that a budget adds to a request.
type Objection struct {
	// ToUsage is set if it names the request for a stream's usage, and ToCap the cap or its size.
	ToUsage, ToCap bool
	// ToCapName is set if it names max_completion_tokens, for which chat has another name.
	ToCapName bool
	// ToThinking is set if it names the request's allowance for thinking, which a cap must pass.
	ToThinking bool
	// ToOther is set if it names a field that a budget never adds.
	ToOther bool
	// Limit is the largest size below the cap that it states, or 0.
	Limit int64
}

var (
	usageField    = regexp.MustCompile(`stream_options|include_usage`)
	capField      = regexp.MustCompile(`(?i)\bmax(imum)?[ _]?((output|completion|new)[ _]?)?tokens|num_predict`)
	newerCapName  = regexp.MustCompile(`max_completion_tokens`)
	otherField    = regexp.MustCompile(`(?i)temperature|\btop_?[pk]\b|tool_choice|response_format|\b(messages|contents|input|tools)[.\[]\d`)
	thinkingField = regexp.MustCompile(`(?i)budget_tokens|thinking_?budget`)
	// A word takes in what joins digits into a date, an ID or a model's name.
	wordWithDigits = regexp.MustCompile(`[\w-]+(\.\d+)*`)
)

// No model's limit is below leastLimit, while statuses are.
const leastLimit = 512

// ReadObjection reads the refusal of a request that had this cap, and at most this input. text is a
// reply's body or a client's error.
func ReadObjection(text []byte, limit, input int64) Objection {
	o := Objection{ToUsage: usageField.Match(text), ToCap: capField.Match(text), ToCapName: newerCapName.Match(text)}
	message := string(text)
	if gjson.ValidBytes(text) { // only the message has sizes: a code may be any number
		message = gjson.GetBytes(text, "[error.message,0.error.message,message,error,detail].0").Str
	}
	o.ToOther, o.ToThinking = otherField.MatchString(message), thinkingField.MatchString(message)
	for _, word := range wordWithDigits.FindAllString(message, -1) {
		switch n, err := strconv.ParseInt(word, 10, 64); {
		case err != nil, n < leastLimit:
		case n < limit:
			o.Limit = max(o.Limit, n)
		case n <= limit+input: // some servers state only the sum
			o.ToCap = true
		}
	}
	return o
}
