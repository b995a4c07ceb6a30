package policy

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/internal/classify"
)

// Package classify cannot import this one, so each has a Failure. A field that only one gains fails here.
func TestAFailureIsCopiedWhole(t *testing.T) {
	f := classify.Failure{
		Class: classify.Quota, Rule: "rule", Status: 429, Code: "code", ReadyAt: noon, ReadySource: "source",
		Limit:      classify.Limit{Unit: classify.Tokens, Amount: 5, Window: time.Hour},
		SharedPool: true, Narrow: true, Unsure: true, Silent: true, Unsent: true, NoModel: true,
	}
	for field, value := range reflect.ValueOf(f).Fields() {
		if value.IsZero() {
			t.Errorf("this test does not set %s", field.Name)
		}
	}
	if got, want := fmt.Sprintf("%+v", failureFrom(f)), fmt.Sprintf("%+v", f); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
