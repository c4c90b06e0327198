package ctrlplugin

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A hook is the part of a webhook configuration that is for one resource.
type hook struct {
	Name               string                                 `json:"name"`
	Type               string                                 `json:"type"`
	Subresource        string                                 `json:"subresource,omitempty"`
	Operations         []registrationv1.OperationType         `json:"operations"`
	NamespaceSelector  string                                 `json:"namespaceSelector,omitempty"`
	ObjectSelector     string                                 `json:"objectSelector,omitempty"`
	MatchConditions    []registrationv1.MatchCondition        `json:"matchConditions,omitempty"`
	FailurePolicy      *registrationv1.FailurePolicyType      `json:"failurePolicy,omitempty"`
	ReinvocationPolicy *registrationv1.ReinvocationPolicyType `json:"reinvocationPolicy,omitempty"`
	TimeoutSeconds     *int32                                 `json:"timeoutSeconds,omitempty"`

	path   string
	target schema.GroupVersionResource
	scope  *registrationv1.ScopeType
}

type declaredWebhook struct {
	hook
	resource
}

func readHooks(manifests Manifests) (hooks []hook, _ error) {
	files, err := filesOf("Webhooks", manifests)
	if err != nil {
		return nil, err
	}
	var names []string
	kinds := []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"}
	err = eachDocument(files, kinds, func(kind string, document *yaml.Node) error {
		// It has every field of a validating one.
		var configuration registrationv1.MutatingWebhookConfiguration
		if err := decodeStrictly(document, &configuration); err != nil {
			return err
		}
		for _, webhook := range configuration.Webhooks {
			parts, err := split(webhook, kind == kinds[0])
			if err != nil {
				return fmt.Errorf("the webhook %s: %w", webhook.Name, err)
			}
			for _, part := range parts {
				part.Name = uniqueLabel(webhook.Name, names)
				hooks, names = append(hooks, part), append(names, part.Name)
			}
		}
		return nil
	})
	return hooks, err
}

func split(webhook registrationv1.MutatingWebhook, isMutating bool) (hooks []hook, err error) {
	common := hook{MatchConditions: webhook.MatchConditions, FailurePolicy: webhook.FailurePolicy, TimeoutSeconds: webhook.TimeoutSeconds}
	switch service := webhook.ClientConfig.Service; {
	case service == nil || service.Path == nil:
		return nil, errors.New("it needs clientConfig.service.path, which names its handler")
	case webhook.MatchPolicy != nil && *webhook.MatchPolicy != registrationv1.Equivalent:
		return nil, errors.New("remove matchPolicy: Berth has a webhook called for every version of its kind")
	default:
		common.path = *service.Path
	}
	if common.NamespaceSelector, err = selectorText(webhook.NamespaceSelector); err != nil {
		return nil, fmt.Errorf("namespaceSelector: %w", err)
	}
	if common.ObjectSelector, err = selectorText(webhook.ObjectSelector); err != nil {
		return nil, fmt.Errorf("objectSelector: %w", err)
	}
	for _, rule := range webhook.Rules {
		switch named := slices.Concat(rule.APIGroups, rule.APIVersions, rule.Resources); {
		case strings.Contains(strings.Join(named, ""), "*"):
			return nil, errors.New("a rule has a *; name each group, version and resource")
		case len(rule.APIVersions) != 1:
			return nil, errors.New("a rule needs one version, which the API server converts the others to")
		case slices.Contains(rule.Operations, registrationv1.Connect):
			return nil, errors.New("remove the operation CONNECT, which a plugin cannot review")
		}
		// A mutating webhook can only deny a deletion, which in Berth a validating one does.
		operations := map[string][]registrationv1.OperationType{}
		for _, operation := range []registrationv1.OperationType{registrationv1.Create, registrationv1.Update, registrationv1.Delete} {
			purpose := "validating"
			if isMutating && operation != registrationv1.Delete {
				purpose = "mutating"
			}
			if slices.Contains(rule.Operations, operation) || slices.Contains(rule.Operations, registrationv1.OperationAll) {
				operations[purpose] = append(operations[purpose], operation)
			}
		}
		for _, purpose := range []string{"mutating", "validating"} {
			part := common
			part.Type, part.Operations, part.scope = purpose, operations[purpose], rule.Scope
			if purpose == "mutating" {
				part.ReinvocationPolicy = webhook.ReinvocationPolicy
			}
			for _, group := range rule.APIGroups {
				for _, name := range rule.Resources {
					part.target = schema.GroupVersionResource{Group: group, Version: rule.APIVersions[0]}
					if part.target.Resource, part.Subresource, _ = strings.Cut(name, "/"); len(part.Operations) > 0 {
						hooks = append(hooks, part)
					}
				}
			}
		}
	}
	return hooks, nil
}

func selectorText(given *metav1.LabelSelector) (string, error) {
	selector, err := metav1.LabelSelectorAsSelector(given)
	if err != nil {
		return "", err
	}
	return selector.String(), nil
}

// declareWebhooks checks that the manifests and Setup have the same paths.
func (in *instance) declareWebhooks(known resources) (declared []declaredWebhook, _ error) {
	hooks, err := in.hooks()
	if err != nil {
		return nil, err
	}
	for _, path := range in.server.paths {
		if path != conversionPath && !slices.ContainsFunc(hooks, func(hook hook) bool { return hook.path == path }) {
			return nil, fmt.Errorf("Setup registers the webhook %s, which would never be called; add its configuration to Operator.Webhooks", path)
		}
	}
	for _, hook := range hooks {
		if _, pattern := in.server.mux.Handler(&http.Request{Method: http.MethodPost, URL: &url.URL{Path: hook.path}}); pattern == "" {
			return nil, fmt.Errorf("Operator.Webhooks has the path %s, which Setup does not register; set that webhook up, or remove it", hook.path)
		}
		found, err := in.resourceOf(hook, known)
		if err != nil {
			return nil, fmt.Errorf("the webhook %s is for %s, %w", hook.path, hook.target.GroupResource(), err)
		}
		declared = append(declared, declaredWebhook{hook, found})
	}
	return declared, nil
}

func (in *instance) resourceOf(hook hook, known resources) (resource, error) {
	var kinds []string
	for _, crd := range known.crds {
		if crd.Group == hook.target.Group {
			kinds = append(kinds, crd.Names.Kind)
		}
	}
	for kind := range in.Scheme.KnownTypes(hook.target.GroupVersion()) {
		kinds = append(kinds, kind)
	}
	for _, kind := range kinds {
		switch found := known.of(hook.target.GroupVersion().WithKind(kind)); {
		case found.Resource != hook.target.Resource:
		case found.isScopeKnown:
			return found, nil
		case hook.scope == nil || *hook.scope == registrationv1.AllScopes:
			return found, errors.New("whose scope is not known; add its CRD to Operator.CRDs, or give the rule the scope Namespaced or Cluster")
		default:
			found.ClusterScoped = *hook.scope == registrationv1.ClusterScope
			return found, nil
		}
	}
	return resource{}, errors.New("whose kind is not known; add its type to Operator.Scheme, or its CRD to Operator.CRDs")
}
