package classify_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/retrywise-go/retrywise/internal/classify"
)

func Example() {
	now := time.Date(2026, 4, 8, 12, 0, 0, 0, time.UTC)
	f := classify.Classifier{}.Reply(classify.Reply{
		Status: 429,
		Body:   []byte(`{"error": {"message": "Usage limit reached. Resets 6pm (Europe/Rome)."}}`),
	}, now)
	fmt.Println(f.Class, "for", f.ReadyAt.Sub(now))
	// Output: quota for 4h0m0s
}

func ExampleNamedStatus() {
	fmt.Println(classify.NamedStatus(errors.New("tool answered 503")))
	fmt.Println(classify.NamedStatus(errors.New("refund of 500 exceeds the order total")))
	// Output:
	// 503
	// 0
}
