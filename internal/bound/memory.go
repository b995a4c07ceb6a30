package bound

import (
	"hash/maphash"
	"strings"
	"sync"

	"github.com/retrywise-go/retrywise/budget"
)

// A Ref stands for the ID of something that a provider stores. The zero Ref is none.
type Ref uint64

var seed = maphash.MakeSeed()

// RefOf returns the Ref of an ID.
func RefOf(id []byte) Ref {
	if len(id) == 0 {
		return 0
	}
	return Ref(maphash.Bytes(seed, id))
}

// What is forgotten past these limits is unknown again, which costs speed and never money.
const (
	maxModels = 4096
	maxRefs   = 100_000
)

// A Memory holds what replies have shown of models and of stored input. The zero value is ready, and
// it is safe for concurrent use.
type Memory struct {
	mu     sync.Mutex
	models map[Model]facts
	sizes  map[Ref]int64
}

// A Model is one model at one server.
type Model struct{ Host, Name string }

// facts are what is known of one Model. The zero facts are none.
type facts struct {
	// longest is the most output that one choice has needed.
	longest int64
	// maxOutput is the model's own limit, if a refusal has stated it.
	maxOutput int64
	// overhead is what the server added to the latest short prompt: a template, or a system prompt.
	overhead int64
	// stored is the most input that stored things have added to one call, and fetched the most that
	// one image or one call's server tools have. hasFetched is set once a reply has shown the latter.
	stored     int64
	fetched    [numFetches]int64
	hasFetched [numFetches]bool

	refusesUsage, refusesCap bool
	// doubtsUsage is set if it has refused a request for usage or a cap, without saying which.
	doubtsUsage bool
	// otherCapName is set if it wants the format's other name for a cap.
	otherCapName bool
	// exceedsCap is set if it has billed more than a cap allowed, or is known to.
	exceedsCap bool
	// silent is set if its latest whole reply had no usage.
	silent bool
	// boundBelow is set if its calls pass through another layer that keeps the same budgets.
	boundBelow bool
}

func (m *Memory) facts(of Model) facts {
	m.mu.Lock()
	defer m.mu.Unlock()
	f := m.models[of]
	f.exceedsCap = f.exceedsCap || thinksPastCaps(of.Name)
	return f
}

// thinksPastCaps reports whether a model's cap leaves out its reasoning, as xAI documents.
func thinksPastCaps(model string) bool {
	return strings.Contains(model, "grok-") && !strings.Contains(model, "non-reasoning")
}

// Exceeds reports whether a reply was billed for more output than its cap allows, by more than a miscount.
func Exceeds(limit int64, u budget.Usage) bool {
	hasParts := u.Detail != nil && len(u.Detail.Parts) > 0 // which have caps of their own
	return limit > 0 && u.Output > limit+limit/16+LeastOutput && !hasParts
}

// Distrust records that a model [Exceeds] its caller's cap. No cap bounds its calls from then on.
func (m *Memory) Distrust(of Model) { m.update(of, func(f *facts) { f.exceedsCap = true }) }

func (m *Memory) update(of Model, change func(*facts)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f, known := m.models[of]
	change(&f)
	if !known {
		m.models = withRoom(m.models, maxModels)
	}
	m.models[of] = f
}

func (m *Memory) size(of Ref) (tokens int64, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	tokens, known = m.sizes[of]
	return tokens, known
}

func (m *Memory) setSize(of Ref, tokens int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if of != 0 {
		m.sizes = withRoom(m.sizes, maxRefs)
		m.sizes[of] = tokens
	}
}

// withRoom returns m with room for one more entry, at the cost of any other.
func withRoom[K comparable, V any](m map[K]V, limit int) map[K]V {
	if m == nil {
		return map[K]V{}
	}
	for key := range m {
		if len(m) < limit {
			break
		}
		delete(m, key)
	}
	return m
}
