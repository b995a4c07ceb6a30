package wire

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/retrywise-go/retrywise/pace"
)

// Lane returns the key of the lane that req belongs to. The model is "" for a request that is
// not a model call. The key's strings may share memory with req.
func Lane(req *http.Request, model string) pace.Key {
	var h laneHeaders
	h.read(req.Header)
	var p lanePath
	if path := req.URL.Path; strings.Contains(path, "s/") { // each name that it looks for is a plural
		p.read(path)
	}
	key := pace.Key{Host: req.URL.Host, Model: model, Scope: cmp.Or(p.deployment, p.location, h.project, h.organization)}
	key.Scope = withCapacity(key.Scope, h.capacity)
	if p.location != "" && p.project != "" { // Vertex
		h.googleProject = p.project
	}
	if q := req.URL.RawQuery; h.apiKey == "" && q != "" {
		h.apiKey = cmp.Or(rawQueryValue(q, "key"), rawQueryValue(q, "api-key"), rawQueryValue(q, "api_key"))
	}
	key.Account = pace.AccountOf(h.apiKey)
	// A gateway may take one credential and pass the other on, so both count.
	if other := authorizedAccount(req, &h); other != 0 && other != key.Account {
		key.Account = key.Account*31 + other
	}
	return key
}

// Lane returns the key of the lane of a model call, which req takes to model.
func (r *Request) Lane(req *http.Request, model string) pace.Key {
	key := Lane(req, model)
	key.Scope = withCapacity(key.Scope, r.capacity)
	return key
}

// capacities name the kinds that have limits of their own, after the ordinary one: Anthropic's fast
// mode, Bedrock's optimized latency and Vertex's provisioned throughput.
var capacities = []string{"", "fast", "optimized", "dedicated"}

func capacityNamed(name string) uint8 { return uint8(max(slices.Index(capacities, name), 0)) }

func withCapacity(scope string, capacity uint8) string {
	if capacity == 0 {
		return scope
	}
	return strings.TrimPrefix(scope+"/"+capacities[capacity], "/")
}

// laneHeaders are the request headers that say who is billed.
type laneHeaders struct {
	authorization, apiKey                string
	organization, project, googleProject string
	capacity                             uint8
}

// read walks the map, because some clients fill it with keys that are not canonical.
func (h *laneHeaders) read(header http.Header) {
	for name, values := range header {
		if len(values) == 0 {
			continue
		}
		switch {
		case sameName(name, "Authorization"):
			h.authorization = values[0]
		case sameName(name, "X-Api-Key"), sameName(name, "Api-Key"), sameName(name, "X-Goog-Api-Key"), sameName(name, "Ocp-Apim-Subscription-Key"):
			h.apiKey = max(h.apiKey, values[0]) // the same one, whatever the map's order
		case sameName(name, "Openai-Organization"):
			h.organization = values[0]
		case sameName(name, "Openai-Project"), sameName(name, "Anthropic-Workspace-Id"):
			h.project = values[0]
		case sameName(name, "X-Vertex-Ai-Llm-Request-Type"), sameName(name, "X-Amzn-Bedrock-Performanceconfig-Latency"):
			h.capacity = capacityNamed(values[0])
		case sameName(name, "X-Goog-User-Project"):
			h.googleProject = values[0]
		}
	}
}

// A lanePath is what the path of a request to Azure or Vertex says about its limits.
type lanePath struct{ deployment, location, project string }

func (p *lanePath) read(path string) {
	// A value is the segment after its name. The walk is backwards, so the first of a name counts.
	var next string
	for end := len(path); end > 0; {
		slash := strings.LastIndexByte(path[:end], '/')
		segment := path[slash+1 : end]
		switch segment {
		case "deployments":
			p.deployment = next
		case "locations":
			p.location = next
		case "projects":
			p.project = next
		}
		next, end = segment, slash
	}
}

