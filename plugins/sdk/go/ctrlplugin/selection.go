package ctrlplugin

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// A selection is what the cache's options say of one kind, as a watch has it.
type selection struct {
	Namespaces    []string `json:"namespaces,omitempty"`
	LabelSelector string   `json:"labelSelector,omitempty"`
	FieldSelector string   `json:"fieldSelector,omitempty"`
	MetadataOnly  bool     `json:"metadataOnly,omitempty"`
	transform     toolscache.TransformFunc
}

// readSelections gives the default under the empty kind.
func readSelections(options cache.Options) (map[schema.GroupVersionKind]selection, error) {
	general, err := newSelection(cache.ByObject{}, options)
	if err != nil {
		return nil, fmt.Errorf("Options.Cache: %w", err)
	}
	selections := map[schema.GroupVersionKind]selection{{}: general}
	for object, special := range options.ByObject {
		kind, err := apiutil.GVKForObject(object, options.Scheme)
		if err == nil {
			selections[kind], err = newSelection(special, options)
		}
		if err != nil {
			return nil, fmt.Errorf("Options.Cache.ByObject[%T]: %w", object, err)
		}
	}
	return selections, nil
}

func newSelection(special cache.ByObject, options cache.Options) (made selection, _ error) {
	if special.SyncPeriod != nil {
		return made, fmt.Errorf("remove SyncPeriod: %s", resyncs)
	}
	namespaces := special.Namespaces
	if namespaces == nil {
		namespaces = options.DefaultNamespaces
	}
	for name := range namespaces {
		for _, config := range []cache.Config{namespaces[name], options.DefaultNamespaces[name]} {
			if config.LabelSelector != nil || config.FieldSelector != nil || config.Transform != nil || config.SyncPeriod != nil {
				return made, fmt.Errorf("the namespace %q has options of its own; give them for the whole kind, in ByObject", name)
			}
		}
	}
	if _, hasAll := namespaces[cache.AllNamespaces]; !hasAll {
		made.Namespaces = slices.Sorted(maps.Keys(namespaces))
	}
	if special.Label == nil {
		special.Label = options.DefaultLabelSelector
	}
	if special.Field == nil {
		special.Field = options.DefaultFieldSelector
	}
	if made.transform = special.Transform; made.transform == nil {
		made.transform = options.DefaultTransform
	}
	if special.Label != nil {
		if selectsNothing(special.Label) {
			return made, fmt.Errorf("its label selector matches nothing, which a watch cannot ask for")
		}
		made.LabelSelector = special.Label.String()
	}
	if special.Field != nil {
		made.FieldSelector = special.Field.String()
	}
	return made, nil
}

// selectsNothing finds labels.Nothing, whose text is that of labels.Everything.
func selectsNothing(selector labels.Selector) bool {
	_, isSelectable := selector.Requirements()
	return !isSelectable
}
