package wire

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
	"github.com/retrywise-go/retrywise/policy"
)

// ErrorEvent returns the event with which the stream's own provider would report an error whose
// message is line. It follows the last event that Next returned.
func (s *Stream) ErrorEvent(status int, class policy.Class, line string) []byte {
	format := s.reader.format
	body := format.ErrorBody(status, class, line, nil)
	switch {
	case s.framer.byLine:
		return s.Abort(line)
	case s.framer.binary:
		return exceptionFrame(class, body)
	case s.midArray && s.needsComma:
		return slices.Concat([]byte(","), body, []byte("]"))
	case s.midArray:
		return append(body, ']')
	case s.midEvent:
		return append([]byte("\n\n"), format.ErrorEvent(body)...)
	}
	return format.ErrorEvent(body)
}

// ErrorEvent returns one of the format's error bodies as a server-sent event.
func (f Format) ErrorEvent(body []byte) []byte {
	name := "event: error\n"
	switch f {
	case Anthropic:
	case OpenAIResponses: // the event is documented as flat, and the SDKs look for the nested form
		message := gjson.GetBytes(body, "error.message").Raw
		body = jsonscan.Set(jsonscan.Set(body, "type", jsonString("error")), "message", []byte(message))
	case Interactions:
		body = jsonscan.Set(body, "event_type", jsonString("error"))
	default:
		name = ""
	}
	return slices.Concat([]byte(name+"data: "), body, []byte("\n\n"))
}

func endsInBlankLine(raw []byte) bool {
	return bytes.HasSuffix(raw, []byte("\n\n")) || bytes.HasSuffix(raw, []byte("\n\r\n"))
}

// exceptionFrame returns a frame of AWS's event stream that reports an error.
func exceptionFrame(class policy.Class, payload []byte) []byte {
	const stringValue = 7
	exception := "modelStreamErrorException"
	if class.RateLimit() {
		exception = "throttlingException"
	}
	var headers []byte
	for _, h := range [...][2]string{{":message-type", "exception"}, {":exception-type", exception}, {":content-type", "application/json"}} {
		headers = append(append(headers, byte(len(h[0]))), h[0]...)
		headers = append(binary.BigEndian.AppendUint16(append(headers, stringValue), uint16(len(h[1]))), h[1]...)
	}
	frame := binary.BigEndian.AppendUint32(nil, uint32(preludeSize+len(headers)+len(payload)+checksumSize))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(headers)))
	frame = binary.BigEndian.AppendUint32(frame, crc32.ChecksumIEEE(frame))
	frame = slices.Concat(frame, headers, payload)
	return binary.BigEndian.AppendUint32(frame, crc32.ChecksumIEEE(frame))
}
