package transport

import "fmt"

// Validate returns an error that names the first invalid setting, or nil. Call it at start-up, to learn
// then what each call would otherwise fail with.
func (c Config) Validate() error {
	if err := New(c).invalid; err != nil {
		return fmt.Errorf("retrywise: transport.Config.%w", err)
	}
	return nil
}
