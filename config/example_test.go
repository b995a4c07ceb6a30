package config_test

import (
	"context"
	"fmt"
	"log"

	"github.com/retrywise-go/retrywise/config"
)

func ExampleLoad() {
	settings, err := config.Load(context.Background(), "testdata/small.yaml")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = settings.Close() }()
	// transport.New takes settings.Transport.
	fmt.Println(settings.Transport.Pace.RequestsPerMinute, settings.Transport.FirstOutputTimeout)

	_, err = config.Load(context.Background(), "testdata/mistake.yaml")
	fmt.Println(err)
	// Output:
	// 500 30s
	// testdata/mistake.yaml:2: timeouts.first_output: must be a duration, such as 500ms, 30s or 2m
}
