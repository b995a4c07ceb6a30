package money_test

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"
	goopenai "github.com/sashabaranov/go-openai"
	"github.com/tmc/langchaingo/llms"
	lcopenai "github.com/tmc/langchaingo/llms/openai"
	"google.golang.org/genai"

	"github.com/retrywise-go/retrywise/budget"
	sdks "github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/langchain"
)

// An asker makes one call, and reports whether the answer says that it was cut.
type asker func(context.Context) (cut bool, err error)

// An endpoint also has its process's ledger.
type endpoint struct {
	sdks.Endpoint
	ledger *budget.Ledger
}

// A caller sets up a client. limit is its own cap, or 0.
type caller func(e endpoint, limit int64) asker

func chat(n int64, streams bool, leavesAfter int) caller {
	return func(e endpoint, limit int64) asker {
		c := sdks.NewOpenAI(e.Endpoint)
		p := openai.ChatCompletionNewParams{Model: e.Model, N: openai.Int(n), Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Think.")}}
		if limit > 0 {
			p.MaxCompletionTokens = openai.Int(limit)
		}
		return func(ctx context.Context) (cut bool, _ error) {
			if !streams {
				r, err := c.Chat.Completions.New(ctx, p)
				return err == nil && r.Choices[0].FinishReason != "stop", err
			}
			s := c.Chat.Completions.NewStreaming(ctx, p)
			defer func() { _ = s.Close() }()
			for read := 0; read < leavesAfter && s.Next(); read++ {
				cut = cut || s.Current().Choices[0].FinishReason == "length" // this panics on a chunk of usage
			}
			return cut, s.Err()
		}
	}
}

func respond(p responses.ResponseNewParams) caller {
	return func(e endpoint, limit int64) asker {
		c, p := sdks.NewOpenAI(e.Endpoint), p
		if p.Model, p.Input.OfString = e.Model, openai.String("Think."); limit > 0 {
			p.MaxOutputTokens = openai.Int(limit)
		}
		return func(ctx context.Context) (bool, error) {
			r, err := c.Responses.New(ctx, p)
			if err == nil && r.Status == "queued" {
				r, err = c.Responses.Get(ctx, r.ID, responses.ResponseGetParams{})
			}
			return err == nil && r.Status != "completed", err
		}
	}
}

func goOpenAI(e endpoint, limit int64) asker {
	config := goopenai.DefaultConfig(e.Key)
	config.BaseURL, config.HTTPClient = e.URL+"/v1", e.HTTP
	c, p := goopenai.NewClientWithConfig(config), goopenai.ChatCompletionRequest{Model: e.Model, MaxTokens: int(limit)}
	p.Messages = []goopenai.ChatCompletionMessage{{Role: "user", Content: "Think."}}
	return func(ctx context.Context) (bool, error) {
		s, err := c.CreateChatCompletionStream(ctx, p)
		if err != nil {
			return false, err
		}
		defer func() { _ = s.Close() }()
		for { // it stops at the finish reason, as many programs do
			if chunk, err := s.Recv(); err != nil || chunk.Choices[0].FinishReason != "" {
				return err == nil && chunk.Choices[0].FinishReason != "stop", err
			}
		}
	}
}

func claude(leavesAfter int) caller {
	return func(e endpoint, limit int64) asker {
		c, p := sdks.NewAnthropic(e.Endpoint), anthropic.MessageNewParams{Model: e.Model, MaxTokens: limit}
		if p.Messages = append(p.Messages, anthropic.NewUserMessage(anthropic.NewTextBlock("Think."))); limit == 0 {
			p.MaxTokens = 21_000
		}
		return func(ctx context.Context) (bool, error) {
			s := c.Messages.NewStreaming(ctx, p)
			defer func() { _ = s.Close() }()
			for read := 0; read < leavesAfter && s.Next(); {
				read++
			}
			return false, s.Err()
		}
	}
}

func gemini(n int32, leaves bool) caller {
	return func(e endpoint, limit int64) asker {
		c, err := sdks.NewGenAI(e.Endpoint)
		return func(ctx context.Context) (cut bool, _ error) {
			if err != nil {
				return false, err
			}
			config := &genai.GenerateContentConfig{CandidateCount: n, MaxOutputTokens: int32(limit)} //nolint:gosec // it is small
			for r, err := range c.Models.GenerateContentStream(ctx, e.Model, genai.Text("Think."), config) {
				if err != nil || leaves {
					return false, err
				}
				cut = r.Candidates[0].FinishReason != genai.FinishReasonStop
			}
			return cut, nil
		}
	}
}

func cancelled(c caller) caller {
	return func(e endpoint, limit int64) asker {
		ask, calls := c(e, limit), new(atomic.Int64)
		return func(ctx context.Context) (bool, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			if calls.Add(1)%3 == 0 {
				defer time.AfterFunc(time.Second, cancel).Stop()
			}
			cut, err := ask(ctx)
			if errors.Is(err, context.Canceled) {
				return false, nil
			}
			return cut, err
		}
	}
}

func wrapped(options ...llms.CallOption) caller {
	return func(e endpoint, limit int64) asker {
		llm, err := lcopenai.New(lcopenai.WithToken(e.Key), lcopenai.WithModel(e.Model), lcopenai.WithBaseURL(e.URL+"/v1"), lcopenai.WithHTTPClient(e.HTTP))
		m := langchain.Model(llm, langchain.ModelConfig{Limits: langchain.Limits{Budget: e.ledger}})
		options := append([]llms.CallOption{llms.WithMaxTokens(int(limit))}, options...)
		return func(ctx context.Context) (bool, error) {
			r, failed := m.GenerateContent(ctx, []llms.MessageContent{llms.TextParts(llms.ChatMessageTypeHuman, "Think.")}, options...)
			return failed == nil && r.Choices[0].StopReason != "stop", errors.Join(err, failed)
		}
	}
}
