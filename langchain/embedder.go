package langchain

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tmc/langchaingo/embeddings"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/task"
)

// Embedder returns e under the retry loop, as [Model] does for a model. It never falls back, because
// the vectors of two models cannot be compared. Embedders report no usage, so one that does not send
// through the transport is charged an estimate.
//
// Each batch of an embedder from embeddings.NewEmbedder is a call of its own, so a retry or a resumed
// run sends only the batches that have not finished.
func Embedder(e embeddings.Embedder, l Limits) embeddings.Embedder {
	l.Name = cmp.Or(l.Name, firstText(e, embeddingModelPaths...), fmt.Sprintf("%T", e))
	out := &embedder{inner: e, meter: newMeter(l), invalid: l.validate()}
	if e == nil {
		out.invalid = errors.New("has no embedder to wrap")
	}
	return out
}

// Where langchaingo's embedders keep the name of their model: OpenAI's, Google's, Ollama's, and the rest.
var embeddingModelPaths = []string{
	"client.client.EmbeddingModel", "client.opts.DefaultEmbeddingModel", "client.options.model", "Model", "ModelID",
}

type embedder struct {
	inner   embeddings.Embedder
	meter   *meter
	invalid error
}

func (e *embedder) EmbedQuery(ctx context.Context, text string) ([]float32, error) {
	vectors, err := e.call(ctx, "query", []string{text}, func(ctx context.Context) ([][]float32, error) {
		vector, err := e.inner.EmbedQuery(ctx, text)
		return [][]float32{vector}, err
	})
	if err != nil {
		return nil, err
	}
	return vectors[0], nil
}

func (e *embedder) EmbedDocuments(ctx context.Context, texts []string) ([][]float32, error) {
	size := max(len(texts), 1)
	if batched, ok := e.inner.(*embeddings.EmbedderImpl); ok && batched.BatchSize > 0 {
		size = batched.BatchSize
	}
	all := make([][]float32, 0, len(texts))
	for batch := range slices.Chunk(texts, size) {
		vectors, err := e.call(ctx, "documents", batch, func(ctx context.Context) ([][]float32, error) {
			return e.inner.EmbedDocuments(ctx, slices.Clone(batch)) // it may rewrite them
		})
		if err != nil {
			return nil, err
		}
		all = append(all, vectors...)
	}
	return all, nil
}

func (e *embedder) call(ctx context.Context, kind string, texts []string, embed func(context.Context) ([][]float32, error)) ([][]float32, error) {
	if e.invalid != nil {
		return nil, invalid("langchain.Limits: " + e.invalid.Error())
	}
	t := &embedding{embed: embed, count: len(texts)}
	e.meter.aim(&t.metered, e.meter.name, "embeddings", map[string][]string{kind: texts})
	t.Sender, t.Checkpoint, t.NoOutput = t, t, true
	for _, text := range texts {
		t.Input += estimateText(text)
		t.bytes += int64(len(text))
	}
	ctx = task.WithObservers(ctx, e.meter.limits.Observers...)
	outcome, err := loop.Run(ctx, loop.Call{Kind: loop.Embedding, Effect: writes.ReadOnly, Targets: &t.Target})
	last := answerOf[[][]float32](outcome)
	if err != nil {
		return nil, t.explain(err, last.err, outcome.Covered)
	}
	return last.value, nil
}

// An embedding is the target of one batch.
type embedding struct {
	metered
	embed func(context.Context) ([][]float32, error)
	count int
	bytes int64
}

// Match takes any embedding below for this one, since an embedder runs no code of the caller's.
func (*embedding) Match(inner *loop.Target) loop.Match {
	if inner.NoOutput {
		return loop.Same
	}
	return loop.Other
}

func (*embedding) Relays() bool { return false }

func (t *embedding) Send(a *loop.Attempt) loop.Result {
	ctx, cancel := limited(a)
	defer cancel()
	a.HandDown(t)
	vectors, err := t.embed(ctx)
	if err == nil && len(vectors) != t.count {
		err = fmt.Errorf("the embedder gave %d vectors for %d texts", len(vectors), t.count)
	}
	r := loop.Result{Charge: loop.Estimated, Usage: budget.Usage{Input: t.Input}}
	if err != nil {
		r = t.failed(ctx, err)
	} else if !a.Covered() && a.Saves() {
		r.Output = encode(vectors)
	}
	r.Reply = &answer[[][]float32]{vectors, r.Err}
	return r
}

func (t *embedding) Replay(output []byte) (loop.Result, bool) {
	saved := new(answer[[][]float32])
	return loop.Result{Reply: saved}, json.Unmarshal(output, &saved.value) == nil && len(saved.value) == t.count
}