// authorizedAccount returns the account behind the Authorization header, or what stands in for
// it, using the part that outlasts a signature or a token.
func authorizedAccount(req *http.Request, h *laneHeaders) pace.Account {
	scheme, token, found := strings.Cut(h.authorization, " ")
	switch {
	case h.authorization == "" && req.URL.User != nil:
		password, _ := req.URL.User.Password()
		return pace.AccountOf(req.URL.User.Username())*31 + pace.AccountOf(password)
	case h.authorization == "" && h.apiKey == "" && h.googleProject != "": // the token is added below us
		return pace.AccountOf(h.googleProject)
	case h.authorization == "":
		id, _, _ := strings.Cut(rawQueryValue(req.URL.RawQuery, "X-Amz-Credential"), "%")
		return awsAccount(id)
	case !found:
		return pace.AccountOf(h.authorization)
	case strings.HasPrefix(scheme, sigV4Scheme):
		return awsAccount(accessKeyID(token))
	}
	if h.googleProject != "" {
		return pace.AccountOf(h.googleProject)
	}
	if strings.HasPrefix(token, "eyJ") {
		if account, ok := jwtAccount(token); ok {
			return account
		}
	}
	return pace.AccountOf(token)
}

const sigV4Scheme = "AWS4-"

// accessKeyID reads the parameters of a SigV4 Authorization header.
func accessKeyID(params string) string {
	_, credential, found := strings.Cut(params, "Credential=")
	if !found {
		return params
	}
	id, _, _ := strings.Cut(credential, "/")
	return id
}

// awsAccount returns the AWS account of an access key, since Bedrock's quotas are an account's, and
// each machine that assumes a role has a key of its own, for an hour or so.
//
// Since 2019 a key is four letters and then, in base 32, a set bit and the account's 40 bits.
// Temporary keys in any other form are taken to be of one account.
func awsAccount(keyID string) pace.Account {
	const keyLength, alphabet = 20, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
	temporary := strings.HasPrefix(keyID, "ASIA")
	wellFormed := len(keyID) == keyLength && strings.Trim(keyID, alphabet) == ""
	if wellFormed && (temporary || strings.HasPrefix(keyID, "AKIA")) {
		var bits uint64
		for _, c := range []byte(keyID[4:13]) {
			bits = bits<<5 | uint64(strings.IndexByte(alphabet, c))
		}
		if account, marked := bits>>4&(1<<40-1), bits>>44 == 1; marked {
			var digits [20]byte
			number := strconv.AppendUint(digits[:0], account, 10)
			return pace.AccountOf(string(number))
		}
	}
	if temporary {
		return pace.AccountOf("aws")
	}
	return pace.AccountOf(keyID)
}

// jwtAccount returns the account of a token's issuer and subject, which stay the same when the
// token is renewed. A JWT that never expires is an API key, and has no such account.
func jwtAccount(token string) (pace.Account, bool) {
	_, rest, _ := strings.Cut(token, ".")
	payload, _, _ := strings.Cut(rest, ".")
	var buf [4096]byte
	if base64.RawURLEncoding.DecodedLen(len(payload)) > len(buf) {
		return 0, false
	}
	n, err := base64.RawURLEncoding.Decode(buf[:], unsafe.Slice(unsafe.StringData(payload), len(payload)))
	claims := buf[:n]
	subject := jwtClaim(claims, `"sub"`)
	if err != nil || subject == 0 || !bytes.Contains(claims, []byte(`"exp"`)) {
		return 0, false
	}
	return jwtClaim(claims, `"iss"`)*31 + subject, true
}

// jwtClaim returns the hash of a claim that is a string, or 0.
func jwtClaim(claims []byte, quotedName string) pace.Account {
	_, rest, _ := bytes.Cut(claims, []byte(quotedName))
	rest, isString := bytes.CutPrefix(bytes.TrimLeft(rest, ": "), []byte(`"`))
	if !isString {
		return 0
	}
	value, _, _ := bytes.Cut(rest, []byte(`"`))
	return pace.AccountOf(unsafe.String(unsafe.SliceData(value), len(value)))
}

// rawQueryValue returns a parameter's first value, still escaped, without parsing the query.
func rawQueryValue(query, name string) string {
	for query != "" {
		var pair string
		pair, query, _ = strings.Cut(query, "&")
		if k, v, _ := strings.Cut(pair, "="); k == name {
			return v
		}
	}
	return ""
}
