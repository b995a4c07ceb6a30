package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"net/http"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// A frame of AWS's event stream is a prelude (total length, length of the headers, checksum),
// headers, a payload and a checksum of all that.
const (
	preludeSize  = 12
	checksumSize = 4
)

// startsFrame reports whether b begins like a frame: with a length, which text never does.
func startsFrame(b []byte) bool {
	if len(b) == 0 || b[0] > maxEvent>>24 {
		return false
	}
	return len(b) < preludeSize || checksummed(b[:preludeSize])
}

func checksummed(b []byte) bool {
	n := len(b) - checksumSize
	return crc32.ChecksumIEEE(b[:n]) == binary.BigEndian.Uint32(b[n:])
}

func (f *framer) findFrameEnd(pending []byte) {
	if len(pending) < preludeSize {
		return
	}
	total, headers := int64(binary.BigEndian.Uint32(pending)), int64(binary.BigEndian.Uint32(pending[4:]))
	switch {
	case !checksummed(pending[:preludeSize]) || total < preludeSize+headers+checksumSize:
		f.kind, f.size = badFrame, preludeSize
	case total > maxEvent:
		f.size = maxEvent + 1
	case total <= int64(len(pending)):
		f.size = int(total)
	}
}

// frameHeaders holds the headers of a frame that say what it is.
type frameHeaders struct{ messageType, eventType, errorType, errorMessage []byte }

// headerValueSizes gives the size of each type of header value, or -1 if it comes with its length.
var headerValueSizes = [...]int{0, 0, 1, 2, 4, 8, -1, -1, 8, 16}

func (h *frameHeaders) parse(b []byte) bool {
	for len(b) > 0 {
		nameEnd := 1 + int(b[0])
		if nameEnd >= len(b) || int(b[nameEnd]) >= len(headerValueSizes) {
			return false
		}
		name, size := b[1:nameEnd], headerValueSizes[b[nameEnd]]
		if b = b[nameEnd+1:]; size < 0 && len(b) >= 2 {
			size, b = int(binary.BigEndian.Uint16(b)), b[2:]
		}
		if size < 0 || size > len(b) {
			return false
		}
		switch string(name) {
		case ":message-type":
			h.messageType = b[:size]
		case ":event-type":
			h.eventType = b[:size]
		case ":exception-type", ":error-code":
			h.errorType = b[:size]
		case ":error-message":
			h.errorMessage = b[:size]
		}
		b = b[size:]
	}
	return true
}

// failure returns the error in a frame as Bedrock would have sent it before the stream began.
func (h *frameHeaders) failure(payload []byte) *Failed {
	name := bytes.Clone(h.errorType)
	if len(name) > 0 { // Frames say "throttlingException" for ThrottlingException.
		copy(name, bytes.ToUpper(name[:1]))
	}
	if len(payload) == 0 {
		payload = jsonscan.Set(nil, "message", jsonString(string(h.errorMessage)))
	}
	return &Failed{Header: http.Header{"X-Amzn-Errortype": {string(name)}}, Body: bytes.Clone(payload)}
}

// binaryFrame reads one frame.
func (s *Stream) binaryFrame(raw []byte) error {
	headersEnd := preludeSize + int(binary.BigEndian.Uint32(raw[4:]))
	var h frameHeaders
	if !checksummed(raw) || !h.parse(raw[preludeSize:headersEnd]) {
		return ErrMalformed
	}
	payload := raw[headersEnd : len(raw)-checksumSize]
	if kind := string(h.messageType); kind == "exception" || kind == "error" {
		return h.failure(payload)
	}
	switch string(h.eventType) {
	case "chunk":
		return s.invokeChunk(payload)
	case "messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop":
		return s.document(payload, payload, true)
	case "metadata":
		err := s.document(payload, payload, true)
		s.reader.note(foundLast, s.reader.choices.done(1))
		return err
	}
	return nil
}

// invokeChunk reads the model's own event, which InvokeModel wraps in base64.
func (s *Stream) invokeChunk(payload []byte) error {
	var encoded []byte
	d := &s.reader
	d.Reset(payload)
	for ok := d.Object(); ok; ok = d.NextMember() {
		isBytes := string(d.Key) == "bytes"
		if value := d.Value(); isBytes {
			encoded = jsonscan.Text(value)
		}
	}
	var err error
	if s.scratch, err = base64.StdEncoding.AppendDecode(s.scratch[:0], encoded); err != nil || d.End() != jsonscan.Valid {
		return ErrMalformed
	}
	return s.document(s.scratch, s.scratch, true)
}
