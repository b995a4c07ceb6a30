package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"math"
	"mime"
	"mime/multipart"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/internal/estimate"
)

// params are what a request to a billed endpoint says, in JSON or in a form.
type params struct {
	// doc is the body, or for a form its text fields as an object.
	doc   []byte
	files []upload
}

// An upload is a file in a form.
type upload struct {
	head [wavHeader]byte
	size int64
}

const (
	wavHeader = 44
	// leastByteRate is 8 kbit/s, the least that MP3 has and less than speech is stored at.
	leastByteRate = 1000
)

// readParams reports false for a body that is neither JSON nor a whole form.
func readParams(contentType string, body []byte) (p params, ok bool) {
	media, options, _ := mime.ParseMediaType(contentType) // anything else is read as JSON
	if media != "multipart/form-data" {
		return params{doc: body}, bytes.HasPrefix(bytes.TrimSpace(body), []byte("{"))
	}
	fields := map[string]string{}
	form := multipart.NewReader(bytes.NewReader(body), options["boundary"])
	for {
		part, err := form.NextPart()
		if err != nil {
			p.doc, _ = json.Marshal(fields) // strings always encode
			return p, err == io.EOF         //nolint:errorlint // A form that is cut short wraps io.EOF.
		}
		if part.FileName() == "" && part.FormName() != "file" {
			text, _ := io.ReadAll(part) // the next part meets any error again
			fields[part.FormName()] = string(text)
			continue
		}
		var file upload
		n, _ := io.ReadFull(part, file.head[:])
		rest, _ := io.Copy(io.Discard, part)
		file.size = int64(n) + rest
		p.files = append(p.files, file)
	}
}

// seconds returns the longest that a file of sound can last. Only WAV says so in its first bytes.
func (u *upload) seconds() float64 {
	rate := uint32(leastByteRate)
	if string(u.head[:4]) == "RIFF" && string(u.head[8:16]) == "WAVEfmt " {
		rate = max(rate, binary.LittleEndian.Uint32(u.head[28:]))
	}
	return math.Ceil(float64(u.size) / float64(rate))
}

// get returns the first of the paths that has a value.
func (p *params) get(paths ...string) (v gjson.Result) {
	for _, path := range paths {
		if v = gjson.GetBytes(p.doc, path); v.Type != gjson.Null {
			break
		}
	}
	return v
}

// count returns a positive number, which may be in quotes, or otherwise.
func (p *params) count(otherwise float64, paths ...string) float64 {
	if n := p.get(paths...).Float(); n > 0 {
		return min(n, maxTokens)
	}
	return otherwise
}

// tokens estimates what is at a path. "@this" is the whole request.
func (p *params) tokens(path string) int64 { return tokensIn(p.get(path)) }

func tokensIn(v gjson.Result) int64 {
	var t estimate.Tally
	if v.Raw != "" {
		t.AddJSON([]byte(v.Raw))
	}
	return t.Tokens()
}

// queries returns the most search units of a reranking. One covers 100 pieces of documents, each of
// which holds 500 tokens with the query.
func (p *params) queries() float64 {
	var pieces float64
	query := p.tokens("query")
	for _, document := range p.get("documents").Array() {
		pieces += math.Ceil(float64(tokensIn(document)+query+1) / 400) // with room for a low estimate
	}
	return max(math.Ceil(pieces/100), 1)
}
