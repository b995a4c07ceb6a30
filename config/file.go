package config

import (
	"errors"
	"slices"
)

// A file is the whole of the format. [decoder] says what the tags mean.
type file struct {
	Policy       policySection   `setting:"policy"`
	Limits       limits          `setting:"limits"`
	Lanes        []lane          `setting:"lanes"`
	Timeouts     timeouts        `setting:"timeouts"`
	WholeStreams bool            `setting:"whole_streams"`
	OutputCap    int32           `setting:"output_cap"`
	Pools        []pool          `setting:"pools"`
	Fallback     fallbackSection `setting:"fallback"`
	Budget       *budgetSection  `setting:"budget"`
	Prices       prices          `setting:"prices"`
	Store        *store          `setting:"store"`
	Journal      string          `setting:"journal"`
	Serve        serve           `setting:"serve"`
}

type policySection struct {
	MaxWait    duration      `setting:"max_wait,positive"`
	RetryRatio float64       `setting:"retry_ratio,positive"`
	Rows       map[class]row `setting:"rows"`
	Rules      []rule        `setting:"rules"`
}

type row struct {
	Attempts   int      `setting:"attempts,positive"`
	Backoff    duration `setting:"backoff,positive"`
	MaxBackoff duration `setting:"max_backoff,positive"`
}

type rule struct {
	Name       string   `setting:"name,required"`
	Class      class    `setting:"class,required"`
	Host       host     `setting:"host"`
	Statuses   []int    `setting:"statuses"`
	Codes      []string `setting:"codes"`
	Text       pattern  `setting:"text"`
	SharedPool bool     `setting:"shared_pool"`
	Narrow     bool     `setting:"narrow"`
}

func (r *rule) check() error {
	if len(r.Host)+len(r.Statuses)+len(r.Codes) == 0 && r.Text.compiled == nil {
		return errors.New("needs host, statuses, codes or text, or it would match every failure")
	}
	if slices.ContainsFunc(r.Statuses, func(status int) bool { return status < 200 || status > 599 }) {
		return errors.New("statuses must be from 200 to 599")
	}
	return nil
}

// limits has the fields of pace.Limits.
type limits struct {
	RequestsPerMinute int `setting:"requests_per_minute"`
	TokensPerMinute   int `setting:"tokens_per_minute"`
	RequestsPerDay    int `setting:"requests_per_day"`
	InFlight          int `setting:"in_flight"`
	MaxQueue          int `setting:"max_queue"`
}

type lane struct {
	Host  host   `setting:"host"`
	Model string `setting:"model"`
	limits
}

func (l *lane) check() error {
	if l.Host == "" && l.Model == "" {
		return errors.New("needs host or model; limits for every lane go under limits")
	}
	return nil
}

type timeouts struct {
	FirstOutput duration   `setting:"first_output,positive"`
	Idle        duration   `setting:"idle,positive"`
	HedgeAfter  hedgeAfter `setting:"hedge_after,positive"`
}

type pool struct {
	Host     host     `setting:"host,required"`
	ForModel string   `setting:"for_model"`
	Members  []member `setting:"members,required"`
}

type member struct {
	Name    string  `setting:"name"`
	APIKey  secret  `setting:"api_key_env"`
	BaseURL baseURL `setting:"base_url"`
	Model   string  `setting:"model"`
	Weight  int     `setting:"weight,positive"`
	Limits  limits  `setting:"limits"`
}

type fallbackSection struct {
	OnOutage       bool      `setting:"on_outage"`
	OnOverflow     bool      `setting:"on_overflow"`
	OnAuth         bool      `setting:"on_auth"`
	OnMissingModel bool      `setting:"on_missing_model"`
	After          *duration `setting:"after"`
	Routes         []route   `setting:"routes"`
}

type route struct {
	Name     string       `setting:"name"`
	From     host         `setting:"from,required"`
	BaseURL  baseURL      `setting:"base_url,required"`
	APIKey   secret       `setting:"api_key_env"`
	Model    string       `setting:"model"`
	ForModel string       `setting:"for_model"`
	Can      capabilities `setting:"can"`
}

// capabilities has the fields of fallback.Capabilities.
type capabilities struct {
	StrictOutput bool `setting:"strict_output"`
	Tools        bool `setting:"tools"`
	Images       bool `setting:"images"`
}

// caps refuse 0, which would read as "spend nothing" and mean "no cap".
type caps struct {
	Tokens int64   `setting:"tokens,positive"`
	USD    float64 `setting:"usd,positive"`
}

func (c *caps) check() error {
	if *c == (caps{}) {
		return errors.New("needs tokens or usd")
	}
	return nil
}

type budgetSection struct {
	Name string `setting:"name"`
	caps
	Window      window   `setting:"window"`
	Zone        zone     `setting:"zone"`
	RepairShare float64  `setting:"repair_share"`
	Exempt      []string `setting:"exempt"`

	Tenants      map[string]caps `setting:"tenants"`
	OtherTenants *caps           `setting:"other_tenants"`
}

func (b *budgetSection) check() error {
	if b.RepairShare >= 1 {
		return errors.New("repair_share must be below 1")
	}
	return nil
}

type prices struct {
	File   string           `setting:"file"`
	Models map[string]price `setting:"models"`
}

type price struct {
	Input      float64 `setting:"input,required"`
	Output     float64 `setting:"output,required"`
	CacheRead  float64 `setting:"cache_read"`
	CacheWrite float64 `setting:"cache_write"`
	Reasoning  float64 `setting:"reasoning"`
	MaxInput   int64   `setting:"max_input"`
	MaxOutput  int64   `setting:"max_output"`
}

type store struct {
	SQLite     string `setting:"sqlite"`
	RedisURL   secret `setting:"redis_url_env"`
	Prefix     string `setting:"prefix"`
	AcceptLoss bool   `setting:"accept_loss"`
}

func (s *store) check() error {
	switch {
	case (s.SQLite == "") == (s.RedisURL == ""):
		return errors.New("needs either sqlite or redis_url_env")
	case s.SQLite != "" && (s.Prefix != "" || s.AcceptLoss):
		return errors.New("prefix and accept_loss are only for Redis")
	}
	return nil
}
