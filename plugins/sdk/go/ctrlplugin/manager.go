package ctrlplugin

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

const (
	servesProbes  = "Berth serves the probes, and reports each plugin's readiness"
	servesMetrics = "Berth serves what is in controller-runtime's metrics.Registry"
	keepsCaches   = "Berth keeps the caches; use the manager's, and narrow it with Options.Cache"
	resyncs       = "use the plugin's setting resync"
)

// managerOptions refuses those that a plugin cannot honour, and fills in Berth's parts.
func (in *instance) managerOptions() (manager.Options, error) {
	options := in.Options
	isBound := func(address string) bool { return address != "" && address != "0" }
	for _, option := range []struct {
		name   string
		isSet  bool
		remedy string
	}{
		{"Scheme", options.Scheme != nil && options.Scheme != in.Scheme, "Operator.Scheme is another"},
		{"LeaderElection", options.LeaderElection, "Berth elects the leader for all its plugins"},
		{"Metrics", isBound(options.Metrics.BindAddress) || len(options.Metrics.ExtraHandlers) > 0, servesMetrics},
		{"HealthProbeBindAddress", isBound(options.HealthProbeBindAddress), servesProbes},
		{"PprofBindAddress", isBound(options.PprofBindAddress), "a plugin has no sockets"},
		{"WebhookServer", options.WebhookServer != nil, "Berth serves the webhooks, with its own certificate"},
		{"GracefulShutdownTimeout", options.GracefulShutdownTimeout != nil, "a plugin is stopped between calls"},
		{"NewCache", options.NewCache != nil, keepsCaches},
		{"Cache.NewInformer", options.Cache.NewInformer != nil, keepsCaches},
		{"Cache.HTTPClient", options.Cache.HTTPClient != nil, keepsCaches},
		{"Cache.DefaultWatchErrorHandler", options.Cache.DefaultWatchErrorHandler != nil, "Berth reports a watch's errors"},
		{"Cache.SyncPeriod", options.Cache.SyncPeriod != nil, resyncs},
		{"Client.Cache.EnableReadYourWritesConsistency", readsOwnWrites(options), "in Berth a key always reads its own writes"},
	} {
		if option.isSet {
			return options, fmt.Errorf("remove Options.%s: %s", option.name, option.remedy)
		}
	}
	options.Scheme, options.WebhookServer, options.Metrics.BindAddress = in.Scheme, in.server, "0"
	options.GracefulShutdownTimeout = new(time.Duration)
	options.NewCache = func(_ *rest.Config, options cache.Options) (_ cache.Cache, err error) {
		in.cache, err = newHostCache(options, &in.faults)
		return in.cache, err
	}
	return options, nil
}

// readsOwnWrites looks for a field that not every supported controller-runtime has.
func readsOwnWrites(options manager.Options) bool {
	if options.Client.Cache == nil {
		return false
	}
	field := reflect.ValueOf(*options.Client.Cache).FieldByName("EnableReadYourWritesConsistency")
	return field.IsValid() && !field.IsNil() && field.Elem().Bool()
}

// A guardedManager gives each controller Berth's queue, and refuses what could never run.
type guardedManager struct {
	manager.Manager
	in *instance
}

func (m guardedManager) Add(runnable manager.Runnable) error {
	refuse := m.in.faults.refuse
	switch runnable.(type) {
	case cache.Cache, interface{ GetCache() cache.Cache }:
		return refuse("%T has a cache of its own: %s", runnable, keepsCaches)
	case *manager.Server, webhook.Server:
		return refuse("%T is a server, and a plugin has no sockets; leave it out", runnable)
	}
	switch {
	case isController(runnable):
		if err := m.in.adopt(runnable); err != nil {
			return err
		}
	case m.in.Stateless:
		return refuse("the runnable %T needs an instance that lasts; remove Operator.Stateless", runnable)
	default:
		m.in.runnables++
	}
	return m.Manager.Add(runnable)
}

func (m guardedManager) Start(context.Context) error {
	return m.in.faults.refuse("remove the call of the manager's Start: Berth starts it")
}

func (m guardedManager) AddHealthzCheck(name string, _ healthz.Checker) error {
	return m.in.faults.refuse("remove AddHealthzCheck(%q): %s", name, servesProbes)
}

func (m guardedManager) AddReadyzCheck(name string, _ healthz.Checker) error {
	return m.in.faults.refuse("remove AddReadyzCheck(%q): %s", name, servesProbes)
}

func (m guardedManager) AddMetricsServerExtraHandler(path string, _ http.Handler) error {
	return m.in.faults.refuse("remove AddMetricsServerExtraHandler(%q): %s, and nothing beside it", path, servesMetrics)
}
