package ctrlplugin

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// clusterScoped are the kinds of Kubernetes itself that have no namespace.
var clusterScoped = strings.Fields(`APIService CSIDriver CSINode CertificateSigningRequest ClusterRole
	ClusterRoleBinding ClusterTrustBundle ComponentStatus CustomResourceDefinition DeviceClass DeviceTaintRule
	FlowSchema IPAddress IngressClass MutatingAdmissionPolicy MutatingAdmissionPolicyBinding
	MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass PriorityLevelConfiguration
	ResourcePoolStatusRequest ResourceSlice RuntimeClass ServiceCIDR StorageClass StorageVersion
	StorageVersionMigration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding
	ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass`)

// builtInGroups are those with dots. A CRD's group always has one.
var builtInGroups = strings.Fields(`admissionregistration apiextensions apiregistration certificates coordination
	discovery events flowcontrol.apiserver internal.apiserver networking node rbac.authorization resource scheduling
	storage storagemigration`)

// A resource is a kind as the descriptor has it.
type resource struct {
	APIVersion    string `json:"apiVersion"`
	Kind          string `json:"kind"`
	Resource      string `json:"resource"`
	ClusterScoped bool   `json:"clusterScoped,omitempty"`
	// isScopeKnown is false for another project's custom kind.
	isScopeKnown bool
}

type crd struct {
	Group, Scope string
	Names        struct{ Kind, Plural string }
	Versions     []struct{ Name string }
}

// resources stands in for discovery, which needs a cluster.
type resources struct {
	crds []crd
	role role
}

// readCRDs also gives their texts.
func readCRDs(manifests Manifests) (crds []crd, texts []string, _ error) {
	files, err := filesOf("CRDs", manifests)
	if err != nil {
		return nil, nil, err
	}
	for _, file := range files {
		texts = append(texts, string(file.text))
	}
	err = eachDocument(files, []string{"CustomResourceDefinition"}, func(_ string, document *yaml.Node) error {
		var given struct{ Spec crd }
		err := document.Decode(&given)
		crds = append(crds, given.Spec)
		return err
	})
	return crds, texts, err
}

func (r resources) of(kind schema.GroupVersionKind) resource {
	found := resource{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind}
	for _, crd := range r.crds {
		if crd.Group == kind.Group && crd.Names.Kind == kind.Kind {
			found.Resource, found.ClusterScoped, found.isScopeKnown = crd.Names.Plural, crd.Scope == "Cluster", true
			return found
		}
	}
	prefix, isKubernetes := strings.CutSuffix(kind.Group, ".k8s.io")
	found.isScopeKnown = !strings.Contains(kind.Group, ".") || (isKubernetes && slices.Contains(builtInGroups, prefix))
	found.ClusterScoped = found.isScopeKnown && slices.Contains(clusterScoped, kind.Kind)

	singular := strings.ToLower(kind.Kind)
	found.Resource = plural(singular)
	for _, rule := range r.role {
		for _, name := range []string{found.Resource, singular + "s", singular + "es", singular} {
			if slices.Contains(rule.APIGroups, kind.Group) && slices.Contains(rule.Resources, name) {
				found.Resource = name
				return found
			}
		}
	}
	return found
}

func plural(singular string) string {
	endsIn := func(ends ...string) bool {
		return slices.ContainsFunc(ends, func(end string) bool { return strings.HasSuffix(singular, end) })
	}
	switch {
	case singular == "endpoints":
		return singular
	case endsIn("s", "x", "z", "ch", "sh"):
		return singular + "es"
	case endsIn("y") && !endsIn("ay", "ey", "iy", "oy", "uy"):
		return singular[:len(singular)-1] + "ies"
	}
	return singular + "s"
}

// uniqueLabel makes a DNS label of a controller's or a webhook's name.
func uniqueLabel(name string, taken []string) string {
	isOdd := func(c rune) bool { return (c < 'a' || c > 'z') && (c < '0' || c > '9') }
	stem := strings.Join(strings.FieldsFunc(strings.ToLower(name), isOdd), "-")
	if stem = strings.TrimRight(stem[:min(len(stem), 58)], "-"); stem == "" {
		stem = "unnamed"
	}
	label := stem
	for number := 2; slices.Contains(taken, label); number++ {
		label = stem + "-" + strconv.Itoa(number)
	}
	return label
}
