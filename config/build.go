package config

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
	"github.com/retrywise-go/retrywise/store/redis"
	"github.com/retrywise-go/retrywise/store/sqlite"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// A builder turns a decoded file into Settings.
type builder struct {
	*Settings
	*decoder
	folder string
}

// build opens nothing until all that can be checked has been.
func (b *builder) build(ctx context.Context, f *file) error {
	b.Transport = transportOf(f)
	if err := b.Transport.Validate(); err != nil {
		return b.fault(settingAtFault(err), errors.Unwrap(err))
	}
	if err := b.prices(&f.Prices); err != nil {
		return err
	}
	ledger, budgetErr := b.budget(f.Budget)
	if err := cmp.Or(budgetErr, b.serve(&f.Serve)); err != nil {
		return err
	}
	if f.Store != nil {
		s, err := b.openStore(ctx, f.Store)
		if err != nil {
			return b.fault("store", err)
		}
		b.open = append(b.open, s)
		b.Store, b.Transport.Store, ledger.Store, b.Serve.TaskBudget.Store = s, s, s, s
	}
	if f.Budget != nil || b.Prices != nil { // a transport's prices are those of its budget
		b.Transport.Budget = budget.New(ledger)
		if err := b.Transport.Budget.Validate(); err != nil {
			return b.fault("budget", err)
		}
	}
	return b.fault("journal", b.openJournal(f.Journal))
}

var poolEntry = regexp.MustCompile(`^Pools\[\d+\](\.Members\[\d+\])?`)

// settingAtFault places an error of the transport's own check. What the decoder leaves to that is
// how pools and their members agree with each other.
func settingAtFault(err error) string {
	return strings.ToLower(poolEntry.FindString(errors.Unwrap(err).Error()))
}

func transportOf(f *file) transport.Config {
	c := transport.Config{
		Policy: tableOf(&f.Policy), RetryRatio: f.Policy.RetryRatio,
		Pace: pace.Limits(f.Limits), PaceFor: limitsOf(f.Lanes),
		OutputCap: int64(f.OutputCap), WholeStreams: f.WholeStreams,
		FirstOutputTimeout: time.Duration(f.Timeouts.FirstOutput), IdleTimeout: time.Duration(f.Timeouts.Idle),
		HedgeAfter:       time.Duration(f.Timeouts.HedgeAfter),
		FallbackOnOutage: f.Fallback.OnOutage, FallbackOnOverflow: f.Fallback.OnOverflow,
		FallbackOnAuth: f.Fallback.OnAuth, FallbackOnMissingModel: f.Fallback.OnMissingModel,
	}
	if after := f.Fallback.After; after != nil { // the transport's 0 is its default, and the file's is no wait
		c.FallbackAfter = cmp.Or(time.Duration(*after), -1)
	}
	for _, p := range f.Pools {
		pool := transport.Pool{Host: string(p.Host), ForModel: p.ForModel}
		for _, m := range p.Members {
			pool.Members = append(pool.Members, transport.Member{
				Name: m.Name, APIKey: string(m.APIKey), BaseURL: string(m.BaseURL), Model: m.Model, Weight: m.Weight, Pace: pace.Limits(m.Limits),
			})
		}
		c.Pools = append(c.Pools, pool)
	}
	for _, r := range f.Fallback.Routes {
		c.Fallback = append(c.Fallback, transport.Route{
			Name: r.Name, From: string(r.From), BaseURL: string(r.BaseURL), APIKey: string(r.APIKey),
			Model: r.Model, ForModel: r.ForModel, Can: fallback.Capabilities(r.Can),
		})
	}
	return c
}

func tableOf(p *policySection) policy.Table {
	t := policy.Table{MaxWait: time.Duration(p.MaxWait), Rows: map[policy.Class]policy.Row{}}
	for c, r := range p.Rows {
		t.Rows[policy.Class(c)] = policy.Row{Attempts: r.Attempts, Backoff: time.Duration(r.Backoff), MaxBackoff: time.Duration(r.MaxBackoff)}
	}
	for _, r := range p.Rules {
		t.Rules = append(t.Rules, policy.Rule{
			Name: r.Name, Class: policy.Class(r.Class), Host: string(r.Host), Statuses: r.Statuses, Codes: r.Codes,
			Text: r.Text.compiled, SharedPool: r.SharedPool, Narrow: r.Narrow,
		})
	}
	return t
}

