package langchain_test

import (
	"net/http"
	"testing"

	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/task"
)

func TestAWrappedModelRetriesAReplyWithNoAnswer(t *testing.T) {
	bodies := map[string]string{
		"no body":          "",
		"no choices":       `{"choices":[]}`,
		"a malformed call": `{"choices":[{"message":{"content":""},"finish_reason":"malformed_function_call"}]}`,
	}
	each2(t, routes, bodies, func(t *testing.T, route route, body string) {
		p := llmtest.New(llmtest.Config{Script: []llmtest.Fault{llmtest.Raw(http.StatusOK, nil, body)}})
		resp, _, err := askInTask(t.Context(), task.Spec{}, wrap(openAI(route(p))))
		if err != nil || resp.Choices[0].Content != llmtest.DefaultText || p.Requests() != 2 {
			t.Errorf("got %v, %v after %d requests", resp, err, p.Requests())
		}
	})
}

func TestAWrappedModelMarksAnEmptyTurn(t *testing.T) {
	each(t, routes, func(t *testing.T, route route) {
		empty := llmtest.Raw(http.StatusOK, nil, `{"choices":[{"message":{"content":""},"finish_reason":"stop"}]}`)
		m := wrap(openAI(route(llmtest.New(llmtest.Config{Script: []llmtest.Fault{empty}}))))
		for _, want := range []bool{true, false} {
			if _, r, err := askInTask(t.Context(), task.Spec{}, m); err != nil || len(r.Log) != 1 || r.Log[0].Empty != want {
				t.Errorf("got %v and\n%v", err, r)
			}
		}
	})
}
