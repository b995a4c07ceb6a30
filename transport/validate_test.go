package transport_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

func ExampleConfig_Validate() {
	fmt.Println(transport.Config{}.Validate())
	fmt.Println(transport.Config{IdleTimeout: -time.Second}.Validate())
	fmt.Println(transport.Config{Fallback: []transport.Route{{From: "api.openai.com", BaseURL: "api.groq.com"}}}.Validate())
	// Output:
	// <nil>
	// retrywise: transport.Config.IdleTimeout is negative (-1s)
	// retrywise: transport.Config.Fallback[0].BaseURL must be an http or https URL
}

func TestWhatIsNilCausesNoPanic(t *testing.T) {
	if _, stopped := transport.Stopped(nil); stopped {
		t.Error("no response holds a stop")
	}
	if (transport.Config{Observers: []task.Observer{task.Hook(nil)}}).Validate() == nil {
		t.Error("a hook with no function is valid")
	}
}
