package berth

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
)

// A Context is one call for one key.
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

	primary Watched
	// gone says that the key has no live object. A singleton never has one.
	gone, finalizing bool
	// object and previous are nil if absent.
	object, previous []byte
	// latest is the object as this call last saw it, or wrote its status.
	latest []byte
}

type request struct {
	Controller                    string
	Key                           struct{ Namespace, Name string }
	Causes                        []string
	UID                           string
	Object, Previous              *json.RawMessage
	Gone, Finalizing, CacheBehind bool
	Failures                      int
}

func newContext(r request, primary Watched) *Context {
	cx := &Context{
		Namespace: r.Key.Namespace, Name: r.Key.Name, UID: r.UID, Causes: r.Causes,
		Failures: r.Failures, CacheBehind: r.CacheBehind, primary: primary,
		gone: (r.Gone && !r.Finalizing) || r.Object == nil, finalizing: r.Finalizing,
	}
	if r.Object != nil {
		cx.object, cx.latest = *r.Object, *r.Object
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

// SetStatus sets fields of the object's status, unless they already have these values. The
// controller must have WritesStatus.
//
// Each field of the struct or map replaces the field with its name, and one that encodes as null
// removes it. Fields that are left out stay as they are, so beware of omitempty.
func (cx *Context) SetStatus(status any) error {
	if cx.gone {
		return Terminal(errors.New("cannot set a status: this key has no object"))
	}
	text, err := json.Marshal(status)
	if err != nil {
		return fmt.Errorf("cannot encode the status: %w", err)
	}
	var wanted map[string]any
	if decodeExactly(text, &wanted) != nil || wanted == nil {
		return Terminal(errors.New("cannot set a status that is not a struct or a map"))
	}
	var current struct{ Status map[string]any }
	if err := decodeExactly(cx.latest, &current); err != nil {
		return fmt.Errorf("cannot decode the status: %w", err)
	}
	if isMet(current.Status, wanted) && !cx.CacheBehind {
		return nil
	}
	for name, value := range wanted {
		removeTheRest(current.Status[name], value)
	}
	api := Kind[json.RawMessage](cx.primary.watch().Kind.kind()).API()
	written, err := api.Namespace(cx.Namespace).Subresource("status").Patch(cx.Name, map[string]any{"status": wanted})
	if err != nil {
		return err
	}
	cx.latest = *written
	return nil
}

// Event records a Normal event on the object. The reason is one word in UpperCamelCase. Berth
// merges repeats and limits the rate. An event is never worth failing for, so a refusal is only logged.
func (cx *Context) Event(reason, message string) { record("Normal", reason, message) }

// Warning is [Context.Event] for something that needs attention.
func (cx *Context) Warning(reason, message string) { record("Warning", reason, message) }

func record(eventType, reason, message string) {
	event := map[string]string{"type": eventType, "reason": reason, "message": message}
	if err := hostEvent(encode(event)); err != nil {
		slog.Warn("cannot record the event " + reason + ": " + err.Error())
	}
}

func (cx *Context) deleting() bool {
	// The search is much quicker than decoding, and nearly always settles it.
	if !bytes.Contains(cx.object, []byte(`"deletionTimestamp"`)) {
		return false
	}
	var object struct {
		Metadata struct{ DeletionTimestamp string }
	}
	return json.Unmarshal(cx.object, &object) == nil && object.Metadata.DeletionTimestamp != ""
}
