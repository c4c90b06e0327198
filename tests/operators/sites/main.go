package main

import (
	"embed"
	"errors"

	"berth.dev/berth/ctrlplugin"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"

	webv1 "example.com/sites/api/v1"
	webv2 "example.com/sites/api/v2"
	"example.com/sites/internal/controller"
	webhookv1 "example.com/sites/internal/webhook/v1"
)

var (
	//go:embed config/rbac/role.yaml
	role string
	//go:embed config/webhook/manifests.yaml
	webhooks string
	//go:embed config/crd/bases
	crds embed.FS
)

func init() {
	utilruntime.Must(errors.Join(webv1.AddToScheme(scheme.Scheme), webv2.AddToScheme(scheme.Scheme)))
	ctrlplugin.Register(ctrlplugin.Operator{
		Scheme: scheme.Scheme, Role: role, Webhooks: webhooks, CRDs: crds, Setup: setup,
		Options: ctrl.Options{Cache: controller.CacheOptions()},
	})
}

func setup(mgr ctrl.Manager) error {
	return errors.Join(
		(&controller.SiteReconciler{Client: mgr.GetClient()}).SetupWithManager(mgr),
		(&controller.CheckReconciler{Client: mgr.GetClient()}).SetupWithManager(mgr),
		webhookv1.SetupSiteWebhookWithManager(mgr),
	)
}

func main() {}
