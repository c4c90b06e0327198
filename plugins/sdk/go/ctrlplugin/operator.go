// Package ctrlplugin runs an operator that was written for controller-runtime as a Berth plugin.
// Only the operator's main package changes:
//
//	//go:embed config/rbac/role.yaml
//	var role string
//
//	func init() {
//		ctrlplugin.Register(ctrlplugin.Operator{Scheme: scheme, Role: role, Setup: setup})
//	}
//
//	func main() {}
//
// Setup is given a real manager, whose caches and queues are Berth's. What a plugin cannot do
// fails with a message that names it, at loading where that is possible.
package ctrlplugin

import (
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	// It links the module's exports, and has http.DefaultTransport reach the granted hosts.
	_ "berth.dev/berth"
	"berth.dev/berth/internal/bridge"
)

// An Operator is what its main function would have started.
type Operator struct {
	// Scheme has the operator's types. The default is client-go's.
	Scheme *runtime.Scheme
	// Setup adds the controllers, indexes, webhooks and runnables. It runs at loading and in each
	// new instance, must do the same each time, and cannot reach the API server.
	Setup func(manager.Manager) error

	// Role is the operator's ClusterRole, or its Role: all that the plugin may read and write.
	Role Manifests
	// Webhooks are the webhook configurations for the paths that Setup registers.
	Webhooks Manifests
	// CRDs are the operator's own, which the module then carries. They are needed for conversion,
	// for webhooks on custom kinds, and for kinds that are cluster-scoped or have an unusual plural.
	CRDs Manifests

	// Options are the manager's, such as Cache, Client and Controller. Berth itself elects the
	// leader, and serves metrics, probes and webhooks, so options for those are refused.
	Options manager.Options
	// FieldManager is the operator's name in managedFields, unless a write gives another. The API
	// server takes a process's from the name of its program. The default is Kubebuilder's, "manager".
	FieldManager string
	// Stateless lets several instances reconcile at once. It is for an operator that keeps nothing
	// in memory between calls, and has no runnables.
	Stateless bool
	// Version and Description are shown by `berth inspect`.
	Version, Description string
}

// Manifests are YAML documents, in any form that go:embed gives: a string, a []byte, or an
// embed.FS, of which the files that end in .yaml or .yml are read.
type Manifests any

// Register makes the operator the module's plugin. Call it from init.
func Register(operator Operator) {
	in := newInstance(operator)
	in.takeOverLogs()
	bridge.Guest = in
}
