// The operator as a process of its own. It serves no webhooks, so that it needs no certificate.
package main

import (
	"errors"
	"log"
	"log/slog"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	webv1 "example.com/sites/api/v1"
	"example.com/sites/internal/controller"
)

func main() {
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	scheme := runtime.NewScheme()
	must(errors.Join(clientgoscheme.AddToScheme(scheme), webv1.AddToScheme(scheme)))
	options := ctrl.Options{Scheme: scheme, Cache: controller.CacheOptions(), Metrics: server.Options{BindAddress: "0"}}
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), options)
	must(err)
	must((&controller.SiteReconciler{Client: mgr.GetClient()}).SetupWithManager(mgr))
	must((&controller.CheckReconciler{Client: mgr.GetClient()}).SetupWithManager(mgr))
	must(mgr.Start(ctrl.SetupSignalHandler()))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
