package deliver

import (
	"cmp"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// awsRetriedCodes are the error codes that the AWS SDK's standard retryer repeats under any status.
var awsRetriedCodes = []string{
	"BandwidthLimitExceeded", "EC2ThrottledException", "LimitExceededException", "PriorRequestNotComplete",
	"ProvisionedThroughputExceededException", "RequestLimitExceeded", "RequestThrottled",
	"RequestThrottledException", "RequestTimeout", "RequestTimeoutException", "SlowDown", "ThrottledException",
	"Throttling", "ThrottlingException", "TooManyRequestsException", "TransactionInProgressException",
}

// awsCodeByStatus names an error that arrived without a code.
var awsCodeByStatus = map[int]string{
	http.StatusTooManyRequests:     "ThrottlingException",
	http.StatusInternalServerError: "InternalServerException",
	http.StatusServiceUnavailable:  "ServiceUnavailableException",
}

func awsRetries(req *http.Request, r *Reply) bool {
	if awsLastAttempt(req) {
		return false
	}
	return r.Status == http.StatusTooManyRequests || r.Status >= http.StatusInternalServerError ||
		slices.Contains(awsRetriedCodes, awsCode(r))
}

func awsLastAttempt(req *http.Request) bool {
	attempt, limit := AWSAttempt(req.Header)
	return attempt > 0 && attempt == limit
}

// AWSAttempt reads a header such as "attempt=1; max=3". A number that is missing or malformed is 0.
func AWSAttempt(h http.Header) (attempt, limit int) {
	for part := range strings.SplitSeq(h.Get("Amz-Sdk-Request"), ";") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(part), "="); name {
		case "attempt":
			attempt, _ = strconv.Atoi(value)
		case "max":
			limit, _ = strconv.Atoi(value)
		}
	}
	return attempt, limit
}

// awsCode returns the error's code without the namespace before it or the URI after it.
func awsCode(r *Reply) string {
	code := cmp.Or(
		r.Header.Get("X-Amzn-Errortype"),
		gjson.GetBytes(r.Body, "code").Str,
		gjson.GetBytes(r.Body, "__type").Str,
		awsCodeByStatus[r.Status],
		"UnknownError",
	)
	code, _, _ = strings.Cut(code, ":")
	return code[strings.LastIndexByte(code, '#')+1:]
}

// awsError has the methods of smithy.APIError that need none of smithy's types.
type awsError struct{ code, message string }

func (e *awsError) Error() string        { return e.code + ": " + e.message }
func (e *awsError) ErrorCode() string    { return e.code }
func (e *awsError) ErrorMessage() string { return e.message }

func fillAWS(target reflect.Value, resp *http.Response, body []byte) bool {
	code := awsCode(&Reply{Status: resp.StatusCode, Header: resp.Header, Body: body})
	message := gjson.GetBytes(body, "message").Str
	if e := reflect.ValueOf(&awsError{code, message}); target.Kind() == reflect.Interface && e.Type().Implements(target.Type()) {
		target.Set(e)
		return true
	}
	if e, ok := allocate(target, "github.com/aws/smithy-go", "GenericAPIError"); ok {
		set(e, "Code", code)
		set(e, "Message", message)
		return true
	}
	e, ok := allocate(target, "github.com/aws/aws-sdk-go-v2/service/", code)
	if ok {
		set(e, "Message", &message)
	}
	return ok
}
