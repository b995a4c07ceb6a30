package agents

import (
	"context"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"charm.land/fantasy"
	"charm.land/fantasy/providers/openaicompat"
	"github.com/cloudwego/eino-ext/components/model/openai"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/components/tool/utils"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/flow/agent/react"
	"github.com/cloudwego/eino/schema"
	"github.com/firebase/genkit/go/ai"
	"github.com/firebase/genkit/go/genkit"
	"github.com/firebase/genkit/go/plugins/compat_oai"
	"github.com/openai/openai-go/option"

	"github.com/retrywise-go/retrywise/guard"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

const key, name = "key", "m"

// setUps are the manual's, which leaves out the checks of errors.
var setUps = map[string]func(context.Context, *http.Client, toolFunc) error{
	"eino": func(ctx context.Context, client *http.Client, invoice toolFunc) error {
		model, err := openai.NewChatModel(ctx, &openai.ChatModelConfig{APIKey: key, Model: name, HTTPClient: client})
		must(0, err)
		bill, err := utils.InferTool("invoice", "Bills a customer.", invoice)
		must(0, err)
		tools := compose.ToolsNodeConfig{Tools: []tool.BaseTool{bill}}
		agent, err := react.NewAgent(ctx, &react.AgentConfig{ToolCallingModel: model, ToolsConfig: tools})
		must(0, err)
		_, err = agent.Generate(ctx, []*schema.Message{schema.UserMessage("Bill Acme.")})
		return err
	},
	"genkit": func(ctx context.Context, client *http.Client, invoice toolFunc) error {
		opts := []option.RequestOption{option.WithHTTPClient(client)}
		g := genkit.Init(ctx, genkit.WithPlugins(&compat_oai.OpenAICompatible{Provider: "openai", APIKey: key, Opts: opts}))
		bill := genkit.DefineTool(g, "invoice", "Bills a customer.",
			func(ctx *ai.ToolContext, o order) (string, error) { return invoice(ctx, o) })
		_, err := genkit.Generate(ctx, g, ai.WithModelName("openai/"+name), ai.WithPrompt("Bill Acme."), ai.WithTools(bill))
		return err
	},
	"fantasy": func(ctx context.Context, client *http.Client, invoice toolFunc) error {
		provider, err := openaicompat.New(openaicompat.WithAPIKey(key), openaicompat.WithHTTPClient(client))
		must(0, err)
		model, err := provider.LanguageModel(ctx, name)
		must(0, err)
		agent := fantasy.NewAgent(model, fantasy.WithTools(fantasy.NewAgentTool("invoice", "Bills a customer.",
			func(ctx context.Context, o order, _ fantasy.ToolCall) (fantasy.ToolResponse, error) {
				text, err := invoice(ctx, o)
				return fantasy.NewTextResponse(text), err
			})))
		_, err = agent.Generate(ctx, fantasy.AgentCall{Prompt: "Bill Acme."})
		return err
	},
}

// The transport's base is a fake in memory, so nothing reaches the clients' default address.
func TestTheManualsSetUpsWork(t *testing.T) {
	for framework, setUp := range setUps {
		t.Run(framework, func(t *testing.T) {
			r := &rig{T: t, calls: map[string]int{}}
			client := &http.Client{Transport: transport.New(transport.Config{Base: model("invoice a, invoice a, invoice a")})}
			invoice := guard.Tool("invoice", task.Write, r.tool("invoice", numbered))
			receipt, err := task.Run(t.Context(), resumable(), func(ctx context.Context) error { return setUp(ctx, client, invoice) })
			r.wantDone(err)
			r.wantCalls("invoice a: 1")
			if receipt.Outcome != task.Done || receipt.Writes != 1 {
				t.Errorf("the receipt is\n%v", receipt)
			}
		})
	}
}

func TestTheManualShowsThoseSetUps(t *testing.T) {
	words := func(s string) string {
		return strings.Join(strings.Fields(strings.ReplaceAll(s, "must(0, err)", "")), " ")
	}
	source := words(string(must(os.ReadFile("manual_test.go"))))
	blocks := regexp.MustCompile("(?s)run by conformance/agents -->\n```go\n(.*?)```").FindAllSubmatch(must(os.ReadFile("../../docs/agents.md")), -1)
	if len(blocks) != len(setUps) {
		t.Errorf("the manual has %d set-ups", len(blocks))
	}
	for _, block := range blocks {
		if !strings.Contains(source, words(string(block[1]))) {
			t.Errorf("no test runs\n%s", block[1])
		}
	}
}
