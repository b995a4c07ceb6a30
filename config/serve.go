package config

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/baseurl"
)

// Serve holds the settings of "retrywise serve". A zero field keeps the command's default.
type Serve struct {
	// Listen is a host and a port.
	Listen string
	// Token is what clients must present.
	Token     string
	Upstreams []Upstream
	// MaxBody is the most bytes that a request's body may have.
	MaxBody int64
	// MaxConnections is the most that clients may have open, and MaxTasks the most named tasks that are kept.
	MaxConnections, MaxTasks int
	// TaskBudget is the budget of each named task, with no Name.
	TaskBudget budget.Config
}

// An Upstream is a provider to which requests are forwarded.
type Upstream struct {
	// Path, such as "/anthropic", starts the paths that go there, and is taken off them. Empty takes
	// the requests that no other upstream does.
	Path string
	URL  *url.URL
	// APIKey replaces the client's credential. Empty passes that on.
	APIKey string
}

type serve struct {
	Listen         address     `setting:"listen"`
	Token          secret      `setting:"token_env"`
	Upstreams      []upstream  `setting:"upstreams"`
	MaxBodyMiB     int32       `setting:"max_body_mib,positive"`
	MaxConnections int         `setting:"max_connections,positive"`
	MaxTasks       int         `setting:"max_tasks,positive"`
	TaskBudget     *taskBudget `setting:"task_budget"`
}

type taskBudget struct {
	caps
	Window window `setting:"window"`
	Zone   zone   `setting:"zone"`
}

type upstream struct {
	Path   pathPrefix `setting:"path"`
	URL    baseURL    `setting:"url,required"`
	APIKey secret     `setting:"api_key_env"`
}

type pathPrefix string

func (p *pathPrefix) UnmarshalText(text []byte) error {
	given := "/" + strings.Trim(string(text), "/")
	first, _, _ := strings.Cut(given[1:], "/")
	switch {
	case path.Clean(given) != given || (&url.URL{Path: given}).EscapedPath() != given:
		return errors.New("must be a plain path, such as /anthropic")
	case first == "retrywise" || first == "metrics":
		return errors.New("must not be the path of the status page or the metrics")
	}
	*p = pathPrefix(strings.TrimSuffix(given, "/"))
	return nil
}

func (b *builder) serve(s *serve) error {
	b.Serve = Serve{
		Listen: string(s.Listen), Token: string(s.Token),
		MaxBody: int64(s.MaxBodyMiB) << 20, MaxConnections: s.MaxConnections, MaxTasks: s.MaxTasks,
	}
	taken := map[pathPrefix]bool{}
	for i, u := range s.Upstreams {
		if taken[u.Path] {
			return b.fault(fmt.Sprintf("serve.upstreams[%d]", i), errors.New("needs a path that no other upstream has"))
		}
		taken[u.Path] = true
		parsed, _ := baseurl.Parse(string(u.URL)) // it was checked when it was read
		b.Serve.Upstreams = append(b.Serve.Upstreams, Upstream{Path: string(u.Path), URL: parsed, APIKey: string(u.APIKey)})
	}
	t := s.TaskBudget
	if t == nil {
		return nil
	}
	limits, err := b.limits("serve.task_budget", t.caps)
	b.Serve.TaskBudget = budget.Config{Limits: limits, Window: budget.Window(t.Window), Zone: t.Zone.location}
	return err
}
