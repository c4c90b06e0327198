package berth

import (
	"cmp"
	"context"
	"encoding/json"
	"time"
)

// A Context is one call for one key. It is also a [context.Context], which is done when the call
// has returned. It has no deadline, since Berth itself ends a call that passes its limits.
type Context struct {
	// Namespace and Name are the key. The namespace is empty for a cluster-scoped object, and both
	// are for a singleton.
	Namespace, Name string
	// UID is the object's, if the key has or had one.
	UID string
	// Causes are of initial, added, modified, deleted, dependency, resync and requeue. They are a
	// hint: a correct reconcile does the same work whatever woke it.
	Causes []string
	// Failures counts the key's calls that have failed in a row.
	Failures int
	// CacheBehind says that the caches may not yet show this key's last writes.
	CacheBehind bool
	// Controller is the name of the one that is called.
	Controller string

	// function is the one of its controller's that the call is for.
	function string
	// object and previous are nil if absent.
	object, previous []byte
	templates        []AnyTemplate
	// span is nil in a Context that a test has made.
	span context.Context
}

type request struct {
	Controller, Function string
	Key                  struct{ Namespace, Name string }
	Causes               []string
	UID                  string
	Object, Previous     *json.RawMessage
	Parameters           *parameters
	CacheBehind          bool
	Failures             int
}

func newContext(span context.Context, r request, templates []AnyTemplate) *Context {
	cx := &Context{
		Namespace: r.Key.Namespace, Name: r.Key.Name, UID: r.UID, Causes: r.Causes,
		Failures: r.Failures, CacheBehind: r.CacheBehind, function: r.Function, templates: templates,
		Controller: r.Controller, span: span,
	}
	if r.Object != nil {
		cx.object = *r.Object
	}
	if r.Previous != nil {
		cx.previous = *r.Previous
	}
	return cx
}

// Previous gives the object as of the key's last success, if the controller has KeepsPrevious. It
// is nil if there has been none since Berth started.
func Previous[T any](cx *Context) (*T, error) {
	if cx.previous == nil {
		return nil, nil
	}
	return decode[T](cx.previous)
}

// Deadline gives none.
func (cx *Context) Deadline() (time.Time, bool) { return cx.context().Deadline() }

// Done is closed when the call has returned.
func (cx *Context) Done() <-chan struct{} { return cx.context().Done() }

// Err says whether Done is closed.
func (cx *Context) Err() error { return cx.context().Err() }

// Value holds nothing of Berth's.
func (cx *Context) Value(key any) any { return cx.context().Value(key) }

func (cx *Context) context() context.Context { return cmp.Or(cx.span, context.Background()) }
