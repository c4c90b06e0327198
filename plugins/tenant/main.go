// Gives each Tenant a namespace with a quota, its administrators and a password.
package main

import (
	"cmp"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"

	"berth.dev/berth"
)

type Tenant struct {
	Metadata Metadata
	Spec     TenantSpec
	Status   struct {
		Registry   string
		Conditions []Condition
	}
}

type Condition struct {
	Type, Status, Reason string
	ObservedGeneration   int64
}

// condition is empty if there is none of that type.
func (t *Tenant) condition(of string) Condition {
	for _, condition := range t.Status.Conditions {
		if condition.Type == of {
			return condition
		}
	}
	return Condition{}
}

type TenantSpec struct {
	CPU    int64    `json:"cpu"`
	Admins []string `json:"admins,omitempty"`
}

type Metadata struct {
	Name, DeletionTimestamp string
	Generation              int64
}

// child is all that is read of a Tenant's objects.
type child struct{ Metadata Metadata }

type object = map[string]any

const (
	rbac = "rbac.authorization.k8s.io"
	// label keeps all other Secrets, quotas and bindings out of the cache.
	label = "examples.berth.dev/tenant"
)

var (
	tenants    = berth.Kind[Tenant]{APIVersion: "examples.berth.dev/v1", Kind: "Tenant", ClusterScoped: true}
	namespaces = berth.Kind[child]{APIVersion: "v1", Kind: "Namespace", ClusterScoped: true}
	quotas     = berth.Kind[child]{APIVersion: "v1", Kind: "ResourceQuota"}
	bindings   = berth.Kind[child]{APIVersion: rbac + "/v1", Kind: "RoleBinding"}
	secrets    = berth.Kind[child]{APIVersion: "v1", Kind: "Secret"}

	cpu = berth.Gauge{Name: "tenant_cpu_cores", Help: "The cores that each Tenant may request."}

	//go:embed crd.yaml
	crd string
)

func init() { berth.Register(describe) }

func main() {}

func describe() (berth.Plugin, error) {
	registry, registryErr := configuredRegistry()
	webhooks, budgetErr := configuredWebhooks()
	labelled := func(kind berth.AnyKind) berth.Watch { return berth.Watch{Kind: kind, LabelSelector: label} }
	controller := berth.Controller[Tenant]{
		Name:         "tenant",
		Primary:      tenants,
		Owns:         []berth.Watched{namespaces, labelled(quotas), labelled(bindings), labelled(secrets)},
		WritesStatus: true,
		Reconcile: func(cx *berth.Context, tenant *Tenant) (berth.Result, error) {
			return berth.Result{}, reconcile(cx, tenant, registry)
		},
		// It stays with no registry, so that taking one out of the config strands no Tenant.
		Finalize: func(cx *berth.Context, tenant *Tenant) (berth.Result, error) {
			return berth.Result{}, registry.deregister(cx, tenant)
		},
	}
	return berth.Plugin{
		Version:     "0.1.0",
		Description: "Gives each Tenant a namespace with a quota, its administrators and a password",
		Controllers: []berth.AnyController{controller},
		Webhooks:    webhooks,
		Conversions: []berth.AnyConversion{conversion},
		CRDs:        []string{crd},
		Rules: []berth.Rule{
			{APIGroups: []string{rbac}, Resources: []string{"clusterroles"}, ResourceNames: []string{"admin"}, Verbs: []string{"bind"}},
		},
	}, cmp.Or(registryErr, budgetErr)
}

func reconcile(cx *berth.Context, tenant *Tenant, registry registry) error {
	cpu.Set(float64(tenant.Spec.CPU), berth.Labels{"tenant": cx.Name})
	notReady := func(reason, message string) error {
		return cx.SetConditions(berth.Condition{Type: "Ready", Status: berth.ConditionFalse, Reason: reason, Message: message})
	}

	// Either way the Tenant is called again when the Namespace has gone.
	namespace, err := namespaces.Children(cx).Apply(object{"metadata": metadata(cx, cx.Name)})
	if berth.Reason(err) == "NotOwned" {
		return notReady("NamespaceTaken", "the Namespace exists and does not belong to this Tenant")
	}
	if err == nil && namespace.Metadata.DeletionTimestamp != "" {
		return notReady("NamespaceTerminating", "the Namespace is being deleted, and will be made anew")
	}
	if err == nil {
		err = furnish(cx, tenant.Spec)
	}
	if err != nil {
		return errors.Join(err, notReady("WriteFailed", err.Error()))
	}

	status, registered, err := registry.register(cx, tenant)
	if err != nil {
		return errors.Join(err, cx.SetConditions(registered, berth.Condition{
			Type: "Ready", Status: berth.ConditionFalse, Reason: "NotRegistered", Message: "the registry does not have it yet",
		}))
	}
	return cx.SetStatusWith(status, registered, berth.Condition{Type: "Ready", Status: berth.ConditionTrue, Reason: "Provisioned"})
}

// furnish fills the Tenant's namespace.
func furnish(cx *berth.Context, spec TenantSpec) error {
	binding := object{
		"metadata": metadata(cx, "admins"),
		"roleRef":  object{"apiGroup": rbac, "kind": "ClusterRole", "name": "admin"},
	}
	var subjects []object
	for _, admin := range spec.Admins {
		subjects = append(subjects, object{"apiGroup": rbac, "kind": "User", "name": admin})
	}
	if subjects != nil {
		binding["subjects"] = subjects
	}
	_, quotaErr := quotas.Children(cx).Namespace(cx.Name).Apply(object{
		"metadata": metadata(cx, "tenant"),
		"spec":     object{"hard": object{"cpu": fmt.Sprint(spec.CPU)}},
	})
	_, bindingErr := bindings.Children(cx).Namespace(cx.Name).Apply(binding)
	_, secretErr := secrets.Children(cx).Namespace(cx.Name).CreateOnce(object{
		"metadata":   metadata(cx, "password"),
		"stringData": object{"password": rand.Text()},
	})
	return errors.Join(quotaErr, bindingErr, secretErr)
}

func metadata(cx *berth.Context, name string) object {
	return object{"name": name, "labels": object{label: cx.Name}}
}
