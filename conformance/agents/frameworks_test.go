package agents

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"charm.land/fantasy"
	"charm.land/fantasy/providers/openaicompat"
	einoopenai "github.com/cloudwego/eino-ext/components/model/openai"
	"github.com/cloudwego/eino/components/tool/utils"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/flow/agent/react"
	"github.com/cloudwego/eino/schema"
	"github.com/firebase/genkit/go/ai"
	"github.com/firebase/genkit/go/genkit"
	"github.com/firebase/genkit/go/plugins/compat_oai"
	"github.com/openai/openai-go/option"
	"github.com/tmc/langchaingo/agents"
	"github.com/tmc/langchaingo/chains"
	"github.com/tmc/langchaingo/llms/openai"
	"github.com/tmc/langchaingo/tools"
)

const (
	baseURL  = "http://llm.test/v1"
	maxTurns = 50
)

// An order is the input of every tool.
type order struct {
	Item string `json:"item"`
}

type toolFunc = func(context.Context, order) (string, error)

// An agent is a framework's own loop over a model and some tools, with the framework's defaults.
type agent func(ctx context.Context, prompt string) (string, error)

// A framework makes an agent. Where it can, it runs a turn's tools at once.
type framework func(ctx context.Context, client *http.Client, stream bool, funcs map[string]toolFunc) agent

var frameworks = map[string]framework{
	"langchaingo": langchaingoAgent, "eino": einoAgent, "genkit": genkitAgent, "fantasy": fantasyAgent,
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type langchaingoTool struct {
	name string
	f    toolFunc
}

func (t langchaingoTool) Name() string        { return t.name }
func (t langchaingoTool) Description() string { return t.name }

// Call makes what it can of its input, as a tool that takes text does.
func (t langchaingoTool) Call(ctx context.Context, input string) (string, error) {
	var o order
	if json.Unmarshal([]byte(input), &o) != nil {
		o.Item = input
	}
	return t.f(ctx, o)
}

func langchaingoAgent(_ context.Context, client *http.Client, stream bool, funcs map[string]toolFunc) agent {
	var list []tools.Tool
	for name, f := range funcs {
		list = append(list, langchaingoTool{name, f})
	}
	llm := must(openai.New(openai.WithToken("key"), openai.WithBaseURL(baseURL), openai.WithHTTPClient(client)))
	executor := agents.NewExecutor(agents.NewOpenAIFunctionsAgent(llm, list), agents.WithMaxIterations(maxTurns))
	var options []chains.ChainCallOption
	if stream {
		options = append(options, chains.WithStreamingFunc(func(context.Context, []byte) error { return nil }))
	}
	return func(ctx context.Context, prompt string) (string, error) {
		return chains.Run(ctx, executor, prompt, options...)
	}
}

func einoAgent(ctx context.Context, client *http.Client, stream bool, funcs map[string]toolFunc) agent {
	var config compose.ToolsNodeConfig
	for name, f := range funcs {
		config.Tools = append(config.Tools, must(utils.InferTool(name, name, f)))
	}
	model := must(einoopenai.NewChatModel(ctx, &einoopenai.ChatModelConfig{APIKey: "key", BaseURL: baseURL, Model: "m", HTTPClient: client}))
	a := must(react.NewAgent(ctx, &react.AgentConfig{ToolCallingModel: model, ToolsConfig: config, MaxStep: 2 * maxTurns}))
	return func(ctx context.Context, prompt string) (string, error) {
		messages := []*schema.Message{schema.UserMessage(prompt)}
		if !stream {
			reply, err := a.Generate(ctx, messages)
			if err != nil {
				return "", err
			}
			return reply.Content, nil
		}
		chunks, err := a.Stream(ctx, messages)
		if err != nil {
			return "", err
		}
		defer chunks.Close()
		for text := new(strings.Builder); ; {
			chunk, err := chunks.Recv()
			if errors.Is(err, io.EOF) {
				return text.String(), nil
			} else if err != nil {
				return "", err
			}
			text.WriteString(chunk.Content)
		}
	}
}

func genkitAgent(ctx context.Context, client *http.Client, stream bool, funcs map[string]toolFunc) agent {
	plugin := &compat_oai.OpenAICompatible{
		Provider: "fake", APIKey: "key", BaseURL: baseURL, Opts: []option.RequestOption{option.WithHTTPClient(client)},
	}
	g := genkit.Init(ctx, genkit.WithPlugins(plugin))
	var list []ai.ToolRef
	for name, f := range funcs {
		list = append(list, genkit.DefineTool(g, name, name, func(ctx *ai.ToolContext, o order) (string, error) { return f(ctx, o) }))
	}
	return func(ctx context.Context, prompt string) (string, error) {
		options := []ai.GenerateOption{ai.WithModelName("fake/m"), ai.WithPrompt(prompt), ai.WithTools(list...), ai.WithMaxTurns(maxTurns)}
		if stream {
			options = append(options, ai.WithStreaming(func(context.Context, *ai.ModelResponseChunk) error { return nil }))
		}
		return genkit.GenerateText(ctx, g, options...)
	}
}

func fantasyAgent(ctx context.Context, client *http.Client, stream bool, funcs map[string]toolFunc) agent {
	var list []fantasy.AgentTool
	for name, f := range funcs {
		list = append(list, fantasy.NewParallelAgentTool(name, name, func(ctx context.Context, o order, _ fantasy.ToolCall) (fantasy.ToolResponse, error) {
			text, err := f(ctx, o)
			return fantasy.NewTextResponse(text), err
		}))
	}
	provider := must(openaicompat.New(openaicompat.WithAPIKey("key"), openaicompat.WithBaseURL(baseURL), openaicompat.WithHTTPClient(client)))
	a := fantasy.NewAgent(must(provider.LanguageModel(ctx, "m")), fantasy.WithTools(list...), fantasy.WithStopConditions(fantasy.StepCountIs(maxTurns)))
	return func(ctx context.Context, prompt string) (text string, err error) {
		var result *fantasy.AgentResult
		if stream {
			result, err = a.Stream(ctx, fantasy.AgentStreamCall{Prompt: prompt})
		} else {
			result, err = a.Generate(ctx, fantasy.AgentCall{Prompt: prompt})
		}
		if err != nil {
			return "", err
		}
		return result.Response.Content.Text(), nil
	}
}
