package ctrlplugin

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	operators "k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"berth.dev/berth"
	"berth.dev/berth/internal/bridge"
)

type query struct {
	Watch         string     `json:"watch,omitempty"`
	APIVersion    string     `json:"apiVersion,omitempty"`
	Kind          string     `json:"kind,omitempty"`
	Start         *selection `json:"start,omitempty"`
	Namespace     string     `json:"namespace,omitempty"`
	Name          *string    `json:"name,omitempty"`
	LabelSelector string     `json:"labelSelector,omitempty"`
	Index         string     `json:"index,omitempty"`
	Value         *string    `json:"value,omitempty"`
	Continue      string     `json:"continue,omitempty"`
}

// queryFor begins a query of the watch that holds such objects.
func (c *hostCache) queryFor(object runtime.Object, isList bool) (*informer, query, error) {
	yield()
	if c.faults.isLoading() {
		return nil, query{}, c.faults.refuse("Setup reads %T; %s", object, noClusterInSetup)
	}
	informer, err := c.informerOf(object, isList)
	if err != nil {
		return nil, query{}, err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	switch {
	case informer.isDeclared:
		return informer, query{Watch: informer.name}, nil
	case c.options.ReaderFailOnMissingInformer && !informer.isAskedFor:
		return nil, query{}, &cache.ErrResourceNotCached{GVK: informer.kind}
	}
	start := informer.selection
	start.MetadataOnly = informer.form == metadataForm
	return informer, query{APIVersion: informer.kind.GroupVersion().String(), Kind: informer.kind.Kind, Start: &start}, nil
}

func (c *hostCache) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	informer, query, err := c.queryFor(into, false)
	if err != nil {
		return err
	}
	query.Namespace, query.Name = key.Namespace, &key.Name
	text, err := bridge.Host.CacheGet(encode(query))
	// The host refuses a key that lacks its namespace. No object has such a key.
	if err != nil && (key.Namespace != "" || berth.Reason(err) != "BadRequest" || !informer.isNamespaced()) {
		return informer.failure(err)
	}
	if text == nil {
		// controller-runtime names the kind here, and not the resource.
		return apierrors.NewNotFound(schema.GroupResource{Group: informer.kind.Group, Resource: informer.kind.Kind}, key.Name)
	}
	object, isShared, err := informer.shared(text, possible)
	if err != nil {
		return err
	}
	if reflect.TypeOf(object) != reflect.TypeOf(into) {
		return fmt.Errorf("cache had type %T, but %T was asked for", object, into)
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(informer.own(object, isShared)).Elem())
	return nil
}

// isNamespaced is false in doubt.
func (i *informer) isNamespaced() bool {
	isNamespaced, err := apiutil.IsGVKNamespaced(i.kind, i.cache.options.Mapper)
	return err == nil && isNamespaced
}

func (c *hostCache) List(_ context.Context, into client.ObjectList, given ...client.ListOption) error {
	options := new(client.ListOptions).ApplyOptions(given)
	if options.Continue != "" {
		return errors.New("continue list option is not supported by the cache")
	}
	informer, query, err := c.queryFor(into, true)
	if err != nil {
		return err
	}
	wanted, err := informer.indexed(options.FieldSelector)
	if err != nil {
		return err
	}
	query.Namespace = options.Namespace
	if len(wanted) > 0 {
		query.Index, query.Value = wanted[0].Field, &wanted[0].Value
	}
	selector := options.LabelSelector
	if selector == nil {
		selector = labels.Everything()
	}
	texts, size, err := fetch(query, selector)
	if err != nil {
		return informer.failure(err)
	}

	chance := possible
	if size > memoBytes {
		chance = unlikely
	}
	var objects []runtime.Object
	for at, text := range texts {
		if options.Limit > 0 && int64(len(objects)) == options.Limit {
			break
		}
		object, isShared, err := informer.shared(text, chance)
		if err != nil {
			return err
		}
		texts[at] = nil
		lacks := func(field fields.Requirement) bool {
			return !slices.Contains(informer.index(field.Field)(object), field.Value)
		}
		// The host ignores the namespace for a kind that has none.
		isWithin := options.Namespace == "" || options.Namespace == object.GetNamespace()
		if isWithin && selector.Matches(labels.Set(object.GetLabels())) && !slices.ContainsFunc(wanted, lacks) {
			objects = append(objects, informer.own(object, isShared))
		}
	}
	if err := meta.SetList(into, objects); err != nil {
		return err
	}
	// As controller-runtime's cache does, so that a loop over pages fails.
	into.SetContinue("continue-not-supported")
	return nil
}

// indexed checks that each field of the selector has an index.
func (i *informer) indexed(selector fields.Selector) (fields.Requirements, error) {
	if selector == nil {
		return nil, nil
	}
	wanted := selector.Requirements()
	isInexact := func(field fields.Requirement) bool {
		return field.Operator != operators.Equals && field.Operator != operators.DoubleEquals
	}
	if len(wanted) == 0 || slices.ContainsFunc(wanted, isInexact) {
		return nil, errors.New("non-exact field matches are not supported by the cache")
	}
	for _, field := range wanted {
		if i.index(field.Field) == nil {
			return nil, fmt.Errorf("Index with name field:%s does not exist", field.Field)
		}
	}
	return wanted, nil
}

// fetch gives at least the objects that match, and their size. It takes all pages at once, since a
// list can be continued only in the call that began it.
func fetch(query query, selector labels.Selector) (texts [][]byte, size int, _ error) {
	if selectsNothing(selector) {
		return nil, 0, nil
	}
	page := bridge.Host.CacheList
	if query.Value != nil {
		page = bridge.Host.CacheByIndex
	}
	for query.LabelSelector = selector.String(); ; {
		items, next, err := page(encode(query))
		// client.MatchingLabels takes values that no selector's text can hold.
		if berth.Reason(err) == "BadRequest" && query.LabelSelector != "" && query.Continue == "" {
			query.LabelSelector = ""
			continue
		}
		if err != nil {
			return nil, 0, err
		}
		for _, item := range items {
			texts, size = append(texts, item), size+len(item)
		}
		if query.Continue = next; next == "" {
			return texts, size, nil
		}
	}
}

// failure gives the host's error as controller-runtime would have it.
func (i *informer) failure(err error) error {
	if berth.Reason(err) == "KindNotServed" {
		return &meta.NoKindMatchError{GroupKind: i.kind.GroupKind(), SearchedVersions: []string{i.kind.Version}}
	}
	status := statusOf(err)
	if mayPass(int(status.Code)) {
		i.cache.faults.noteOutage(err)
	}
	return &apierrors.StatusError{ErrStatus: status}
}
