package ctrlplugin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// A form is the Go type that an informer gives its objects.
type form string

const (
	typedForm        form = ""
	unstructuredForm form = "unstructured"
	metadataForm     form = "metadata"
)

// A hostCache is the manager's cache. The objects are in the host.
type hostCache struct {
	options cache.Options
	faults  *faults
	// selections are by kind. The default has the empty kind.
	selections map[schema.GroupVersionKind]selection
	memo       memo

	mutex     sync.Mutex
	informers []*informer
}

func newHostCache(options cache.Options, faults *faults) (*hostCache, error) {
	selections, err := readSelections(options)
	return &hostCache{options: options, faults: faults, selections: selections}, err
}

// informerOf takes an object, or a list of them.
func (c *hostCache) informerOf(object runtime.Object, isList bool) (*informer, error) {
	kind, err := apiutil.GVKForObject(object, c.options.Scheme)
	if err != nil {
		return nil, err
	}
	if isList {
		kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	}
	wanted := typedForm
	switch object.(type) {
	case runtime.Unstructured:
		wanted = unstructuredForm
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		wanted = metadataForm
	}

	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, known := range c.informers {
		if known.kind == kind && known.form == wanted {
			return known, nil
		}
	}
	selection, isSpecial := c.selections[kind]
	if !isSpecial {
		selection = c.selections[schema.GroupVersionKind{}]
	}
	// The order in which sources start may differ between instances, so it is no part of the name.
	parts := slices.DeleteFunc([]string{kind.Kind, kind.Version, kind.Group, string(wanted)}, func(part string) bool { return part == "" })
	made := &informer{cache: c, name: strings.ToLower(strings.Join(parts, ".")), kind: kind, form: wanted, selection: selection}
	c.informers = append(c.informers, made)
	return made, nil
}

// declared gives nil unless Setup has asked for that informer.
func (c *hostCache) declared(name string) *informer {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, known := range c.informers {
		if known.isDeclared && known.name == name {
			return known
		}
	}
	return nil
}

// askFor makes the informer a watch of the descriptor, unless it is too late. Then a read starts it.
func (c *hostCache) askFor(object client.Object) (*informer, error) {
	informer, err := c.informerOf(object, false)
	isLoading := c.faults.isLoading()
	switch {
	case err != nil && isLoading:
		return nil, c.faults.refuse("cannot watch %T: %w; add its type to Operator.Scheme", object, err)
	case err != nil:
		return nil, err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	informer.isAskedFor, informer.isDeclared = true, informer.isDeclared || isLoading
	return informer, nil
}

func (c *hostCache) GetInformer(_ context.Context, object client.Object, _ ...cache.InformerGetOption) (cache.Informer, error) {
	informer, err := c.askFor(object)
	if err != nil {
		return nil, err
	}
	return informer, nil
}

func (c *hostCache) GetInformerForKind(ctx context.Context, kind schema.GroupVersionKind, _ ...cache.InformerGetOption) (cache.Informer, error) {
	object, err := newTyped(c.options.Scheme, kind)
	if err != nil {
		return nil, err
	}
	return c.GetInformer(ctx, object)
}

func (c *hostCache) IndexField(_ context.Context, object client.Object, field string, values client.IndexerFunc) error {
	if !c.faults.isLoading() {
		return c.faults.refuse("the index %q of %T is added after Setup; %s", field, object, learnsAtLoading)
	}
	informer, err := c.askFor(object)
	if err != nil {
		return err
	}
	if informer.index(field) != nil {
		return fmt.Errorf("indexer conflict: %s has the index %q already", informer.kind.Kind, field)
	}
	informer.indexes = append(informer.indexes, index{field, values})
	return nil
}

func (c *hostCache) RemoveInformer(_ context.Context, object client.Object) error {
	return c.faults.refuse("cannot remove the informer of %T: a plugin's watches run until it is reloaded", object)
}

func (c *hostCache) Start(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

// WaitForCacheSync need not wait: the host answers no read from a cache that is not synced.
func (c *hostCache) WaitForCacheSync(context.Context) bool { return true }
