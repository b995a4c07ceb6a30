package fallback_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/transport"
)

func ExampleRun() {
	// A fake stands in for both providers. Its first request finds the day's quota spent.
	fake := llmtest.New(llmtest.Config{Script: []llmtest.Fault{llmtest.DailyQuota(6 * time.Hour)}})
	client := &http.Client{Transport: transport.New(transport.Config{Base: fake})}

	plan := fallback.Plan{Providers: []fallback.Provider{{Name: "openai"}, {Name: "groq"}}}
	pipeline := func(ctx context.Context, p fallback.Provider) (string, error) {
		return sayHello(ctx, client, "https://"+p.Name+".example/v1")
	}
	result, err := fallback.Run(context.Background(), plan, pipeline)
	fmt.Println(result.Value, result.Provider.Name, result.FellBack, err)

	plan.Pin = "openai"
	_, err = fallback.Run(context.Background(), plan, pipeline)
	if b, ok := policy.AsBlocker(err); ok {
		fmt.Println(b.Class, "- try", b.Alternate)
	}
	fmt.Println(fake.Requests(), "requests")
	// Output:
	// Hello from the fake provider. groq true <nil>
	// quota - try groq
	// 2 requests
}

// sayHello stands for a call by any SDK that was given the client.
func sayHello(ctx context.Context, client *http.Client, baseURL string) (string, error) {
	body := strings.NewReader(`{"model":"small","input":"Say hello."}`)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, baseURL+"/responses", body)
	if err != nil {
		return "", err
	}
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if b, stopped := transport.Stopped(resp); stopped {
		return "", b
	}
	var reply struct {
		Output []struct{ Content []struct{ Text string } }
	}
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil {
		return "", err
	}
	return reply.Output[0].Content[0].Text, nil
}
