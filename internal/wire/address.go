package wire

import (
	"bytes"
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// An Address is another key, deployment or region of a request's own provider. An empty field keeps the
// request's own.
type Address struct {
	Base       *url.URL
	Key, Model string
}

// Keyed reports whether the address has a credential of its own.
func (a *Address) Keyed() bool { return a.Key != "" || a.Base != nil && a.Base.User != nil }

// Readdress returns a copy of req that goes to a, with the same body. r describes req, and is the zero
// Request if that is no model call.
func (r *Request) Readdress(req *http.Request, a *Address) *http.Request {
	out := *req
	out.URL, out.Header = new(*req.URL), maps.Clone(req.Header)
	if out.Header == nil {
		out.Header = http.Header{}
	}
	if a.Model != "" && r.Format != 0 {
		setPath(out.URL, r.pathWithModel(out.URL, a.Model))
	}
	if a.Base != nil {
		r.move(out.URL, a.Base)
		out.Host = out.URL.Host
	}
	if a.Keyed() {
		r.rekey(&out, req, a)
	}
	if a.Base != nil && a.Base.RawQuery != "" {
		query := out.URL.Query()
		maps.Copy(query, a.Base.Query())
		out.URL.RawQuery = query.Encode()
	}
	return &out
}

func setPath(u *url.URL, escaped string) {
	u.Path, _ = url.PathUnescape(escaped) // each part came escaped
	u.RawPath = escaped
}

// pathWithModel returns u's escaped path, with this model or deployment if the path names one.
func (r *Request) pathWithModel(u *url.URL, model string) string {
	path := u.EscapedPath()
	e, prefix := findEndpoint(path)
	old := formats[r.Format].api.modelIn(prefix)
	if old == "" {
		return path
	}
	return strings.TrimSuffix(prefix, old) + url.PathEscape(strings.TrimPrefix(model, "models/")) + e.suffix
}

// WithModel returns body with this model wherever it names one. The result may be body itself.
func (r *Request) WithModel(body []byte, model string) []byte {
	if r.Format == Gemini || r.Format == GeminiEmbed { // each request of a batch names it
		old := jsonString("models/" + strings.TrimPrefix(r.Model, "models/"))
		model = "models/" + strings.TrimPrefix(model, "models/")
		body = bytes.ReplaceAll(body, old, jsonString(model))
	}
	if jsonscan.Get(body, "model") == nil {
		return body
	}
	return withModel(body, model)
}

const deployments, locations = "/deployments/", "/locations/"

var (
	version = regexp.MustCompile(`/v\d[a-z0-9]*/`)
	// vertexHost captures the region of one of Vertex's hosts, which is empty for the global one.
	vertexHost = regexp.MustCompile(`^(?:([a-z0-9-]+)-)?aiplatform\.googleapis\.com$`)
)

// move puts u under another base URL, as the format's SDKs take one.
func (r *Request) move(u, base *url.URL) {
	path := r.pathUnder(u, base)
	if region := vertexHost.FindStringSubmatch(base.Hostname()); region != nil && !strings.Contains(base.Path, locations) {
		if head, tail, ok := cutAfterValue(path, locations); ok {
			path = head[:strings.LastIndexByte(head, '/')+1] + cmp.Or(region[1], "global") + tail
		}
	}
	if strings.Contains(u.Path, deployments) && !strings.Contains(path, deployments) {
		u.RawQuery = withoutParameters(u.RawQuery, func(name string) bool { return name == "api-version" })
	}
	u.Scheme, u.Host = base.Scheme, base.Host
	setPath(u, path)
}

func (r *Request) pathUnder(u, base *url.URL) string {
	path, root := u.EscapedPath(), strings.TrimRight(base.EscapedPath(), "/")
	for _, anchor := range [...]string{deployments, locations} {
		head, _, inBase := cutAfterValue(root, anchor)
		if _, tail, inPath := cutAfterValue(path, anchor); inBase && inPath {
			return head + tail
		}
	}
	versioned := path
	if at := version.FindStringIndex(path); at != nil {
		versioned = path[at[0]:]
	}
	// The SDKs of OpenAI's formats take a base URL with its version, and so leave no way to tell a gateway's
	// prefix from the API's own.
	likeOpenAI := formats[r.Format].api == &openAIAPI
	onAzure := strings.Contains(path, deployments) && strings.HasSuffix(root, "/openai")
	switch {
	case root == "" && likeOpenAI:
		return path
	case root == "":
		return versioned
	case r.Format != 0 && !onAzure && !strings.Contains(path, "/publishers/"):
		_, prefix := findEndpoint(u.Path)
		named := Request{Format: r.Format, Model: formats[r.Format].api.modelIn(prefix)}
		to, _ := named.Reroute(u, base, nil, "")
		return to.EscapedPath()
	}
	if _, tail, shared := strings.Cut(path, root[strings.LastIndexByte(root, '/'):]+"/"); shared {
		return root + "/" + tail
	}
	return root + versioned
}

// cutAfterValue cuts a path after the segment that follows anchor.
func cutAfterValue(path, anchor string) (head, tail string, found bool) {
	_, rest, found := strings.Cut(path, anchor)
	if i := strings.IndexByte(rest, '/'); i >= 0 {
		tail = rest[i:]
	}
	return path[:len(path)-len(tail)], tail, found
}

func withoutParameters(query string, unwanted func(name string) bool) string {
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return unwanted(strings.ToLower(name))
	}), "&")
}

