package classify

import "testing"

var objections = map[string]Objection{
	`{"error":{"message":"Unrecognized request argument supplied: stream_options"}}`:                        {ToUsage: true},
	`{"error":{"message":"Range of max_tokens should be [1, 8192]"}}`:                                       {ToCap: true, Limit: 8192},
	`{"message":"max_tokens is not allowed in version 2024-02-01 of gpt-4-0613","code":3001}`:               {ToCap: true},
	`[{"error":{"message":"maxOutputTokens is 75000, but the range ends at 8193."}}]`:                       {ToCap: true, Limit: 8193},
	`status code: 400: Unknown parameter: 'max_completion_tokens'.`:                                         {ToCap: true, ToCapName: true},
	`{"error":{"message":"The context length is 32768 tokens, and you requested 75020."}}`:                  {ToCap: true, Limit: 32768},
	`{"error":{"message":"The input token count exceeds the maximum number of tokens allowed (1048576)."}}`: {},
}

func TestReadObjection(t *testing.T) {
	for text, want := range objections {
		if got := ReadObjection([]byte(text), 75_000, 200); got != want {
			t.Errorf("%s: got %+v, want %+v", text, got, want)
		}
	}
}

func FuzzReadObjection(f *testing.F) {
	for text := range objections {
		f.Add([]byte(text), int64(75_000))
	}
	f.Fuzz(func(t *testing.T, text []byte, limit int64) {
		if o := ReadObjection(text, limit, 200); o.Limit != 0 && o.Limit >= limit {
			t.Errorf("%q states the limit %d for a cap of %d", text, o.Limit, limit)
		}
	})
}
