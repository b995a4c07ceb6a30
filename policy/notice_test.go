package policy_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

func TestANoticeIsWhatServeHTTPSends(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, b := range []*policy.Blocker{
			{Stop: policy.StopInDoubt},
			{Stop: policy.StopWait, Class: policy.Quota, ReadyAt: time.Now().Add(5 * time.Hour), Alternate: "b", AlternateLabel: "two\n\nlines"},
		} {
			w, n := httptest.NewRecorder(), policy.NoticeOf(fmt.Errorf("wrapped: %w", b))
			b.ServeHTTP(w, nil)
			event, err := json.Marshal(n)
			if err != nil || string(event)+"\n" != w.Body.String() || strings.Contains(string(event), "\n") {
				t.Errorf("the event is %s, %v, and the body %s", event, err, w.Body)
			}
			read := policy.Notice{Status: w.Code}
			if err := json.Unmarshal(event, &read); err != nil || read != n {
				t.Errorf("read %+v, %v; want %+v", read, err, n)
			}
		}
	})
}

func TestNoticeOfAnErrorThatIsNoStop(t *testing.T) {
	for err, status := range map[error]int{
		errors.New("secret"): http.StatusInternalServerError,
		fmt.Errorf("secret: %w", context.DeadlineExceeded): http.StatusGatewayTimeout,
	} {
		if n := policy.NoticeOf(err); n.Status != status || n.Message == "" || strings.Contains(n.Message, "secret") {
			t.Errorf("%v gave %+v", err, n)
		}
	}
}

// A stream that has sent its headers ends with the stop as an event.
func ExampleNoticeOf() {
	var err error = &policy.Blocker{Stop: policy.StopTerminal, Class: policy.Truncated}

	data, _ := json.Marshal(policy.NoticeOf(err))
	fmt.Printf("event: stop\ndata: %s\n\n", data)
	// Output:
	// event: stop
	// data: {"scope":null,"message":"The answer was cut short. Please try again.","ready_at":null,"alternate":null,"alternate_label":null}
}
