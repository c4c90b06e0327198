// JobSet as a plugin, with its default configuration. hack/operators.sh fills published/.
package main

import (
	"context"
	"embed"
	"errors"

	"berth.dev/berth/ctrlplugin"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"

	"sigs.k8s.io/jobset/api/jobset/v1alpha2"
	"sigs.k8s.io/jobset/pkg/controllers"
	"sigs.k8s.io/jobset/pkg/metrics"
	"sigs.k8s.io/jobset/pkg/webhooks"
)

var (
	//go:embed published/role.yaml
	role string
	//go:embed published/webhooks
	hooks embed.FS
	//go:embed published/crds
	crds embed.FS
)

func init() {
	utilruntime.Must(v1alpha2.AddToScheme(scheme.Scheme))
	metrics.Register()
	ctrlplugin.Register(ctrlplugin.Operator{
		Scheme: scheme.Scheme, Role: role, Webhooks: hooks, CRDs: crds, Setup: setup, FieldManager: "jobset",
	})
}

func setup(mgr ctrl.Manager) error {
	api, types, events := mgr.GetClient(), mgr.GetScheme(), mgr.GetEventRecorder
	return errors.Join(
		controllers.SetupJobSetIndexes(context.Background(), mgr.GetFieldIndexer()),
		controllers.SetupPodIndexes(context.Background(), mgr.GetFieldIndexer()),
		controllers.NewJobSetReconciler(api, types, events("jobset")).SetupWithManager(mgr),
		controllers.NewPodReconciler(api, types, events("pod")).SetupWithManager(mgr),
		webhooks.Setup(mgr),
	)
}

func main() {}
