package conformance_test

import (
	"context"
	"io"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	goopenai "github.com/sashabaranov/go-openai"
	"google.golang.org/genai"

	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/transport"
)

// notOneRequest matches the SDKs' methods and services that open a socket of their own, touch files or
// make several requests.
var notOneRequest = regexp.MustCompile(`Connect|Fork|Poll|Paging|Prepare|Runner|ToFile|FromPath|UploadFile|RegisterFiles|Bidirectional|^Chats$`)

// changesNothing matches the paths of the POSTs that may be repeated. It is read from the SDKs'
// documentation, apart from the table that it checks.
var changesNothing = regexp.MustCompile(`(count.tokens|input_tokens|(count|compute)Tokens|/moderations|/images/\w+|` +
	`/audio/(speech|transcriptions|translations)|/compact|/decisions|provenance_checks|/graders/\w+|/search|` +
	`/validate_(archive|repository)|/apply|/guardrail-checks/invoke|:predict|:fetchPredictOperation|/v1/edits|` +
	`/completions|/embeddings|:embedContent|:batchEmbedContents|:generateContent|/v1/messages|/responses|/converse(-stream)?|/invoke(-with-response-stream)?)$`)

type method func(context.Context) error

// methodsOf adds each method of an SDK's client, and of the services in its fields, that makes a request.
func methodsOf(name string, service reflect.Value, found map[string]method) {
	if service.Kind() != reflect.Pointer {
		service = service.Addr()
	}
	for m, call := range service.Methods() {
		t := call.Type()
		takesContext := t.NumIn() > 0 && t.In(0) == reflect.TypeFor[context.Context]()
		if takesContext && t.NumOut() > 0 && t.Out(t.NumOut()-1) == reflect.TypeFor[error]() && !notOneRequest.MatchString(m.Name) {
			found[name+"."+m.Name] = func(ctx context.Context) error { return callWithSamples(ctx, call) }
		}
	}
	for field, value := range service.Elem().Fields() {
		isService := reflect.Indirect(value).Kind() == reflect.Struct
		if field.IsExported() && isService && !notOneRequest.MatchString(field.Name) {
			methodsOf(name+"."+field.Name, value, found)
		}
	}
}

func callWithSamples(ctx context.Context, call reflect.Value) error {
	args, n := []reflect.Value{reflect.ValueOf(ctx)}, call.Type().NumIn()
	if call.Type().IsVariadic() {
		n--
	}
	for i := 1; i < n; i++ {
		args = append(args, sample(call.Type().In(i), 1))
	}
	results := call.Call(args)
	if stream := results[0].MethodByName("GetStream"); stream.IsValid() && !results[0].IsNil() {
		stream.Call(nil)[0].Interface().(io.Closer).Close()
	}
	if resp, ok := results[0].Interface().(*http.Response); ok && resp != nil {
		resp.Body.Close()
	}
	err, _ := results[len(results)-1].Interface().(error)
	return err
}

var samples = []any{
	goopenai.EmbeddingRequest{Model: "x", Input: "x"}, &genai.File{DownloadURI: "files/x"}, genai.Text("x"), clients.BedrockMessages("x"), []types.GuardrailContentBlock{},
	&types.CountTokensInputMemberConverse{},
}

// sample returns a value that an SDK takes for an argument: it has each string, down to some depth.
func sample(t reflect.Type, depth int) reflect.Value {
	v := reflect.New(t).Elem()
	switch {
	case t == reflect.TypeFor[io.Reader]():
		v.Set(reflect.ValueOf(strings.NewReader("x")))
	case t.Kind() == reflect.String:
		v.SetString("x")
	case t.Kind() == reflect.Pointer && (depth > 0 || t.Elem().Kind() == reflect.String):
		v.Set(sample(t.Elem(), depth).Addr())
	case t.Kind() == reflect.Struct && depth > 0:
		for field, value := range v.Fields() {
			if field.IsExported() {
				value.Set(sample(field.Type, depth-1))
			}
		}
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Interface && t.NumMethod() > 0:
		if i := slices.IndexFunc(samples, func(s any) bool { return reflect.TypeOf(s).AssignableTo(t) }); i >= 0 {
			v.Set(reflect.ValueOf(samples[i]))
		}
	}
	return v
}

// anyEndpoint plays a script on any path. Its healthy reply is the fake provider's where that knows the
// path, and otherwise an empty object.
type anyEndpoint struct {
	script   []llmtest.Fault
	requests []*http.Request
}

func (s *anyEndpoint) RoundTrip(req *http.Request) (*http.Response, error) {
	var fault llmtest.Fault
	if n := len(s.requests); n < len(s.script) {
		fault = s.script[n]
	}
	s.requests = append(s.requests, req)
	if fault != (llmtest.Fault{}) && fault != llmtest.CutBody() {
		closeRequest(req)
		chat, _ := http.NewRequestWithContext(req.Context(), http.MethodPost, inMemory+"/v1/chat/completions",
			strings.NewReader(`{"model":"m","messages":[{"role":"user","content":"x"}]}`))
		return llmtest.New(once(fault)).RoundTrip(chat)
	}
	if req.Method == http.MethodPost && modelPath.MatchString(req.URL.Path) {
		return llmtest.New(once(fault)).RoundTrip(req)
	}
	closeRequest(req)
	body := io.Reader(strings.NewReader("{}"))
	if fault == llmtest.CutBody() {
		body = io.MultiReader(strings.NewReader("{"), iotest.ErrReader(io.ErrUnexpectedEOF))
	}
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}},
		ContentLength: -1, Body: io.NopCloser(body), Request: req,
	}, nil
}

