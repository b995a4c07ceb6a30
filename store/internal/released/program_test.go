package released_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tmc/langchaingo/embeddings"
	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/anthropic"
	"github.com/tmc/langchaingo/llms/openai"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/langchain"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// A program is the user's code that wrote the stores. Its requests and steps must stay as they are.
type program struct {
	*testing.T
	store     resume.Store
	observers []task.Observer
	provider  *llmtest.Provider
	client    *http.Client

	seen strings.Builder // each result, on a line of its own
	ran  []string        // the steps that were not replayed

	diverged bool // the refused write was taken for a new one
}

// newProgram numbers its answers after the given word, so that no two are alike. A host with "busy"
// in its name is throttled for five minutes, which no store remembers an hour later.
func newProgram(t *testing.T, s resume.Store, word string) *program {
	p := &program{T: t, store: s}
	lost := false
	p.provider = llmtest.New(llmtest.Config{
		Answer: func(r llmtest.Request) llmtest.Answer {
			return llmtest.Answer{Text: fmt.Sprint(word, " ", r.Seq), Usage: llmtest.Usage{Input: 20, Output: 3}}
		},
		Fault: func(r llmtest.Request) llmtest.Fault {
			switch {
			case strings.Contains(r.URL.Host, "busy"):
				return llmtest.Throttle(5 * time.Minute)
			case r.URL.Host == "spent.example":
				return llmtest.DailyQuota(6 * time.Hour)
			case r.Prompt == "List the news." && !lost:
				lost = true
				return llmtest.LostReply()
			}
			return llmtest.Fault{}
		},
	})
	p.client = &http.Client{Transport: transport.New(transport.Config{Base: p.provider, Fallback: []transport.Route{
		{Name: "spare", From: "routed-busy.example", BaseURL: "https://spare.example/v1", APIKey: "fake-spare-key", Model: "small"},
	}})}
	return p
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var prices = budget.Prices{"large": {Input: 5, Output: 20}, "small": {Input: 1, Output: 4}, "vectors": {Input: 1}}

// run runs the tasks with these IDs, and notes how each ended.
func (p *program) run(ids ...string) (receipts []*task.Receipt) {
	work := map[string]func(context.Context) error{"report": p.report, "refund": p.refund, "digest": p.digest}
	team := budget.New(budget.Config{Name: "team", Store: p.store, Limits: budget.Limits{Tokens: 1e6, Prices: prices}})
	for _, id := range ids {
		spec := task.Spec{ID: id, Name: id, Store: p.store, Shared: team, Budget: budget.Limits{USD: 1, Prices: prices}, Observers: p.observers}
		receipt, err := task.Run(p.Context(), spec, work[id])
		p.note("task "+id, receipt.Outcome, err)
		if receipt.StoreError != nil {
			p.Fatal(receipt.StoreError)
		}
		receipts = append(receipts, receipt)
	}
	return receipts
}

func (p *program) note(what string, result any, err error) {
	if b, ok := policy.AsBlocker(err); ok {
		result = fmt.Sprint(result, ", stopped, ready at ", b.ReadyAt.UTC().Format(time.RFC3339), ", in doubt: ", b.Stop == policy.StopInDoubt)
	} else if err != nil {
		result = fmt.Sprint("error: ", err)
	}
	fmt.Fprintf(&p.seen, "%s: %v\n", what, result)
}

// report uses each kind of checkpoint, and ends well.
func (p *program) report(ctx context.Context) error {
	p.calls(ctx)
	p.models(ctx)
	p.step(ctx, "look up", task.ReadOnly)
	p.step(ctx, "invoice", task.Write)
	p.step(ctx, "mail", task.Keyed)
	p.refusedWrite(ctx)
	_, err := task.Each(ctx, task.Batch{Concurrency: 1}, []string{"tea", "jam", "tea"}, func(ctx context.Context, item string) error {
		p.ask(ctx, "llm.example", "Describe "+item+".", false)
		p.step(ctx, "list "+item, task.Write)
		return nil
	})
	for _, spec := range []task.Spec{{Name: "appendix"}, {ID: "index"}, {ID: "archive", Store: p.store}} {
		_, childErr := task.Run(ctx, spec, func(ctx context.Context) error {
			p.ask(ctx, "llm.example", "Write the "+spec.Name+spec.ID+".", false)
			p.step(ctx, "file "+spec.Name+spec.ID, task.Write)
			return nil
		})
		err = errors.Join(err, childErr)
	}
	return err
}

func (p *program) calls(ctx context.Context) {
	p.ask(ctx, "llm.example", "Give a title.", false)
	p.ask(ctx, "llm.example", "Give a title.", false)
	p.ask(ctx, "llm.example", "Write the opening.", true)
	p.ask(ctx, "routed-busy.example", "Check the sums.", false)
	p.ask(ctx, "routed-busy.example", "Explain the sums.", true)

	plan := fallback.Plan{Providers: []fallback.Provider{{Name: "busy.example"}, {Name: "second.example"}}}
	result, err := fallback.Run(ctx, plan, func(ctx context.Context, on fallback.Provider) (string, error) {
		outline, err := p.post(ctx, on.Name, "Outline the body.", false)
		if err != nil {
			return "", err
		}
		return p.post(ctx, on.Name, "Expand: "+outline, false)
	})
	p.note("plan", fmt.Sprint(result.Value, " on ", result.Provider.Name, " ", result.FellBack), err)
}

func (p *program) models(ctx context.Context) {
	for i, c := range []*http.Client{p.client, p.provider.Client()} {
		way := []string{"transport", "bare"}[i]
		gpt := func(host string) *openai.LLM {
			return must(openai.New(openai.WithToken("fake-key"), openai.WithModel("large"), openai.WithEmbeddingModel("vectors"),
				openai.WithBaseURL("https://"+host+"/v1"), openai.WithHTTPClient(c)))
		}
		claude := must(anthropic.New(anthropic.WithToken("fake-key"), anthropic.WithModel("small"),
			anthropic.WithBaseURL("https://claude.example/v1"), anthropic.WithHTTPClient(c)))
		alone := langchain.Model(gpt("llm.example"), langchain.ModelConfig{})
		p.generate(ctx, way+" model", alone)

		var chunks strings.Builder
		p.generate(ctx, way+" stream", alone, llms.WithStreamingFunc(func(_ context.Context, chunk []byte) error {
			chunks.Write(chunk)
			return nil
		}))
		p.note(way+" chunks", chunks.String(), nil)

		p.generate(ctx, way+" alternate", langchain.Model(gpt("model-busy.example"), langchain.ModelConfig{
			Provider: "gpt", Fallback: []langchain.Alternate{{Provider: fallback.Provider{Name: "claude"}, Model: claude}},
		}))

		embedder := langchain.Embedder(must(embeddings.NewEmbedder(gpt("llm.example"))), langchain.Limits{Name: "vectors"})
		vector, err := embedder.EmbedQuery(ctx, way)
		p.note(way+" embedding", vector, err)
	}
}

func (p *program) generate(ctx context.Context, prompt string, m llms.Model, options ...llms.CallOption) {
	resp, err := m.GenerateContent(ctx, []llms.MessageContent{llms.TextParts(llms.ChatMessageTypeHuman, prompt)}, append(options, llms.WithMaxTokens(16))...)
	if err != nil {
		p.note(prompt, nil, err)
		return
	}
	by, fellBack := langchain.AnsweredBy(resp)
	p.note(prompt, fmt.Sprintf("%s by %q %v", resp.Choices[0].Content, by, fellBack), nil)
}

// refusedWrite makes a write that is refused, and then another that takes its place.
func (p *program) refusedWrite(ctx context.Context) {
	for _, card := range []string{"expired card", "new card"} {
		result, err := task.Do(ctx, task.Step{Name: "charge", Input: card}, func(context.Context) (string, error) {
			p.ran = append(p.ran, "charge")
			if card == "expired card" {
				return "", errors.New("the card was declined")
			}
			return "paid", nil
		})
		if b, ok := policy.AsBlocker(err); ok && b.Stop == policy.StopDiverged {
			p.diverged = true
		}
		p.note("charge "+card, fmt.Sprintf("%q, failed: %v", result, err != nil), nil)
		task.Resolve(ctx, "another card")
	}
}

// refund leaves a write in doubt.
func (p *program) refund(ctx context.Context) error {
	p.ask(ctx, "llm.example", "Word the apology.", false)
	result, err := task.Do(ctx, task.Step{Name: "pay back", Input: 42}, func(context.Context) (string, error) {
		p.ran = append(p.ran, "pay back")
		return "", errors.New("HTTP 502")
	})
	p.note("pay back", result, err)
	return err
}

// digest is charged for a lost reply, and then closes a lane.
func (p *program) digest(ctx context.Context) error {
	p.ask(ctx, "news.example", "List the news.", false)
	_, err := p.post(ctx, "spent.example", "Write the digest.", false)
	return err
}

// step notes its result, which is its idempotency key.
func (p *program) step(ctx context.Context, name string, e task.Effect) {
	result, err := task.Do(ctx, task.Step{Name: name, Input: map[string]any{"order": 42}, Effect: e}, func(ctx context.Context) (string, error) {
		p.ran = append(p.ran, name)
		return task.IdempotencyKey(ctx), nil
	})
	p.note(name, result, err)
}

func (p *program) ask(ctx context.Context, host, prompt string, stream bool) {
	reply, err := p.post(ctx, host, prompt, stream)
	p.note(prompt, reply, err)
}

// post describes the reply by its headers and a hash of its bytes.
func (p *program) post(ctx context.Context, host, prompt string, stream bool) (string, error) {
	options := ""
	if stream {
		options = `"stream":true,"stream_options":{"include_usage":true},`
	}
	body := fmt.Sprintf(`{"model":"large","max_tokens":16,%s"messages":[{"role":"user","content":%q}]}`, options, prompt)
	req := must(http.NewRequestWithContext(ctx, http.MethodPost, "https://"+host+"/v1/chat/completions", strings.NewReader(body)))
	req.Header.Set("Authorization", "Bearer fake-key")
	resp, err := p.client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("status %d: %s", resp.StatusCode, reply)
	}
	sum, h := sha256.Sum256(reply), resp.Header
	return fmt.Sprintf("%x %s %q %q", sum[:8], h.Get("Content-Type"), h.Get("Retrywise-Provider"), h.Get("Retrywise-Fell-Back")), err
}
