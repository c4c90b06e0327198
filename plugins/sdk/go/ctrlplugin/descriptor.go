package ctrlplugin

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
)

type descriptor struct {
	Version     string               `json:"version,omitempty"`
	Description string               `json:"description,omitempty"`
	Role        role                 `json:"role,omitempty"`
	Watches     []declaredWatch      `json:"watches,omitempty"`
	Controllers []mapped             `json:"controllers,omitempty"`
	Webhooks    []declaredWebhook    `json:"webhooks,omitempty"`
	Conversions []declaredConversion `json:"conversions,omitempty"`
	CRDs        []string             `json:"crds,omitempty"`
	Mapper      bool                 `json:"mapper"`
	Single      bool                 `json:"single"`
	Reuse       bool                 `json:"reuse"`
}

// mapped is a controller, an index or a watch that depends on the mapper.
type mapped struct {
	Name   string `json:"name"`
	Mapped bool   `json:"mapped"`
}

type declaredWatch struct {
	mapped
	resource
	selection
	Indexes []mapped `json:"indexes,omitempty"`
}

// Describe tells the host what Setup has asked for, and what the manifests say.
func (in *instance) Describe() (_ string, err error) {
	made := descriptor{Version: in.Version, Description: in.Description, Reuse: true}
	var known resources
	if known.role, err = readRole(in.Role); err != nil {
		return "", err
	}
	if known.crds, made.CRDs, err = readCRDs(in.CRDs); err != nil {
		return "", err
	}
	if err = in.load(); err != nil {
		return "", err
	}
	if made.Watches, err = in.cache.declare(known); err != nil {
		return "", err
	}
	if made.Webhooks, err = in.declareWebhooks(known); err != nil {
		return "", err
	}
	if made.Conversions, err = in.declareConversions(known.crds); err != nil {
		return "", err
	}
	for _, controller := range in.controllers {
		made.Controllers = append(made.Controllers, mapped{controller.name, true})
	}
	isMapped := func(watch declaredWatch) bool { return watch.Mapped }
	made.Mapper = len(in.controllers)+in.runnables > 0 || slices.ContainsFunc(made.Watches, isMapped)
	made.Role, made.Single = known.role, made.Mapper && !in.Stateless
	return encode(made), nil
}

func (c *hostCache) declare(known resources) (watches []declaredWatch, _ error) {
	for _, informer := range c.informers {
		if !informer.isDeclared {
			continue
		}
		watch := declaredWatch{resource: known.of(informer.kind), selection: informer.selection}
		watch.mapped = mapped{informer.name, len(informer.handlers)+len(informer.indexes) > 0}
		watch.MetadataOnly = informer.form == metadataForm
		if watch.ClusterScoped {
			watch.Namespaces = nil
		}
		for _, index := range informer.indexes {
			watch.Indexes = append(watch.Indexes, mapped{index.field, true})
		}
		var name string
		if selector, err := fields.ParseSelector(watch.FieldSelector); err == nil {
			name, _ = selector.RequiresExactMatch("metadata.name")
		}
		group := informer.kind.Group
		if !known.role.allows("list", group, watch.Resource, name) || !known.role.allows("watch", group, watch.Resource, name) {
			return nil, fmt.Errorf("Setup watches %s, which Operator.Role does not allow; add the rule {apiGroups: [%q], resources: [%s], verbs: [list, watch]}, or if that is not its plural, add its CRD to Operator.CRDs",
				watch.Kind, group, watch.Resource)
		}
		watches = append(watches, watch)
	}
	slices.SortFunc(watches, func(a, b declaredWatch) int { return strings.Compare(a.Name, b.Name) })
	return watches, nil
}
