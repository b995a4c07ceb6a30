package wire

import (
	"encoding/json"
	"net/url"
	"testing"

	"github.com/retrywise-go/retrywise/internal/bound"
)

var unseenCases = []struct {
	format                Format
	members               string
	stored, images, tools int64
}{
	{OpenAIChat, `"messages":[{"role":"user","content":"See \"url\": https://a.example and file_id: 3"}]`, 0, 0, 0},
	{OpenAIChat, `"messages":[{"content":[{"type":"image_url","image_url":{"url":"https://a.example/a.png"}}]}]`, 0, 1, 0},
	{OpenAIChat, `"messages":[{"content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,AAAA"}}]}]`, 0, 0, 0},
	{OpenAIChat, `"messages":[{"content":[{"type":"file","file":{"file_id" : "f"}}]}]`, 1, 0, 0},
	{OpenAIChat, `"messages":[{"content":[{"type":"file","file":{"file_data":"data:application/pdf;base64,AAAA"}}]}]`, 1, 0, 0},
	{OpenAIChat, `"tools":[{"type":"function","function":{"name":"web_search"}}]`, 0, 0, 0},
	{OpenAIChat, `"web_search_options":{}`, 0, 0, 1},
	{OpenAIResponses, `"input":"Hi","background":true,"previous_response_id":null`, 0, 0, 0},
	{OpenAIResponses, `"input":[{"type":"item_reference","id":"i"}],"previous_response_id":"r"`, 2, 0, 0},
	{OpenAIResponses, `"input":[{"content":[{"type":"input_file","file_url":"https://a.example"},{"type":"input_image","file_id":"f"}]}]`, 1, 1, 0},
	{OpenAIResponses, `"input":[{"type":"function_call","id":"c","arguments":"{}"}],"tools":[{"type":"file_search"}]`, 0, 0, 1},
	{Anthropic, `"messages":[{"content":[{"source":{"type":"url","url":"https://a.example"},"type":"image"}]}]`, 0, 1, 0},
	{Anthropic, `"messages":[{"content":[{"source":{"type":"file","file_id":"f"},"type":"document"}]}]`, 1, 0, 0},
	{Anthropic, `"messages":[{"content":[{"type":"tool_use","input":{"url":"https://a.example"}}]}]`, 0, 0, 0},
	{Anthropic, `"messages":[{"content":[{"type":"redacted_thinking","data":"AAAA"}]}],"tools":[{"type":"web_fetch_20250910"}]`, 0, 0, 1},
	{Gemini, `"contents":[{"parts":[{"fileData":{"fileUri":"files/f","mimeType":"video/mp4"}}]}],"cachedContent":"c"`, 2, 0, 0},
	{Gemini, `"contents":[],"tools":[{"functionDeclarations":[]},{"googleSearch":{}}]`, 0, 0, 1},
	{BedrockConverse, `"messages":[{"content":[{"document":{"source":{"s3Location":{"uri":"s3://b/k"}}}},{"image":{"source":{"bytes":"AAAA"}}}]}]`, 1, 0, 0},
}

func TestUnseen(t *testing.T) {
	for _, c := range unseenCases {
		var r Request
		body := []byte(`{"model":"m",` + c.members + `}`)
		r.Read(c.format, &url.URL{}, body)
		u := r.Unseen(body)
		if int64(len(u.Stored)) != c.stored || u.Fetches[bound.LinkedImage] != c.images || u.Fetches[bound.ServerTools] != c.tools {
			t.Errorf("%s: got %+v", c.members, u)
		}
	}
}

func FuzzAmend(f *testing.F) {
	for _, c := range unseenCases {
		f.Add(uint8(c.format), []byte(`{"stream":true,`+c.members+`}`))
	}
	f.Fuzz(func(t *testing.T, format uint8, body []byte) {
		var r Request
		r.Read(Format(int(format)%len(formats)), &url.URL{}, body)
		withoutUsage(body)
		ReplyID(body)
		b := r.Bounds(body, true)
		if !b.CanCap {
			return
		}
		p := &bound.Plan{Cap: 77, AskUsage: b.CanAskUsage}
		amended := r.Amend(body, p)
		if !json.Valid(body) {
			return // the server refuses it either way
		}
		if r.Read(r.Format, &url.URL{}, amended); !json.Valid(amended) || r.Cap != 77*r.Choices {
			t.Errorf("%s became %s", body, amended)
		}
	})
}
