//go:build !wasip1

// The benchmark's controllers on controller-runtime, tuned for memory and speed.
package main

import (
	"context"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

func main() {
	role := flag.String("role", "", "pods, images, foos, ring or budget")
	usual := flag.Bool("usual", false, "leave the cache at its defaults, and the role images without its predicate")
	count := flag.Int("controllers", 1, "how many controllers of that role")
	resync := flag.Duration("resync", 10*time.Hour, "how often every Foo is reconciled")
	namespace := flag.String("namespace", "", "the only namespace to watch")
	hooks := webhook.Options{Host: "127.0.0.1"}
	flag.IntVar(&hooks.Port, "webhook-port", 0, "where the role budget serves")
	flag.StringVar(&hooks.CertDir, "webhook-certs", "", "the directory of its tls.crt and tls.key")
	flag.Parse()
	if err := run(*role, *usual, *count, *resync, *namespace, hooks); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(role string, usual bool, count int, resync time.Duration, namespace string, hooks webhook.Options) error {
	ctrl.SetLogger(logr.Discard())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, `{"message":"listening","address":%q}`+"\n", listener.Addr())

	rest := ctrl.GetConfigOrDie()
	rest.QPS = -1
	// Compression only costs on a local network.
	rest.DisableCompression = true
	// Built-in kinds travel as protobuf by default.
	options := cache.Options{
		DefaultTransform:             cache.TransformStripManagedFields(),
		DefaultUnsafeDisableDeepCopy: new(true),
	}
	if role == "images" {
		options.DefaultTransform = keepImages
	}
	if usual {
		options = cache.Options{}
	}
	if usual && role == "images" {
		role = "pods"
	}
	if role == "foos" {
		// Only the keys are resynced, and not their Deployments.
		options.ByObject = map[object]cache.ByObject{&Foo{}: {SyncPeriod: &resync}}
	}
	if namespace != "" {
		options.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	}
	manager, err := ctrl.NewManager(rest, ctrl.Options{
		// It starts only if a webhook is added.
		WebhookServer: webhook.NewServer(hooks),
		Scheme:        scheme(),
		Cache:         options,
		Metrics:       metrics.Options{BindAddress: "0"},
		Controller:    config.Controller{MaxConcurrentReconciles: 4, UsePriorityQueue: new(true)},
	})
	if err != nil {
		return err
	}
	add, known := roles[role]
	if !known {
		return fmt.Errorf("no role is named %q", role)
	}
	for n := range count {
		if err := add(manager, n, count); err != nil {
			return err
		}
	}

	ctx := ctrl.SetupSignalHandler()
	go serve(ctx, listener, manager, watched[role])
	return manager.Start(ctx)
}

// serve answers /readyz once the caches have synced, /calls and /collect.
func serve(ctx context.Context, listener net.Listener, manager ctrl.Manager, kinds []object) {
	var informers []cache.Informer
	for _, kind := range kinds {
		informer, err := manager.GetCache().GetInformer(ctx, kind, cache.BlockUntilSynced(false))
		if err != nil {
			panic(err)
		}
		informers = append(informers, informer)
	}
	http.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		for _, informer := range informers {
			if !informer.HasSynced() {
				w.WriteHeader(http.StatusInternalServerError)
				return
			}
		}
	})
	http.HandleFunc("/calls", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, calls.Load())
	})
	http.HandleFunc("/collect", func(http.ResponseWriter, *http.Request) { debug.FreeOSMemory() })
	panic(http.Serve(listener, nil))
}
