package wire

import (
	"net/http"
	"net/url"
	"testing"
)

func TestEveryEndpointThatGeneratesIsCharged(t *testing.T) {
	for _, e := range endpoints {
		if charged := e.format != 0 || e.bills != nil; e.Effect == Generates && !charged || e.Effect == Reads && charged {
			t.Errorf("%s has the effect %d, and is charged: %v", e.suffix, e.Effect, charged)
		}
	}
}

func FuzzBilled(f *testing.F) {
	f.Add(`{"model":"m","n":1e30,"size":"99999x99999","max_tokens":1e30,"input":"a","speed":1e-9,"documents":["d"],"tools":[{"type":"advisor"}]}`)
	f.Add(`{"requests":[{"params":{"max_tokens":-1}},{"params":7}],"usage":{"seconds":1e99},"web_search_options":null}`)
	f.Add("--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\nRIFF0000WAVEfmt \r\n--b--\r\n")
	f.Fuzz(func(t *testing.T, body string) {
		readOrder(Anthropic, "m", []byte(body))
		for _, e := range endpoints {
			for _, kind := range []string{"application/json", "multipart/form-data; boundary=b"} {
				header := http.Header{"Content-Type": {kind}, "User-Agent": {"OpenAI/Go"}}
				req := &http.Request{Method: http.MethodPost, URL: &url.URL{Path: e.within + "x" + e.suffix}, Header: header}
				if !Bills(req) {
					continue
				}
				b := ReadBilled(req, []byte(body))
				if b == nil { // the body shows that it is for some other service
					continue
				}
				reply := b.Reply()
				reply.Read([]byte(body))
				if u, _ := reply.Usage(); b.Model == "" || min(b.Input, b.Output, u.Input, u.Output) < 0 {
					t.Errorf("%s: %+v used %+v", e.suffix, b, u)
				}
			}
		}
	})
}