// These are in lower case.
var (
	keyHeaders    = []string{"x-api-key", "api-key", "x-goog-api-key", "ocp-apim-subscription-key"}
	keyParameters = []string{"key", "api-key", "api_key"}
	// accountHeaders go with the caller's credential, and another would be refused beside them.
	accountHeaders = []string{
		"openai-organization", "openai-project", "anthropic-workspace-id", "x-goog-user-project",
		"x-amz-security-token", "x-amz-date", "x-amz-content-sha256",
	}
)

// rekey takes the caller's credential out of out, and puts a's where the caller's was. A gateway's own
// credentials stay, unless out goes to another host.
func (r *Request) rekey(out, own *http.Request, a *Address) {
	elsewhere, placed := !strings.EqualFold(out.URL.Host, own.URL.Host), false
	// Azure's deployments carry a key in another way than the rest of OpenAI's API.
	sameWay := a.Key != "" && strings.Contains(out.URL.Path, deployments) == strings.Contains(own.URL.Path, deployments)
	var authorization string
	var ownKeys []string
	for name, values := range own.Header {
		lower, value := strings.ToLower(name), strings.Join(values, "")
		switch {
		case lower == "authorization":
			authorization = value
		case slices.Contains(keyHeaders, lower):
			if ownKeys = append(ownKeys, value); sameWay {
				out.Header[name], placed = []string{a.Key}, true
				continue
			}
		case slices.Contains(accountHeaders, lower):
		case !elsewhere || lower != "cookie" && !namesSecret(lower):
			continue
		}
		delete(out.Header, name)
	}
	if query := out.URL.RawQuery; query != "" {
		out.URL.RawQuery = withoutParameters(query, func(name string) bool {
			return slices.Contains(keyParameters, name) || elsewhere && namesSecret(name)
		})
		if i := slices.IndexFunc(keyParameters, func(name string) bool { return rawQueryValue(query, name) != "" }); i >= 0 && sameWay {
			out.URL.RawQuery = strings.TrimPrefix(out.URL.RawQuery+"&"+keyParameters[i]+"="+url.QueryEscape(a.Key), "&")
			placed = true
		}
	}
	scheme, token, _ := strings.Cut(authorization, " ")
	gateways := strings.EqualFold(scheme, "Basic") || placed && !slices.Contains(ownKeys, token)
	plainKey := authorization != "" && !gateways && ExpiryOf(own).At.IsZero()
	switch out.URL.User = nil; {
	case gateways && !elsewhere && authorization != "":
		out.Header.Set("Authorization", authorization)
	case sameWay && plainKey:
		out.Header.Set("Authorization", "Bearer "+a.Key)
		placed = true
	}
	if a.Base != nil && a.Base.User != nil { // as http.Client would
		password, _ := a.Base.User.Password()
		out.SetBasicAuth(a.Base.User.Username(), password)
	}
	if !placed && a.Key != "" {
		r.placeKey(out, a.Key)
	}
}

// placeKey puts a key where the provider looks for one, in a request that had none or had a token.
func (r *Request) placeKey(req *http.Request, key string) {
	switch host := req.URL.Hostname(); {
	case strings.Contains(req.URL.Path, "/openai"+deployments):
		req.Header.Set("Api-Key", key)
	case isVertexPath(req.URL.Path), r.Format == 0 && strings.HasSuffix(host, ".googleapis.com"):
		Gemini.SetCredential(req.Header, key)
	case r.Format == 0 && req.Header.Get("Anthropic-Version") != "":
		Anthropic.SetCredential(req.Header, key)
	default:
		r.Format.SetCredential(req.Header, key)
	}
}