// limitsOf gives a lane the limits of the first entry that matches it.
func limitsOf(lanes []lane) func(pace.Key) pace.Limits {
	if len(lanes) == 0 {
		return nil
	}
	return func(k pace.Key) pace.Limits {
		for _, l := range lanes {
			hostMatches := l.Host == "" || strings.EqualFold(string(l.Host), k.Host)
			if hostMatches && (l.Model == "" || l.Model == k.Model) {
				return pace.Limits(l.limits)
			}
		}
		return pace.Limits{}
	}
}

func (b *builder) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(b.folder, name)
}

func (b *builder) prices(p *prices) (err error) {
	if p.File != "" {
		if b.Prices, err = budget.LoadPrices(b.path(p.File)); err != nil {
			return b.fault("prices.file", err)
		}
	} else if len(p.Models) > 0 {
		b.Prices = budget.Prices{}
	}
	for model, m := range p.Models {
		b.Prices[model] = budget.Price{
			Input: m.Input, Output: m.Output, CacheRead: m.CacheRead, CacheWrite: m.CacheWrite, Reasoning: m.Reasoning,
			MaxInput: m.MaxInput, MaxOutput: m.MaxOutput,
		}
	}
	return nil
}

// noRepairShare is the default in a file, whose reader may have no repair pass to unlock one.
const noRepairShare = -1

func (b *builder) limits(name string, c caps) (budget.Limits, error) {
	if c.USD > 0 && len(b.Prices) == 0 {
		return budget.Limits{}, b.fault(name+".usd", errors.New("needs prices, or every call would be refused"))
	}
	return budget.Limits{Tokens: c.Tokens, USD: c.USD, RepairShare: noRepairShare, Prices: b.Prices}, nil
}

func (b *builder) budget(s *budgetSection) (budget.Config, error) {
	s = cmp.Or(s, &budgetSection{})
	limits, err := b.limits("budget", s.caps)
	limits.RepairShare, limits.Exempt = cmp.Or(s.RepairShare, noRepairShare), s.Exempt
	perTenant, tenantErr := b.tenants(s)
	return budget.Config{
		Name: cmp.Or(s.Name, "default"), Limits: limits, PerTenant: perTenant, Window: budget.Window(s.Window), Zone: s.Zone.location,
	}, cmp.Or(err, tenantErr)
}

func (b *builder) tenants(s *budgetSection) (_ func(string) budget.Limits, err error) {
	if s.Tenants == nil && s.OtherTenants == nil {
		return nil, nil
	}
	named := map[string]budget.Limits{}
	for _, name := range slices.Sorted(maps.Keys(s.Tenants)) {
		if named[name], err = b.limits("budget.tenants."+name, s.Tenants[name]); err != nil {
			return nil, err
		}
	}
	others, err := b.limits("budget.other_tenants", *cmp.Or(s.OtherTenants, &caps{}))
	return func(tenant string) budget.Limits {
		if limits, ok := named[tenant]; ok {
			return limits
		}
		return others
	}, err
}

type openStore interface {
	resume.Store
	io.Closer
}

func (b *builder) openStore(ctx context.Context, s *store) (openStore, error) {
	if s.SQLite != "" {
		return sqlite.Open(b.path(s.SQLite))
	}
	return redis.Open(ctx, string(s.RedisURL), redis.Config{Prefix: s.Prefix, AcceptLoss: s.AcceptLoss})
}

func (b *builder) openJournal(name string) error {
	if name == "" {
		return nil
	}
	f, err := os.OpenFile(b.path(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	b.open = append(b.open, f)
	b.Transport.Observers = append(b.Transport.Observers, task.NewJournal(f))
	return nil
}
