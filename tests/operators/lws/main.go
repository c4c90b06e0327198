// LeaderWorkerSet as a plugin, with its default configuration. hack/operators.sh fills published/.
package main

import (
	"embed"
	"errors"

	"berth.dev/berth/ctrlplugin"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"

	setsv1 "sigs.k8s.io/lws/api/disaggregatedset/v1"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"
	"sigs.k8s.io/lws/pkg/controllers"
	sets "sigs.k8s.io/lws/pkg/controllers/disaggregatedset"
	"sigs.k8s.io/lws/pkg/webhooks"
	sethooks "sigs.k8s.io/lws/pkg/webhooks/disaggregatedset"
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
	utilruntime.Must(errors.Join(lwsv1.AddToScheme(scheme.Scheme), setsv1.AddToScheme(scheme.Scheme)))
	ctrlplugin.Register(ctrlplugin.Operator{
		Scheme: scheme.Scheme, Role: role, Webhooks: hooks, CRDs: crds, Setup: setup, FieldManager: "lws",
	})
}

func setup(mgr ctrl.Manager) error {
	api, types, events := mgr.GetClient(), mgr.GetScheme(), mgr.GetEventRecorder
	return errors.Join(
		controllers.SetupIndexes(mgr.GetFieldIndexer()),
		controllers.NewLeaderWorkerSetReconciler(api, types, events("leaderworkerset")).SetupWithManager(mgr),
		(&sets.DisaggregatedSetReconciler{Client: api, Scheme: types, Record: events("disaggregatedset")}).SetupWithManager(mgr),
		controllers.NewPodReconciler(api, types, events("leaderworkerset"), nil).SetupWithManager(mgr),
		webhooks.SetupLeaderWorkerSetWebhook(mgr),
		webhooks.NewPodWebhook(nil).Setup(mgr),
		sethooks.SetupDisaggregatedSetWebhook(mgr),
	)
}

func main() {}
