package ctrlplugin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

const mouseCRD = `
kind: CustomResourceDefinition
spec: {group: example.com, scope: Cluster, names: {kind: Mouse, plural: mice}, versions: [{name: v1}]}
`

func configuration(webhook string) string {
	return "kind: MutatingWebhookConfiguration\nwebhooks:\n- {name: m.kb.io, clientConfig: {service: {path: /m}}, " + webhook + "}"
}

func rule(group, version, resource, operations string) string {
	return fmt.Sprintf("rules: [{apiGroups: [%q], apiVersions: [%s], resources: [%s], operations: [%s]}]", group, version, resource, operations)
}

func registering(path string) func(manager.Manager) error {
	return func(mgr manager.Manager) error {
		mgr.GetWebhookServer().Register(path, http.NotFoundHandler())
		return nil
	}
}

func describe(t *testing.T, operator Operator) string {
	t.Helper()
	descriptor, err := instanceOf(operator).Describe()
	if err != nil {
		t.Fatal(err)
	}
	return descriptor
}

func TestWatchesHaveTheCachesOptionsAndTheirKindsScope(t *testing.T) {
	mouse := new(unstructured.Unstructured)
	mouse.SetGroupVersionKind(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Mouse"})
	descriptor := describe(t, Operator{
		Role: []byte(podRole + `- {apiGroups: [example.com], resources: ["*"], verbs: ["*"]}`),
		CRDs: fstest.MapFS{"bases/mice.yaml": {Data: []byte(mouseCRD)}, "README.md": {}},
		Options: manager.Options{Cache: cache.Options{
			DefaultNamespaces: map[string]cache.Config{"b": {}, "a": {}},
			ByObject:          map[client.Object]cache.ByObject{&corev1.Pod{}: {Label: labels.SelectorFromSet(labels.Set{"x": "y"})}},
		}},
		Setup: func(mgr manager.Manager) error {
			_, err := mgr.GetCache().GetInformer(context.Background(), mouse)
			return errors.Join(err,
				mgr.GetFieldIndexer().IndexField(context.Background(), &corev1.Pod{}, "node", nil),
				forPods(mgr).Named("Pod_Binder").Watches(&corev1.Node{}, &handler.EnqueueRequestForObject{}, builder.OnlyMetadata).Complete(idle),
				forPods(mgr).Named("pod-binder").Complete(idle),
			)
		},
	})
	expectJSON(t, part(t, descriptor, "watches"), `[
		{"name": "mouse.v1.example.com.unstructured", "mapped": false, "apiVersion": "example.com/v1", "kind": "Mouse", "resource": "mice", "clusterScoped": true},
		{"name": "node.v1.metadata", "mapped": true, "apiVersion": "v1", "kind": "Node", "resource": "nodes", "clusterScoped": true, "metadataOnly": true},
		{"name": "pod.v1", "mapped": true, "apiVersion": "v1", "kind": "Pod", "resource": "pods", "namespaces": ["a", "b"], "labelSelector": "x=y",
			"indexes": [{"name": "node", "mapped": true}]}]`)
	expectJSON(t, part(t, descriptor, "controllers"), `[{"name": "pod-binder", "mapped": true}, {"name": "pod-binder-2", "mapped": true}]`)
	expectJSON(t, part(t, descriptor, "single"), "true")
	expectJSON(t, part(t, describe(t, Operator{Stateless: true}), "single"), "false")
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	wanted := part(t, describe(t, Operator{}), "role")
	for _, text := range []string{"\ufeff" + podRole, strings.ReplaceAll(podRole, "\n", "\r\n"), "# generated\n---\n" + podRole + "---\n"} {
		expectJSON(t, part(t, describe(t, Operator{Role: text}), "role"), wanted)
	}
}

func TestAConfigurationIsSplitByResourceAndPurpose(t *testing.T) {
	webhooks := configuration("timeoutSeconds: 3, reinvocationPolicy: IfNeeded, objectSelector: {matchExpressions: [{key: a, operator: Exists}]}, " +
		rule("", "v1", "pods/status", `"*"`))
	descriptor := describe(t, Operator{Webhooks: webhooks, Setup: registering("/m")})
	common := `"apiVersion": "v1", "kind": "Pod", "resource": "pods", "subresource": "status", "objectSelector": "a", "timeoutSeconds": 3`
	expectJSON(t, part(t, descriptor, "webhooks"), `[
		{"name": "m-kb-io", "type": "mutating", "operations": ["CREATE", "UPDATE"], "reinvocationPolicy": "IfNeeded", `+common+`},
		{"name": "m-kb-io-2", "type": "validating", "operations": ["DELETE"], `+common+`}]`)
	expectJSON(t, part(t, descriptor, "mapper"), "false")
}

func TestWhatCannotWorkIsNamedAtLoading(t *testing.T) {
	// Each drops its error, as an operator may.
	doing := func(work func(mgr manager.Manager)) Operator {
		return Operator{Setup: func(mgr manager.Manager) error { work(mgr); return nil }}
	}
	hooking := func(webhook string) Operator {
		return Operator{Webhooks: configuration(webhook), Setup: registering("/m")}
	}
	caching := func(options cache.Options) Operator { return Operator{Options: manager.Options{Cache: options}} }
	ctx, pods := context.Background(), rule("", "v1", "pods", "CREATE")
	foreign := runtime.NewScheme()
	foreign.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Cat"}, &corev1.Pod{})
	for cause, operator := range map[string]Operator{
		"Setup sends GET /api": doing(func(mgr manager.Manager) { mgr.GetRESTMapper().RESTMapping(schema.GroupKind{Kind: "Pod"}) }),
		"Setup reads *v1.Pod":  doing(func(mgr manager.Manager) { mgr.GetClient().Get(ctx, client.ObjectKey{}, &corev1.Pod{}) }),
		"AddReadyzCheck":       doing(func(mgr manager.Manager) { mgr.AddReadyzCheck("ping", healthz.Ping) }),
		"Berth starts it":      doing(func(mgr manager.Manager) { mgr.Start(ctx) }),
		"is a server":          doing(func(mgr manager.Manager) { mgr.Add(&manager.Server{}) }),
		"a cache of its own": doing(func(mgr manager.Manager) {
			other, _ := cluster.New(mgr.GetConfig())
			mgr.Add(other)
		}),
		"to the API server; Setup also runs": doing(func(mgr manager.Manager) {
			own, _ := cache.New(mgr.GetConfig(), cache.Options{})
			forPods(mgr).WatchesRawSource(source.Kind[client.Object](own, &corev1.Node{}, &handler.EnqueueRequestForObject{})).Complete(idle)
		}),
		"has a NewQueue": doing(func(mgr manager.Manager) {
			own := func(string, rateLimiter) workqueue.TypedRateLimitingInterface[reconcile.Request] { return nil }
			forPods(mgr).WithOptions(ctrlcontroller.Options{NewQueue: own}).Complete(idle)
		}),
		"a request type of its own": doing(func(mgr manager.Manager) {
			ctrlcontroller.NewTyped("own", mgr, ctrlcontroller.TypedOptions[int]{Reconciler: reconcile.TypedFunc[int](nil)})
		}),
		"resources: [secrets], verbs: [list, watch]": doing(func(mgr manager.Manager) { forPods(mgr).Owns(&corev1.Secret{}).Complete(idle) }),
		"needs an instance that lasts":               {Stateless: true, Setup: func(mgr manager.Manager) error { return mgr.Add(manager.RunnableFunc(nil)) }},
		"add its type to Operator.Scheme": {Scheme: foreign, Setup: func(mgr manager.Manager) error {
			return builder.ControllerManagedBy(mgr).Named("a").Watches(&corev1.Node{}, &handler.EnqueueRequestForObject{}).Complete(idle)
		}},

		"remove Options.LeaderElection":   {Options: manager.Options{LeaderElection: true}},
		"remove Options.Cache.SyncPeriod": caching(cache.Options{SyncPeriod: new(time.Hour)}),
		"matches nothing":                 caching(cache.Options{DefaultLabelSelector: labels.Nothing()}),
		`"a" has options of its own`:      caching(cache.Options{DefaultNamespaces: map[string]cache.Config{"a": {LabelSelector: labels.Everything()}}}),

		"Operator.Role is empty":                        {Role: ""},
		"Operator.Role is a int":                        {Role: 1},
		"Operator.Role: yaml: line 2":                   {Role: "kind: Role\n\trules: []"},
		"line 7: expected a ClusterRole or a Role":      {Role: podRole + "---\nkind: RoleBinding"},
		`line 1: unknown field "rule"`:                  {Role: "kind: Role\nrule: []"},
		"aggregationRule":                               {Role: "kind: ClusterRole\naggregationRule: {}"},
		"join the rules in one role":                    {Role: podRole + "---\nkind: Role\nmetadata: {namespace: a}"},
		"Operator.CRDs: kustomization.yaml: line 1":     {CRDs: fstest.MapFS{"kustomization.yaml": {Data: []byte("resources: []")}}},
		"add its configuration to Operator.Webhooks":    {Setup: registering("/m")},
		"the path /m, which Setup does not register":    {Webhooks: configuration(pods)},
		"add the CRD, with its versions":                {Setup: registering("/convert")},
		"the webhook m.kb.io: remove matchPolicy":       hooking("matchPolicy: Exact, " + pods),
		"a rule has a *":                                hooking(rule("", "v1", `"*"`, "CREATE")),
		"a rule needs one version":                      hooking(rule("", "v1, v2", "pods", "CREATE")),
		"CONNECT":                                       hooking(rule("", "v1", "pods", "CONNECT")),
		"is for cats.example.com, whose kind is not":    hooking(rule("example.com", "v1", "cats", "CREATE")),
		"give the rule the scope Namespaced or Cluster": {Scheme: foreign, Webhooks: configuration(rule("example.com", "v1", "cats", "CREATE")), Setup: registering("/m")},
	} {
		if _, err := instanceOf(operator).Describe(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("wanted %q, found %v", cause, err)
		}
	}
}
