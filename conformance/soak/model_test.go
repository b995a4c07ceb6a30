package soak_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/task"
)

var (
	allFaults = llmtest.Faults()
	// closingFaults close a lane, and passingFaults are the rest.
	closingFaults = slices.DeleteFunc(slices.Clone(allFaults), func(f llmtest.Fault) bool { return !closes(f) })
	passingFaults = slices.DeleteFunc(slices.Clone(allFaults), closes)
)

func closes(f llmtest.Fault) bool {
	return f == llmtest.EmptyBalance() || strings.HasPrefix(f.String(), llmtest.DailyQuota(0).String())
}

// fault is the provider's choice of what goes wrong with a request.
func (w *world) fault(req llmtest.Request) (f llmtest.Fault) {
	w.arrived(req.Header, func(s *send) {
		switch d := s.dice(); {
		case s.key != lastingKey && d.percent(10):
			f = pick(d, closingFaults)
		case d.percent(30):
			f = pick(d, passingFaults)
		}
		s.arrivals++
		s.fault, s.streamed = f, req.Stream
		if s.blocked = f == llmtest.ContentRefusal() && req.Format == llmtest.Gemini; s.blocked {
			s.refusals.Store(s.tag, true)
		}
	})
	return f
}

func (w *world) answer(req llmtest.Request) (a llmtest.Answer) {
	w.arrived(req.Header, func(s *send) {
		d := diceFor(s.id)
		s.billed = llmtest.Usage{Input: 5 + d.Int64N(20), Output: 5 + d.Int64N(40)}
		a = llmtest.Answer{Text: answerText(s.tag, req.Header.Get(sendHeader)), Usage: s.billed}
		if req.MaxTokens > 0 { // a budget's cap may cut it
			s.billed.Output = min(s.billed.Output, req.MaxTokens)
		}
	})
	return a
}

// answerText names its call and, in every word, its send. So an answer that was cut, spliced from
// two attempts or meant for another call can be told from its text alone.
func answerText(tag, id string) string {
	return fmt.Sprintf("%[2]s a%[2]s b%[2]s c%[2]s %[1]s!", tag, id)
}

// wantWhole checks a text that a client has given its caller with no error.
func (c *call) wantWhole(client, text string) {
	if _, refused := c.refusals.Load(c.tag); refused && text == "" {
		c.counts.add("model calls answered with Gemini's refusal", 1)
		return
	}
	if id, _, _ := strings.Cut(text, " "); text != answerText(c.tag, id) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.errorf("partial answer: %s gave %q as the answer to %s, after %v", client, text, c.tag, c.sends)
		return
	}
	c.counts.add("model calls that succeeded", 1)
	c.counts.add("answers from "+client, 1)
}

// ask makes the model call, through an SDK or with net/http alone.
func (c *call) ask(ctx context.Context, d dice) error {
	c.made.Add(1)
	streams := d.percent(50)
	if d.percent(15) {
		return c.askCarelessly(c.in(ctx), d, streams)
	}
	client := pick(d, c.site.sdks)
	ask := client.Call
	if streams {
		ask = client.Stream
	}
	if client.NoContext {
		c.tasked = false
		c.live.Store(c.tag, c)
		defer c.live.Delete(c.tag)
	}
	once := func(ctx context.Context) (string, error) {
		a, err := ask(c.in(ctx), "Answer "+c.tag)
		return a.Text, err
	}
	var text string
	var err error
	if d.percent(10) {
		text, err = task.Do(ctx, task.Step{Name: "around " + c.tag, Effect: task.ReadOnly}, once)
	} else {
		text, err = once(ctx)
	}
	switch {
	case err != nil:
	case streams && ctx.Err() != nil && client.Name == clients.LangchainOpenAI.Name:
		// It stops reading when its context ends, and drops any error. Only langchain.Model can tell.
		c.counts.add("streams that bare lc-openai ended by itself, with no error", 1)
	default:
		c.wantWhole(client.Name, text)
	}
	return err
}

// askCarelessly treats the reply's body in one of the ways that programs should not.
func (c *call) askCarelessly(ctx context.Context, d dice, streams bool) error {
	manner := d.IntN(5)
	body := fmt.Sprintf(`{"model":"m","max_tokens":64,"stream":%t,"stream_options":{"include_usage":true},`+
		`"messages":[{"role":"user","content":"Answer %s"}]}`, streams, c.tag)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.site.models+"/v1/chat/completions", strings.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return err
	}
	switch manner {
	case 0:
		c.counts.add("bodies never read or closed", 1)
		return nil
	case 1:
		c.counts.add("bodies read in part and never closed", 1)
		_, err = resp.Body.Read(make([]byte, 1+d.IntN(400)))
		return err
	case 2:
		c.counts.add("bodies closed unread", 1)
		return resp.Body.Close()
	case 3:
		c.counts.add("bodies closed during a read", 1)
		defer time.AfterFunc(d.moment()/50, func() { resp.Body.Close() }).Stop()
	default:
		c.counts.add("bodies read and never closed", 1)
	}
	data, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode == http.StatusOK {
		c.wantWhole("net/http", chatText(string(data)))
	}
	return err
}

// chatText returns the text of an OpenAI chat reply or stream, and skips what it cannot read.
func chatText(body string) (text string) {
	for part := range strings.SplitSeq(body, "data: ") {
		var reply struct {
			Choices []struct{ Message, Delta struct{ Content string } }
		}
		if json.Unmarshal([]byte(part), &reply) == nil && len(reply.Choices) > 0 {
			text += reply.Choices[0].Message.Content + reply.Choices[0].Delta.Content
		}
	}
	return text
}
