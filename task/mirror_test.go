package task

import (
	"reflect"
	"testing"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
)

// Package scope cannot import this one, so its Config repeats a Spec. A field that it misses fails here.
func TestASpecIsCopiedWhole(t *testing.T) {
	s := Spec{
		ID: "id", Name: "name", Tenant: "tenant", Priority: 1, Timeout: 2, Budget: budget.Limits{Tokens: 3}, Shared: new(budget.Ledger),
		MaxAttempts: 4, Policy: new(policy.Table), Store: memory.New(), Lease: 5, ReplayToolCalls: true,
	}
	c := reflect.ValueOf(s.config())
	for field, value := range reflect.ValueOf(s).Fields() {
		if field.Name == "Observers" { // they stay with the task's recorder
			continue
		}
		if copied := c.FieldByName(field.Name); value.IsZero() || !copied.IsValid() || !reflect.DeepEqual(copied.Interface(), value.Interface()) {
			t.Errorf("%s is not set here, or not copied", field.Name)
		}
	}
}
