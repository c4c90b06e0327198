package ctrlplugin

import (
	"context"
	"encoding/json"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/internal/bridge"
)

const podRole = `
kind: ClusterRole
rules:
- {apiGroups: [""], resources: [pods, nodes], verbs: [list, watch]}
- {nonResourceURLs: [/metrics], verbs: [get]}
`

func init() { bridge.Host.Metric = func(string) error { return nil } }

var idle = reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) { return reconcile.Result{}, nil })

func forPods(mgr manager.Manager) *builder.Builder {
	return builder.ControllerManagedBy(mgr).For(&corev1.Pod{})
}

// instanceOf gives the operator a role and a controller for Pods, unless it has its own.
func instanceOf(operator Operator) *instance {
	if operator.Role == nil {
		operator.Role = podRole
	}
	if operator.Setup == nil {
		operator.Setup = func(mgr manager.Manager) error { return forPods(mgr).Complete(idle) }
	}
	operator.Options.Controller.SkipNameValidation = new(true)
	return newInstance(operator)
}

// part gives a field of a JSON object.
func part(t *testing.T, object, name string) string {
	t.Helper()
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(object), &fields); err != nil {
		t.Fatal(err)
	}
	return string(fields[name])
}

func expectJSON(t *testing.T, found, wanted string) {
	t.Helper()
	var a, b any
	if err := json.Unmarshal([]byte(wanted), &b); err != nil {
		t.Fatal(err)
	}
	if json.Unmarshal([]byte(found), &a) != nil || !reflect.DeepEqual(a, b) {
		t.Errorf("found %s\nwanted %s", found, encode(b))
	}
}
