package berth

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"berth.dev/berth/internal/bridge"
)

// A Webhook is a function that the API server asks before it stores or deletes an object of one
// kind.
//
//	berth.Webhook[Widget]{
//		Name: "size", Kind: widgets,
//		Validate: func(request *berth.Admission[Widget]) (berth.Decision, error) {
//			if request.Object.Spec.Size > 10 {
//				return berth.Invalid("spec.size", "must be at most 10"), nil
//			}
//			return berth.Allow(), nil
//		},
//	}
//
// The function may not write. It can read the caches in Reads, and the live objects that the
// plugin's Access allows. If it returns an error, or an object cannot be decoded as T, the request
// is refused, unless IgnoreFailures is set.
type Webhook[T any] struct {
	// Name is a DNS label. It and Kind are required, and one of Validate and Mutate.
	Name string
	Kind AnyKind
	// Validate allows or denies a request.
	Validate func(request *Admission[T]) (Decision, error)
	// Mutate may also change the request's Object. Only what it changes is changed, so the fields
	// that T lacks are kept. Each field that T has needs a json tag.
	Mutate func(request *Admission[T]) (Decision, error)

	// Reads are the watches for [Kind.Cache]. The webhook is called only while they are synced. A
	// cache lags, so two simultaneous requests can both pass a check of it.
	Reads []Watched

	// Operations are of CREATE, UPDATE and, with Validate, DELETE. If nil, they are the first two.
	Operations []string
	// Subresource, such as status, makes it get the requests for that subresource alone.
	Subresource string
	// Namespaces, if nil, are all that the settings allow. Berth refuses an empty slice.
	Namespaces []string
	// NamespaceSelector and ObjectSelector are label selectors, as kubectl takes them.
	NamespaceSelector, ObjectSelector string
	// MatchConditions must all hold for a request to reach it.
	MatchConditions []MatchCondition
	// IgnoreFailures lets a request pass if the webhook fails or cannot be reached.
	IgnoreFailures bool
	// ReinvokeIfNeeded has Mutate called again if a later webhook changes the object.
	ReinvokeIfNeeded bool
	// Timeout is how long the API server waits, rounded up to seconds: 1 to 30. The default is 10.
	Timeout time.Duration
}

// A MatchCondition is an expression in CEL, as in a webhook configuration.
type MatchCondition struct {
	Name       string `json:"name"`
	Expression string `json:"expression"`
}

// An Admission is a request to the API server, as a [Webhook] gets it.
type Admission[T any] struct {
	// Operation is CREATE, UPDATE or DELETE.
	Operation string
	// Namespace is empty for a cluster-scoped kind, and Name if it is yet to be generated.
	Namespace, Name string
	// Object is as it would be stored, or for DELETE the one that is deleted. OldObject is as it is
	// stored now, and nil for CREATE.
	Object, OldObject *T
	User              User
	// DryRun says that the request will not be stored, as with kubectl apply --dry-run=server.
	DryRun bool
}

// AnyWebhook is a [Webhook] of any type.
type AnyWebhook interface {
	named(name string) bool
	// declare adds its watches, and gives its entry in the descriptor.
	declare(*needs) (any, error)
	admit(admissionRequest) (admissionAnswer, error)
}

type admissionRequest struct {
	Webhook string
	Admission[json.RawMessage]
}

func (w Webhook[T]) named(name string) bool { return w.Name == name }

func (w Webhook[T]) declare(d *needs) (any, error) {
	if w.Kind == nil || (w.Validate == nil) == (w.Mutate == nil) {
		return nil, fmt.Errorf("the webhook %q needs a Kind, and one of Validate and Mutate", w.Name)
	}
	entry := webhookEntry{
		Name: w.Name, Type: "validating", kind: w.Kind.kind(), Subresource: w.Subresource,
		Operations: w.Operations, Namespaces: w.Namespaces, NamespaceSelector: w.NamespaceSelector,
		ObjectSelector: w.ObjectSelector, MatchConditions: w.MatchConditions,
		TimeoutSeconds: int64(w.Timeout / time.Second),
	}
	if w.Timeout%time.Second > 0 {
		entry.TimeoutSeconds++
	}
	if w.IgnoreFailures {
		entry.FailurePolicy = "Ignore"
	}
	if w.ReinvokeIfNeeded {
		entry.ReinvocationPolicy = "IfNeeded"
	}
	for _, read := range w.Reads {
		entry.Reads = append(entry.Reads, d.addWatch(read.watch()))
	}
	if w.Mutate == nil {
		return entry, nil
	}
	entry.Type = "mutating"
	return entry, checkTags[T]()
}

type webhookEntry struct {
	Name string `json:"name"`
	Type string `json:"type"`
	kind
	Subresource        string           `json:"subresource,omitempty"`
	Operations         []string         `json:"operations,omitzero"`
	Namespaces         []string         `json:"namespaces,omitzero"`
	NamespaceSelector  string           `json:"namespaceSelector,omitempty"`
	ObjectSelector     string           `json:"objectSelector,omitempty"`
	MatchConditions    []MatchCondition `json:"matchConditions,omitempty"`
	FailurePolicy      string           `json:"failurePolicy,omitempty"`
	ReinvocationPolicy string           `json:"reinvocationPolicy,omitempty"`
	TimeoutSeconds     int64            `json:"timeoutSeconds,omitempty"`
	Reads              []string         `json:"reads,omitempty"`
}

func (w Webhook[T]) admit(r admissionRequest) (none admissionAnswer, err error) {
	request := &Admission[T]{Operation: r.Operation, Namespace: r.Namespace, Name: r.Name, User: r.User, DryRun: r.DryRun}
	if r.Object != nil {
		if request.Object, err = decodePrivate[T]("the object", *r.Object); err != nil {
			return none, err
		}
	}
	if r.OldObject != nil {
		if request.OldObject, err = decodePrivate[T]("the old object", *r.OldObject); err != nil {
			return none, err
		}
	}
	request.Object = cmp.Or(request.Object, request.OldObject)
	if w.Mutate == nil {
		decision, err := w.Validate(request)
		return decision.answer(), err
	}

	unchanged, err := encodeObject(request.Object)
	if err != nil {
		return none, err
	}
	decision, err := w.Mutate(request)
	answer := decision.answer()
	if err != nil || decision.denied {
		return answer, err
	}
	object, err := encodeObject(request.Object)
	if !bytes.Equal(object, unchanged) {
		answer.Object, answer.Unchanged = object, unchanged
	}
	return answer, err
}

func admit(request string) string {
	defer causes.Clear()
	answer, err := dispatchAdmission(request)
	if err != nil {
		answer = admissionAnswer{Result: "error", Message: bridge.Explain(err)}
	}
	return encode(answer)
}

func dispatchAdmission(text string) (none admissionAnswer, err error) {
	var request admissionRequest
	if err := json.Unmarshal([]byte(text), &request); err != nil {
		return none, fmt.Errorf("cannot decode the request: %w", err)
	}
	plugin, err := currentPlugin()
	if err != nil {
		return none, err
	}
	for _, webhook := range plugin.Webhooks {
		if webhook.named(request.Webhook) {
			return webhook.admit(request)
		}
	}
	return none, fmt.Errorf("no webhook is named %s", request.Webhook)
}
