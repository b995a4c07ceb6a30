package langchain

import "testing"

func FuzzParseScratchpad(f *testing.F) {
	f.Add(`{"stop":["\nObservation:"],"messages":[{"content":"\nBegin!\nAction: a\nAction Input: x\nObservation: 1\n\nObservation: 1"}]}`)
	f.Add(`{"tools":[{"function":{"name":"a"}}],"messages":[{"role":"tool"},` +
		`{"role":"assistant","tool_calls":[{"function":{"name":"a"}},{"function":{"name":"a"}}]},{"role":"tool","content":"1"}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		pad, _ := parseScratchpad([]byte(body))
		if h := pad.history(); h.Circle() != nil && len(pad) < 3 {
			t.Errorf("%s is a circle", h.Label())
		}
		for _, turn := range pad {
			if len(turn.results) > max(len(turn.actions), 1) {
				t.Errorf("a turn has %d results for %d actions", len(turn.results), len(turn.actions))
			}
		}
	})
}
