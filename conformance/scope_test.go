package conformance_test

import (
	"encoding/base32"
	"encoding/binary"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/transport"
)

func TestAWorkspaceHasItsOwnSpendingCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := llmtest.New(once(llmtest.EmptyBalance()))
		sdk := clients.NewAnthropic(paced(p, 0))
		in := func(workspace string) error {
			params := messageParams(prompt)
			params.WorkspaceID = anthropic.String(workspace)
			_, err := sdk.Messages.New(t.Context(), params)
			return err
		}
		wantStop(t, in("spent"), policy.StopTerminal, policy.Billing, 1)
		if err := in("other"); err != nil {
			t.Error(err)
		}
		wantStop(t, in("spent"), policy.StopTerminal, policy.Billing, 0)
	})
}

func TestFastModeHasItsOwnLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sdk := clients.NewAnthropic(paced(llmtest.New(once(llmtest.Throttle(time.Minute))), 0))
		start, fast := time.Now(), make(chan error)
		go func() { fast <- message(t.Context(), sdk, option.WithJSONSet("speed", "fast"))(prompt) }()
		synctest.Wait()
		if err := message(t.Context(), sdk, option.WithJSONSet("speed", "standard"))(prompt); err != nil || time.Since(start) > 0 {
			t.Errorf("a standard call: %v, after %v", err, time.Since(start))
		}
		if err := <-fast; err != nil {
			t.Error(err)
		}
	})
}

// sessionKey returns a fake access key of a role in an AWS account.
func sessionKey(account, session uint64) string {
	bits := binary.BigEndian.AppendUint64(nil, 1<<63|account<<23|session)
	return "ASIA" + base32.StdEncoding.EncodeToString(append(bits, 0, 0))
}

func TestMachinesThatAssumeOneRoleShareALane(t *testing.T) {
	// A store shares a lane's limits by its key, so each machine must make the same one.
	laneOf := func(key string) pace.Key {
		rt := transport.New(transport.Config{Base: llmtest.New(llmtest.Config{})})
		if err := converse(t.Context(), clients.NewBedrock(clients.Endpoint{HTTP: rt.Client(), URL: inMemory, Key: key}))(prompt); err != nil {
			t.Fatal(err)
		}
		return rt.Lanes()[0].Key
	}
	first := laneOf(sessionKey(111122223333, 0))
	for _, session := range []uint64{1, 0x555555, 0x7fffff} {
		if key := laneOf(sessionKey(111122223333, session)); key != first {
			t.Errorf("one machine has the lane %v, and another %v", first, key)
		}
	}
	if laneOf(sessionKey(111122223332, 0)) == first {
		t.Error("two accounts share a lane")
	}
}

func TestServerHeldStateTakesNoRoute(t *testing.T) {
	for state, routed := range map[string]bool{
		`{"metadata":{"user_id":"u"}}`:                                 true,
		`{"thread":{"type":"create"}}`:                                 false,
		`{"thread":{"type":"continue","previous_message_id":"msg_1"}}`: false,
		`{"fallback_credit_token":"t"}`:                                false,
		`{"container":"c"}`:                                            false,
	} {
		synctest.Test(t, func(t *testing.T) {
			p := llmtest.New(once(llmtest.DailyQuota(time.Hour)))
			rt := transport.New(transport.Config{Base: p, Fallback: []transport.Route{
				{From: "provider.invalid:80", BaseURL: "http://spare.invalid", APIKey: "sk-fake-spare"},
			}})
			sdk := clients.NewAnthropic(clients.Endpoint{HTTP: rt.Client(), URL: inMemory, Key: apiKey})
			var options []option.RequestOption
			for name, value := range gjson.Parse(state).Map() {
				options = append(options, option.WithJSONSet(name, value.Value()))
			}
			err := message(t.Context(), sdk, options...)(prompt)
			if (err == nil) != routed || (p.Requests() == 2) != routed {
				t.Errorf("%s: %d requests, and %v", state, p.Requests(), err)
			}
		})
	}
}
