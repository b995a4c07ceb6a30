package wire

import (
	"bytes"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// WithCap returns a copy of body that caps each choice at so many output tokens. The copy is
// unchanged for InvokeModel, where each family of models has its own name for the cap and refuses
// the others'.
func (r *Request) WithCap(body []byte, tokens int64) []byte {
	value := strconv.AppendInt(nil, tokens, 10)
	switch {
	case r.Format == BedrockInvoke || !isObject(body):
		return bytes.Clone(body)
	case r.Format == OpenAIChat && r.wantsCompletionCap():
		return jsonscan.Set(body, "max_completion_tokens", value)
	}
	return setCap(body, formats[r.Format].fields, value)
}

func (r *Request) wantsCompletionCap() bool { return r.openAIHosted || isOpenAIModel(r.Model) }

func holdsCap(f field) bool { return f.role == roleCap || f.inner != nil }

// setCap sets the first cap among fields, preferring a spelling that doc already uses.
func setCap(doc []byte, fields []field, value []byte) []byte {
	i := slices.IndexFunc(fields, func(f field) bool { return holdsCap(f) && jsonscan.Get(doc, f.key) != nil })
	if i < 0 {
		i = slices.IndexFunc(fields, holdsCap)
	}
	if i < 0 {
		return bytes.Clone(doc)
	}
	if f := fields[i]; f.inner != nil {
		value = setCap(jsonscan.Get(doc, f.key), f.inner, value)
	}
	return jsonscan.Set(doc, fields[i].key, value)
}

// Reroute returns the URL and body of the same request to another provider of its format. base is
// that provider's base URL as the format's SDKs take it. An empty model keeps the request's own.
// Of u, only the endpoint and the format's own parameters are kept. The result may be body itself.
func (r *Request) Reroute(u, base *url.URL, body []byte, model string) (*url.URL, []byte) {
	a := formats[r.Format].api
	if model == "" {
		model = r.Model
	}
	e, _ := findEndpoint(u.Path)
	var path string
	switch r.Format {
	case Gemini, GeminiEmbed:
		model = strings.TrimPrefix(model, "models/")
		path = "/models/" + url.PathEscape(model) + e.suffix
		if jsonscan.Get(body, "model") != nil {
			body = withModel(body, "models/"+model)
		}
	case BedrockConverse, BedrockInvoke, BedrockEmbed:
		path = "/model/" + url.PathEscape(model) + e.suffix
	default:
		if !strings.HasPrefix(e.suffix, "/") { // A path that only this provider uses for the format.
			e = &endpoints[slices.IndexFunc(endpoints, func(e Endpoint) bool { return e.format == r.Format })]
		}
		path, body = e.suffix, withModel(body, model)
	}

	to := *base
	to.RawPath = a.root(strings.TrimRight(base.EscapedPath(), "/")) + path
	to.Path, _ = url.PathUnescape(to.RawPath) // Each part was escaped above.
	kept := url.Values{}
	for _, name := range a.query {
		if values := u.Query()[name]; values != nil && !base.Query().Has(name) {
			kept[name] = values
		}
	}
	to.RawQuery = strings.Trim(base.RawQuery+"&"+kept.Encode(), "&")
	return &to, body
}

func withModel(body []byte, model string) []byte {
	if string(jsonscan.Text(jsonscan.Get(body, "model"))) == model || !isObject(body) {
		return body
	}
	return jsonscan.Set(body, "model", jsonString(model))
}

// isObject reports whether body can be edited. One that is broken or compressed is left as it is.
func isObject(body []byte) bool {
	return jsonscan.Check(body) == jsonscan.Valid && bytes.TrimSpace(body)[0] == '{'
}

// jsonString encodes s. Angle brackets stay as they are, since some clients print a body undecoded.
func jsonString(s string) []byte {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(s) // Every string can be encoded.
	return bytes.TrimSpace(b.Bytes())
}

func sameRoot(base string) string { return base }
