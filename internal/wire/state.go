package wire

import (
	"bytes"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/retrywise-go/retrywise/internal/estimate"
	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// A mention says how the value of a member names something that a provider has stored for one account.
type mention uint8

const (
	byValue  mention = iota + 1 // it is an ID, a list of them, or an object with one
	byObject                    // it is an object with an ID; as text, it is something else
	byURI                       // it is the address of an upload, or of a public file
	opaque                      // it is the caller's own data, whose names mean nothing
)

// mentions covers requests and replies of every format. Signatures of thoughts are not here, since any
// account of their provider can read them.
var mentions = map[string]mention{
	"previous_response_id": byValue, "previous_interaction_id": byValue, "conversation": byValue, "thread_id": byValue,
	"assistant_id": byValue, "container": byValue, "container_id": byValue, "environment_id": byValue,
	"cachedContent": byValue, "cached_content": byValue, "encrypted_content": byValue,
	"file_id": byValue, "file_ids": byValue, "input_file_id": byValue, "output_file_id": byValue, "error_file_id": byValue,
	"training_file": byValue, "vector_store_ids": byValue, "fileSearchStoreNames": byValue, "file_search_store_names": byValue,
	"prompt": byObject, "audio": byObject,
	"fileUri": byURI, "file_uri": byURI, "uri": byURI,
	"args": opaque, "arguments": opaque, "json": opaque, "functionResponse": opaque, "function_response": opaque,
	"parameters": opaque, "input_schema": opaque, "schema": opaque, "metadata": opaque, "usage": opaque,
}

// storedItems are the types of item whose ID the provider looks up.
var storedItems = []string{"item_reference", "reasoning", "compaction"}

// A stateReader gathers the IDs in a document.
type stateReader struct {
	jsonscan.Scanner
	// all is set if the document is itself stored, so that every ID in it counts.
	all bool
	ids []string
}

// References returns the IDs of the stored things that a request's body refers to.
func References(body []byte) []string { return readState(body, false) }

// References is the function of that name for a model call. It spares most of them a reading of every byte.
func (r *Request) References(body []byte) []string {
	shows := func(sign string) bool { return bytes.Contains(body, []byte(sign)) }
	// Read gives this kind to a request whose top-level members name state.
	if r.Kind == estimate.Opaque || hasStateWord(body) || slices.ContainsFunc(stateSigns[r.Format], shows) {
		return References(body)
	}
	return nil
}

// Below its top level, a request names state only with one of stateWords, or a sign of its format's. The
// words are given as what comes before and after an underscore, which is quick to look for.
var (
	stateWords = [][2]string{
		{"file", "id"}, {"file", "uri"}, {"vector", "store"}, {"search", "store"}, {"item", "reference"},
		{"encrypted", "content"}, {`"audio`, ""},
	}
	stateSigns = map[Format][]string{
		OpenAIResponses: {"reasoning", "container"}, Interactions: {"/files/"}, Gemini: {"Uri", "StoreNames"}, GeminiEmbed: {"Uri"},
	}
	// endsStateWord holds the bytes that come just before such an underscore.
	endsStateWord = func() (set [256]bool) {
		for _, word := range stateWords {
			set[word[0][len(word[0])-1]] = true
		}
		return set
	}()
)

func hasStateWord(body []byte) bool {
	for at := 1; at < len(body); at++ {
		i := bytes.IndexByte(body[at:], '_')
		if i < 0 {
			break
		}
		if at += i; !endsStateWord[body[at-1]] {
			continue
		}
		for _, word := range stateWords {
			if bytes.HasSuffix(body[:at], []byte(word[0])) && bytes.HasPrefix(body[at+1:], []byte(word[1])) {
				return true
			}
		}
	}
	return false
}

// Stored returns the IDs of the things that a reply, or one event of it, shows its provider to have stored.
// all is set if the reply is itself one of them.
func Stored(reply []byte, all bool) []string {
	markers := []string{`"container"`, `"file_id"`, `"audio"`} // these spare most replies a reading
	if all {
		markers = []string{`"id"`, `"name"`}
	}
	if !slices.ContainsFunc(markers, func(marker string) bool { return bytes.Contains(reply, []byte(marker)) }) {
		return nil
	}
	return readState(reply[max(bytes.IndexByte(reply, '{'), 0):], all)
}

func readState(doc []byte, all bool) []string {
	r := stateReader{all: all}
	r.Reset(doc)
	r.value(true)
	return r.ids
}

func (r *stateReader) value(top bool) {
	if r.Peek() == '[' {
		for ok := r.Array(); ok; ok = r.NextElement() {
			r.value(false)
		}
		return
	}
	var id []byte
	stored := r.all
	for ok := r.Object(); ok; ok = r.NextMember() {
		switch string(r.Key) {
		case "id":
			id = r.Value()
		case "type":
			stored = slices.Contains(storedItems, string(jsonscan.Text(r.Value()))) || stored
		case "name": // Google's IDs
			if name := r.Value(); r.all && bytes.Contains(name, []byte("/")) {
				r.add(name)
			}
		case "role", "text":
			r.Value()
		case "input":
			if top {
				r.value(false)
			} else {
				r.Value() // it is a tool's
			}
		default:
			r.member(mentions[string(r.Key)])
		}
	}
	if stored {
		r.add(id)
	}
}

func (r *stateReader) member(is mention) {
	switch next := r.Peek(); {
	case is == opaque:
		r.Value()
	case is == byValue && next == '[':
		for ok := r.Array(); ok; ok = r.NextElement() {
			r.add(r.Value())
		}
	case is == byValue && next == '"':
		r.add(r.Value())
	case is == byURI:
		if uri := r.Value(); bytes.Contains(uri, []byte("/files/")) && !bytes.HasPrefix(uri, []byte(`"gs:`)) {
			r.add(uri)
		}
	case is != 0 && next == '{':
		all := r.all
		r.all = true
		r.value(false)
		r.all = all
	default:
		r.value(false)
	}
}

// add takes an ID without the collection or the address that it is in, as a path would end in it.
func (r *stateReader) add(value []byte) {
	id := string(jsonscan.Text(value))
	if len(id) < 512 { // a longer one is encrypted content
		id = path.Base(id)
	}
	if id != "." && id != "auto" {
		r.ids = append(r.ids, id)
	}
}

// collections are the path segments under which providers keep an account's things.
var collections = []string{
	"assistants", "batches", "cachedContents", "completions", "containers", "conversations", "fileSearchStores", "files",
	"interactions", "jobs", "operations", "responses", "skills", "threads", "uploads", "vector_stores", "videos",
}

// Listed reports whether the table has a row for the endpoint, which is then a provider's work or a look-up.
func (e *Endpoint) Listed() bool { return e.suffix != "" }

// StateIn reports whether a URL is that of stored things, and returns what may be their IDs.
func StateIn(u *url.URL) (ids []string, stored bool) {
	for segment := range strings.SplitSeq(u.Path, "/") {
		segment, _, _ = strings.Cut(segment, ":")
		if slices.Contains(collections, segment) {
			stored = true
		} else if stored && segment != "" {
			ids = append(ids, segment)
		}
	}
	if upload := rawQueryValue(u.RawQuery, "upload_id"); upload != "" { // Google's uploads come in parts
		ids = append(ids, upload)
	}
	return ids, stored
}
