package ctrlplugin

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const learnsAtLoading = "add it in Setup, as Berth learns the watches at loading"

// An informer is one of the host's watches, with the functions that its events go to.
type informer struct {
	cache *hostCache
	name  string
	kind  schema.GroupVersionKind
	form  form
	selection
	indexes []index

	// The cache's mutex guards these.
	isAskedFor, isDeclared bool
	handlers               []*registration
}

type index struct {
	field  string
	values client.IndexerFunc
}

type registration struct {
	toolscache.ResourceEventHandler
	synced
}

// synced is all that an operator can see: it is called only once its caches are.
type synced struct{}

var closed = make(chan struct{})

func init() { close(closed) }

func (synced) HasSynced() bool                          { return true }
func (synced) HasSyncedChecker() toolscache.DoneChecker { return synced{} }
func (synced) Name() string                             { return "Berth's cache" }
func (synced) Done() <-chan struct{}                    { return closed }

func (*informer) HasSynced() bool                          { return true }
func (*informer) HasSyncedChecker() toolscache.DoneChecker { return synced{} }
func (*informer) IsStopped() bool                          { return false }

// index gives nil if there is none.
func (i *informer) index(field string) client.IndexerFunc {
	for _, index := range i.indexes {
		if index.field == field {
			return index.values
		}
	}
	return nil
}

func (i *informer) currentHandlers() []*registration {
	i.cache.mutex.Lock()
	defer i.cache.mutex.Unlock()
	return i.handlers
}

func (i *informer) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	if !i.cache.faults.isLoading() {
		return nil, i.cache.faults.refuse("a watch of %s is added after Setup; %s", i.kind.Kind, learnsAtLoading)
	}
	added := &registration{ResourceEventHandler: handler}
	i.cache.mutex.Lock()
	defer i.cache.mutex.Unlock()
	i.handlers = append(i.handlers, added)
	return added, nil
}

func (i *informer) AddEventHandlerWithResyncPeriod(handler toolscache.ResourceEventHandler, period time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, toolscache.HandlerOptions{ResyncPeriod: &period})
}

func (i *informer) AddEventHandlerWithOptions(handler toolscache.ResourceEventHandler, options toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	if options.ResyncPeriod != nil && *options.ResyncPeriod != 0 {
		return nil, i.cache.faults.refuse("a handler of %s has a resync period of its own; %s", i.kind.Kind, resyncs)
	}
	return i.AddEventHandler(handler)
}

func (i *informer) RemoveEventHandler(handle toolscache.ResourceEventHandlerRegistration) error {
	i.cache.mutex.Lock()
	defer i.cache.mutex.Unlock()
	i.handlers = slices.DeleteFunc(slices.Clone(i.handlers), func(added *registration) bool { return added == handle })
	return nil
}

func (i *informer) AddIndexers(toolscache.Indexers) error {
	return i.cache.faults.refuse("the informer of %s has no store for AddIndexers; use the manager's GetFieldIndexer", i.kind.Kind)
}