var modelPath = regexp.MustCompile(`(/completions|/embeddings|mbedContents|:generateContent|/v1/messages|/responses|/converse(-stream)?|/x/invoke[a-z-]*)$`)

func closeRequest(req *http.Request) {
	if req.Body != nil {
		_, _ = io.Copy(io.Discard, req.Body)
		req.Body.Close()
	}
}

func TestNoEndpointIsWorseOff(t *testing.T) {
	client := &http.Client{}
	e := clients.Endpoint{HTTP: client, URL: inMemory, Key: apiKey}
	google, err := clients.NewGenAI(e)
	if err != nil {
		t.Fatal(err)
	}
	config := goopenai.DefaultConfig(apiKey)
	config.BaseURL, config.HTTPClient = inMemory+"/v1", client
	for _, sdk := range []struct {
		name   string
		client any
		// least is how many of its methods the samples are known to reach.
		least int
	}{
		{"openai-go", new(clients.NewOpenAI(e)), 370},
		{"anthropic", new(clients.NewAnthropic(e)), 430},
		{"genai", google, 55},
		{"go-openai", goopenai.NewClientWithConfig(config), 85},
		{"bedrock", clients.NewBedrock(e, func(o *bedrockruntime.Options) { o.Retryer = unrationed() }), 5},
	} {
		methods := map[string]method{}
		methodsOf(sdk.name, reflect.ValueOf(sdk.client), methods)
		synctest.Test(t, func(t *testing.T) {
			reached := 0
			for name, call := range methods {
				if compareEndpoint(t, name, client, call) {
					reached++
				}
			}
			if t.Logf("%s: %d of %d methods", sdk.name, reached, len(methods)); reached < sdk.least {
				t.Errorf("want at least %d", sdk.least)
			}
		})
	}
}

// unrationed is the AWS SDK's usual retryer without its quota, which one client would use up here.
func unrationed() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) { o.RateLimiter = ratelimit.None })
}

// compareEndpoint reports whether the method works at all with sample arguments.
func compareEndpoint(t *testing.T, name string, client *http.Client, call method) bool {
	t.Helper()
	play := func(script []llmtest.Fault, wrap func(http.RoundTripper) http.RoundTripper) (*anyEndpoint, error) {
		server := &anyEndpoint{script: script}
		client.Transport = wrap(server)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer synctest.Wait() // the streams of one Bedrock client share a decoder, so they must not overlap
		defer cancel()
		return server, call(ctx)
	}
	bare := func(rt http.RoundTripper) http.RoundTripper { return rt }
	ours := func(rt http.RoundTripper) http.RoundTripper { return transport.New(transport.Config{Base: rt}) }
	healthy, err := play(nil, bare)
	if err != nil || len(healthy.requests) != 1 {
		return false
	}
	req := healthy.requests[0]
	write := req.Method != http.MethodGet && (req.Method != http.MethodPost || !changesNothing.MatchString(req.URL.Path))

	server, err := play([]llmtest.Fault{errorWith(500)}, ours)
	if write != (len(server.requests) == 1) || !write && err != nil {
		t.Errorf("%s (%s %s): %d requests after a 500, and %v", name, req.Method, req.URL.Path, len(server.requests), err)
	}
	sets := [][]llmtest.Fault{refusals, breakdowns}
	if write {
		sets = sets[:1] // a breakdown leaves it in doubt
	}
	for _, script := range scriptsFor(name, 1, 2, sets...) {
		if _, err := play(script, bare); err != nil {
			continue
		}
		if _, err := play(script, ours); err != nil {
			t.Errorf("%s (%s %s) after %v: the bare client has the answer, and we have %v", name, req.Method, req.URL.Path, script, err)
		}
	}
	return true
}

// Google sends its errors in chunks, with the wait in the body.
func TestAThrottleOfUnknownLengthIsRead(t *testing.T) {
	var arrivals []time.Time
	rt := transport.New(transport.Config{Base: roundTripFunc(func(req *http.Request) (*http.Response, error) {
		closeRequest(req)
		status, body := http.StatusOK, "{}"
		if arrivals = append(arrivals, time.Now()); len(arrivals) == 1 {
			status, body = http.StatusTooManyRequests, `{"error":{"code":429,"status":"RESOURCE_EXHAUSTED","details":[
				{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"37s"}]}}`
		}
		return &http.Response{StatusCode: status, ContentLength: -1, Body: io.NopCloser(strings.NewReader(body))}, nil
	})})
	sdk, err := clients.NewGenAI(clients.Endpoint{HTTP: rt.Client(), URL: inMemory, Key: apiKey})
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		if _, err := sdk.Models.CountTokens(t.Context(), "m", genai.Text(prompt), nil); err != nil {
			t.Fatal(err)
		}
		if waited := arrivals[1].Sub(arrivals[0]); waited < 37*time.Second || waited > 39*time.Second {
			t.Errorf("waited %v", waited)
		}
	})
}
