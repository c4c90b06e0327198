// The same controllers as a plugin. The variable ROLE chooses one.
package main

import (
	"os"

	"berth.dev/berth/ctrlplugin"
	ctrl "sigs.k8s.io/controller-runtime"
)

const rights = `
kind: ClusterRole
rules:
- apiGroups: ["", apps, samplecontroller.k8s.io]
  resources: [pods, deployments, foos, foos/status]
  verbs: [list, watch, create, patch]
`

func init() {
	setup := func(manager ctrl.Manager) error { return roles[os.Getenv("ROLE")](manager, 0, 1) }
	ctrlplugin.Register(ctrlplugin.Operator{Scheme: scheme(), Role: rights, Setup: setup})
}

func main() {}
