package berth

import "log/slog"

// A Reference names an object, for events about it. [Kind.Reference] makes one.
type Reference struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	// UID is what `kubectl describe` finds the events by.
	UID string `json:"uid,omitempty"`
}

// Reference names an object of this kind.
func (k Kind[T]) Reference(namespace, name, uid string) Reference {
	return Reference{k.APIVersion, k.Kind, namespace, name, uid}
}

// Event records a Normal event on the object. The reason is one word in UpperCamelCase. Berth
// merges repeats and limits the rate. An event is never worth failing for, so a refusal is only logged.
func (cx *Context) Event(reason, message string) { record("Normal", reason, message, nil) }

// Warning is [Context.Event] for something that needs attention.
func (cx *Context) Warning(reason, message string) { record("Warning", reason, message, nil) }

// Event is [Context.Event] for another object than the one that is reconciled.
func (r Reference) Event(reason, message string) { record("Normal", reason, message, &r) }

// Warning is [Context.Warning] for another object than the one that is reconciled.
func (r Reference) Warning(reason, message string) { record("Warning", reason, message, &r) }

func record(eventType, reason, message string, regarding *Reference) {
	event := map[string]any{"type": eventType, "reason": reason, "message": message, "regarding": regarding}
	if err := failure(hostRuntimeEvent(encode(event))); err != nil {
		slog.Warn("cannot record the event " + reason + ": " + err.Error())
	}
}
