package guard_test

import (
	"context"
	"fmt"

	"github.com/retrywise-go/retrywise/guard"
	"github.com/retrywise-go/retrywise/task"
)

func Example() {
	type order struct{ Customer string }
	invoices := 0
	invoice := guard.Tool("invoice", task.Write, func(_ context.Context, o order) (string, error) {
		invoices++
		return fmt.Sprintf("invoice %d for %s", invoices, o.Customer), nil
	})
	_, err := task.Run(context.Background(), task.Spec{}, func(ctx context.Context) error {
		for range 2 { // as a framework does when its model repeats itself
			fmt.Println(invoice(ctx, order{"Acme"}))
		}
		return nil
	})
	fmt.Println(invoices, err)
	// Output:
	// invoice 1 for Acme <nil>
	// invoice 1 for Acme <nil>
	// 1 <nil>
}
