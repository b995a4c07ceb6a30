package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/retrywise-go/retrywise/config"
	"github.com/retrywise-go/retrywise/internal/baseurl"
	"github.com/retrywise-go/retrywise/internal/gateway"
	"github.com/retrywise-go/retrywise/telemetry"
)

var serveCommand = command{
	name:    "serve",
	summary: "run a proxy that paces, retries and budgets any program's calls",
	details: `Serve forwards each request to the upstream, through retrywise's transport. Give its address to a
client as the base URL. The status page is at /retrywise/, and Prometheus metrics are at /metrics.

It passes on each client's key, unless the file gives it one. If it holds keys or listens beyond
loopback, set ` + gateway.TokenVariable + `, which clients then send as their key or in Retrywise-Token.

On SIGTERM or Ctrl-C it finishes the calls that it has. A second signal ends it at once.`,
	define: func(flags *flag.FlagSet) action {
		var f serveFlags
		flags.Func("upstream", "the provider's base `URL`, such as https://api.openai.com", func(url string) error {
			f.upstreams = append(f.upstreams, url) // an error from here would quote it
			return nil
		})
		flags.StringVar(&f.listen, "listen", "", "the `address` to listen on (default "+gateway.DefaultListen+")")
		flags.StringVar(&f.file, "config", "", "a settings `file`, in YAML or JSON; the other flags override it")
		flags.BoolVar(&f.verbose, "v", false, "log every attempt")
		return f.serve
	},
}

type serveFlags struct {
	upstreams    []string
	listen, file string
	verbose      bool
}

func (f *serveFlags) serve(ctx context.Context, c *console, _ []string) (err error) {
	ctx, unhook := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer unhook()
	settings := new(config.Settings)
	if f.file != "" {
		loading, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		if settings, err = config.Load(loading, f.file); err != nil {
			return err
		}
	}
	defer func() { err = errors.Join(err, settings.Close()) }()
	if err := f.override(&settings.Serve); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", settings.Serve.Listen)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // the server closes it, if it gets that far
	log := f.logger(c)
	g, err := measuredGateway(settings, listener.Addr(), log)
	if err != nil {
		return err
	}

	server, failed := g.Server(), make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	url := "http://" + listener.Addr().String()
	log.Info("retrywise is listening", "url", url, "status", url+"/retrywise/")
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	unhook()
	log.Info("retrywise is finishing its calls; signal again to end them")
	return errors.Join(err, server.Shutdown(context.WithoutCancel(ctx)))
}

// override applies the flags and the environment to what the file says.
func (f *serveFlags) override(s *config.Serve) error {
	s.Listen = cmp.Or(f.listen, s.Listen, gateway.DefaultListen)
	s.Token = cmp.Or(s.Token, strings.TrimSpace(os.Getenv(gateway.TokenVariable)))
	switch {
	case len(f.upstreams) > 1:
		return usageError("-upstream takes one URL; list several under serve.upstreams in a file")
	case len(f.upstreams)+len(s.Upstreams) == 0:
		return usageError("give -upstream URL, or serve.upstreams in the file")
	case len(f.upstreams) == 0:
		return nil
	}
	url, err := baseurl.Parse(f.upstreams[0])
	if err != nil {
		return usageError(fmt.Sprintf("-upstream %v", err))
	}
	// The key of the upstream that this replaces is not for the new one.
	s.Upstreams = slices.DeleteFunc(s.Upstreams, func(u config.Upstream) bool { return u.Path == "" })
	s.Upstreams = append(s.Upstreams, config.Upstream{URL: url})
	return nil
}

func (f *serveFlags) logger(c *console) *slog.Logger {
	options := &slog.HandlerOptions{}
	if f.verbose {
		options.Level = slog.LevelDebug
	}
	if c.json {
		return slog.New(slog.NewJSONHandler(c.messages, options))
	}
	return slog.New(slog.NewTextHandler(c.messages, options))
}

// measuredGateway returns a gateway that serves package telemetry's metrics to Prometheus.
func measuredGateway(s *config.Settings, addr net.Addr, log *slog.Logger) (*gateway.Gateway, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return nil, err
	}
	observer := telemetry.New(telemetry.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(reader))})
	s.Transport.Observers = append(s.Transport.Observers, observer)
	g, err := gateway.New(s, addr, log)
	if err != nil {
		return nil, err
	}
	g.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	_, err = observer.Watch(g.Transport)
	return g, err
}
