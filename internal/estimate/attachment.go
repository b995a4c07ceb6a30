package estimate

import "bytes"

// attachmentTokens is about what a large image costs at the providers that charge most for one.
const attachmentTokens = 1600

// attachmentKeys names the members whose base64 is not read as text. Those marked true hold the
// model's own sealed reasoning, which is no larger in tokens than the text that it encodes.
var attachmentKeys = map[string]bool{
	"url": false, "image_url": false, "audio_url": false, "video_url": false, "document_url": false,
	"file_url": false, "file_data": false, "data": false, "bytes": false, "result": false,
	"image": false, "images": false, "audio": false, "input_audio": false, "video": false,
	"inputImage": false, "init_image": false, "bytesBase64Encoded": false,

	"signature": true, "thoughtSignature": true, "thought_signature": true,
	"encrypted_content": true, "redactedContent": true,
}

const (
	probeSize     = 32
	bytesPerProbe = 256
	maxProbes     = 32
)

// An attachment is a stretch of JSON that counts as tokens, whatever its length.
type attachment struct {
	start, end int
	tokens     int64
	// count is how many images, sounds or files it is, and 0 for sealed reasoning.
	count int64
}

// Attachments returns how many inline images, sounds and files JSON source has, and their size in it.
func Attachments(src []byte) (count, size int64) {
	for {
		a, ok := findAttachment(src)
		if !ok {
			return count, size
		}
		n, before := Attachments(src[:a.start])
		if count, size = count+n+a.count, size+before; a.count > 0 {
			size += int64(a.end - a.start)
		}
		src = src[a.end:]
	}
}

// findAttachment probes JSON source at even steps. What it misses is too small a share to matter.
func findAttachment(src []byte) (attachment, bool) {
	if len(src) < bytesPerProbe {
		return attachment{}, false
	}
	stride := max(bytesPerProbe, len(src)/maxProbes)
	for i := stride / 2; i+probeSize <= len(src); i += stride {
		if !isBase64(src[i : i+probeSize]) {
			continue
		}
		a := stringsAround(src, i)
		if a.tokens > 0 {
			return a, true
		}
		i = max(i, a.end-stride/2)
	}
	return attachment{}, false
}

var base64Bytes = func() (set [256]bool) {
	// The backslash is for encoders that escape slashes or wrap lines.
	for _, c := range []byte(`ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_=\`) {
		set[c] = true
	}
	return set
}()

func isBase64(b []byte) bool {
	for _, c := range b {
		if !base64Bytes[c] {
			return false
		}
	}
	// Text in another script is all letters and digits once it is escaped.
	return bytes.Count(b, []byte(`\u`)) < 3
}

// stringsAround returns the string that holds src[i], or the list of strings that it is one of.
// The result has no tokens unless its key marks it as an attachment: base64 in a prompt is text.
func stringsAround(src []byte, i int) attachment {
	a := attachment{start: lastQuote(src[:i]), end: quoteAfter(src, i)}
	if a.start < 0 {
		return a
	}
	count := int64(1)
	before := trimSpace(src[:a.start])
	for bytes.HasSuffix(before, []byte(",")) {
		if before = trimSpace(before[:len(before)-1]); !bytes.HasSuffix(before, []byte(`"`)) {
			return a
		}
		if a.start = lastQuote(before[:len(before)-1]); a.start < 0 {
			return a
		}
		before = trimSpace(src[:a.start])
		count++
	}
	if list, ok := bytes.CutSuffix(before, []byte("[")); ok {
		before = trimSpace(list)
		for {
			next := quoteAfter(src, a.end)
			if string(bytes.TrimSpace(src[a.end:max(a.end, next-1)])) != "," {
				break
			}
			a.end = quoteAfter(src, next)
			count++
		}
	}
	key := trimSpace(bytes.TrimSuffix(before, []byte(":")))
	key, quoted := bytes.CutSuffix(key, []byte(`"`))
	sealed, known := attachmentKeys[string(key[lastQuote(key)+1:])]
	if quoted && known {
		if a.count, a.tokens = count, count*attachmentTokens; sealed {
			a.count, a.tokens = 0, int64(a.end-a.start)/6
		}
	}
	return a
}

func trimSpace(b []byte) []byte { return bytes.TrimRight(b, " \t\r\n") }

// quoteAfter returns the offset just past the first quote from src[i] on, or the end of src.
func quoteAfter(src []byte, i int) int {
	if n := bytes.IndexByte(src[i:], '"'); n >= 0 {
		return i + n + 1
	}
	return len(src)
}

// lastQuote is bytes.LastIndexByte for a quote, at the speed of the vectorised forward search.
func lastQuote(src []byte) int {
	const block = 512
	for len(src) > block && bytes.IndexByte(src[len(src)-block:], '"') < 0 {
		src = src[:len(src)-block]
	}
	return bytes.LastIndexByte(src, '"')
}
