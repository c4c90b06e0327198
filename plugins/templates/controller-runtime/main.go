// The operator as a Berth plugin. It lies at the top, since go:embed reaches only downwards.
package main

import (
	"embed"

	"berth.dev/berth/ctrlplugin"
	ctrl "sigs.k8s.io/controller-runtime"

	examplev1 "example.com/my-plugin/api/v1"
	"example.com/my-plugin/internal/controller"
)

var (
	//go:embed config/rbac/role.yaml
	role string
	//go:embed config/crd/bases
	crds embed.FS
)

func init() {
	ctrlplugin.Register(ctrlplugin.Operator{Version: "0.1.0", Role: role, CRDs: crds, Setup: setup})
}

// setup adds the types and the controllers. Berth starts the manager.
func setup(mgr ctrl.Manager) error {
	if err := examplev1.AddToScheme(mgr.GetScheme()); err != nil {
		return err
	}
	return (&controller.GreetingReconciler{Client: mgr.GetClient()}).SetupWithManager(mgr)
}

// Berth never calls main.
func main() {}
