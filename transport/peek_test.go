package transport_test

import (
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnErrorThatNeverEndsIsStillHandedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body, server := io.Pipe()
		go func() {
			_, _ = io.WriteString(server, `{"error":{"code":"insufficient_quota"}}`)
			time.Sleep(time.Hour)
			_, _ = io.WriteString(server, " and")
			_, _ = io.WriteString(server, " more")
			_ = server.Close()
		}()
		api := &restAPI{reply: func() (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusTooManyRequests, ContentLength: -1, Body: body}, nil
		}}
		start := time.Now()
		resp, err := over(api).RoundTrip(rest(t.Context(), http.MethodGet, ""))
		if err != nil || len(api.bodies) != 1 || time.Since(start) != time.Second {
			t.Fatalf("%v after %d requests and %v", err, len(api.bodies), time.Since(start))
		}
		defer resp.Body.Close()
		if got, err := io.ReadAll(resp.Body); err != nil || string(got) != `{"error":{"code":"insufficient_quota"}} and more` {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
