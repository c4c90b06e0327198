package berth

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
)

// An API makes writes and live reads of one kind. Its option methods give changed copies.
//
// A body is anything that encoding/json encodes: a T, a smaller struct or a map. It may leave out
// apiVersion and kind. Writes give the object as it is afterwards.
type API[T any] struct {
	// options has them all. Each request takes those that the host accepts for it.
	options target
}

type target struct {
	APIVersion      string `json:"apiVersion"`
	Kind            string `json:"kind"`
	Namespace       string `json:"namespace,omitempty"`
	Name            string `json:"name,omitempty"`
	Subresource     string `json:"subresource,omitempty"`
	Member          string `json:"member,omitempty"`
	UID             string `json:"uid,omitempty"`
	ResourceVersion string `json:"resourceVersion,omitempty"`
	Force           *bool  `json:"force,omitempty"`
	Child           bool   `json:"child,omitempty"`
	Adopt           bool   `json:"adopt,omitempty"`
	Replace         bool   `json:"replace,omitempty"`
	Once            bool   `json:"once,omitempty"`
	OwnerReference  bool   `json:"ownerReferenceIfPossible,omitempty"`
	Type            string `json:"type,omitempty"`
	Propagation     string `json:"propagation,omitempty"`
	LabelSelector   string `json:"labelSelector,omitempty"`
	FieldSelector   string `json:"fieldSelector,omitempty"`
	Continue        string `json:"continue,omitempty"`
}

// API makes requests about this kind. A controller must have declared the [Access].
func (k Kind[T]) API() API[T] {
	return API[T]{options: target{APIVersion: k.APIVersion, Kind: k.Kind}}
}

// Children writes children of the key, by default in its namespace. The controller must own the kind.
//
// Children are labelled with the key, wake it when they change, and can be pruned. Where
// Kubernetes allows it, they also get an owner reference. An existing object that is not this
// key's child is left alone, with an error whose reason is NotOwned. So is a copy of a child,
// though it has the labels.
func (k Kind[T]) Children(cx *Context) API[T] {
	api := k.API()
	api.options.Child, api.options.OwnerReference = true, true
	if !k.ClusterScoped {
		api.options.Namespace = cx.Namespace
	}
	return api
}

// Namespace works in this namespace. Without one, an apply, a create or an update takes the body's,
// and a list covers all.
func (a API[T]) Namespace(namespace string) API[T] {
	a.options.Namespace = namespace
	return a
}

// Member works in a member cluster.
func (a API[T]) Member(member string) API[T] {
	a.options.Member = member
	return a
}

// WithoutOwnerReference gives children none, so that Kubernetes' garbage collector ignores them.
func (a API[T]) WithoutOwnerReference() API[T] {
	a.options.OwnerReference = false
	return a
}

// Subresource works on a subresource, such as status, scale or eviction.
func (a API[T]) Subresource(subresource string) API[T] {
	a.options.Subresource = subresource
	return a
}

// IfUID makes an apply, a patch or a delete fail unless the object has this UID.
func (a API[T]) IfUID(uid string) API[T] {
	a.options.UID = uid
	return a
}

// IfResourceVersion makes an apply, a patch or a delete fail unless the object has this version.
func (a API[T]) IfResourceVersion(version string) API[T] {
	a.options.ResourceVersion = version
	return a
}

// WithoutForce makes an apply fail with Conflict where it would take a field from another manager.
func (a API[T]) WithoutForce() API[T] {
	a.options.Force = new(bool)
	return a
}

// Adopt lets an apply of a child take over an object that is not this key's child.
func (a API[T]) Adopt() API[T] {
	a.options.Adopt = true
	return a
}

// ReplaceIfImmutable lets an apply of a child delete it and make it anew, if an immutable field
// would change and the API server would accept the new object. Whatever the old child held is lost.
// While finalizers hold it, the apply fails with Conflict, and its going wakes the key.
func (a API[T]) ReplaceIfImmutable() API[T] {
	a.options.Replace = true
	return a
}

// Propagation sets what a delete does to dependants: Background (the default), Foreground or Orphan.
func (a API[T]) Propagation(propagation string) API[T] {
	a.options.Propagation = propagation
	return a
}

// Labels narrows a live list or a DeleteCollection by a label selector.
func (a API[T]) Labels(selector string) API[T] {
	a.options.LabelSelector = selector
	return a
}

// Fields narrows a live list or a DeleteCollection by a field selector.
func (a API[T]) Fields(selector string) API[T] {
	a.options.FieldSelector = selector
	return a
}

// Apply creates or updates an object by server-side apply. Berth sends nothing if the object is
// still as the same apply left it.
func (a API[T]) Apply(object any) (*T, error) {
	to := a.guarded("")
	to.Force, to.Adopt = a.options.Force, a.options.Adopt && a.options.Child
	to.Replace = a.options.Replace && a.options.Child
	return a.put(hostAPIApply, to, object)
}

// Create creates an object, or fails with AlreadyExists.
func (a API[T]) Create(object any) (*T, error) {
	return a.put(hostAPICreate, a.plain(""), object)
}

// CreateOnce creates a child if there is none with its name, and otherwise gives the existing one
// unchanged. Either way this call does not prune it. Use it for what must be made only once, such
// as a password. It works only on [Kind.Children], and the object must have a name.
func (a API[T]) CreateOnce(object any) (*T, error) {
	to := a.plain("")
	to.Once = true
	return a.put(hostAPICreate, to, object)
}

// Keep spares one of the [Kind.Children] from this call's pruning, and sends no request. It is no
// error if there is none.
func (a API[T]) Keep(name string) error {
	return failure(hostAPIKeep(encode(a.Subresource("").plain(name))))
}

// Update replaces an object that was read, or fails with Conflict if it has changed since. The body
// needs its uid and resourceVersion. Fields that the body's type lacks are dropped.
func (a API[T]) Update(object any) (*T, error) {
	a.options.Child, a.options.OwnerReference = false, false
	return a.put(hostAPIUpdate, a.plain(""), object)
}

// Patch changes an object by a JSON merge patch, in which null removes a field.
func (a API[T]) Patch(name string, patch any) (*T, error) {
	return a.patch(name, "merge", patch)
}

// JSONPatch changes an object by a JSON patch: a slice of operations.
func (a API[T]) JSONPatch(name string, operations any) (*T, error) {
	return a.patch(name, "json", operations)
}

// StrategicPatch changes an object of a built-in kind by a strategic merge patch.
func (a API[T]) StrategicPatch(name string, patch any) (*T, error) {
	return a.patch(name, "strategic", patch)
}

// Delete deletes an object. It is no error if there is none.
func (a API[T]) Delete(name string) error {
	to := a.guarded(name)
	to.Propagation = a.options.Propagation
	return failure(hostAPIDelete(encode(to)))
}

// DeleteCollection deletes all objects in the namespace that match [API.Labels] and [API.Fields],
// children or not. It needs one of the two.
func (a API[T]) DeleteCollection() error {
	to := a.selected()
	to.Propagation = a.options.Propagation
	return failure(hostAPIDeleteCollection(encode(to)))
}

// LiveGet asks the API server for an object, and gives nil if there is none. Unlike a cache read,
// it subscribes to nothing.
func (a API[T]) LiveGet(name string) (*T, error) {
	return decoded[T](hostAPIGet(encode(a.plain(name))))
}

// LiveList asks the API server for a list. Unlike a cache read, it subscribes to nothing.
func (a API[T]) LiveList() iter.Seq2[*T, error] {
	return items[T](func(next string) (page, error) {
		to := a.selected()
		to.Continue = next
		return hostAPIList(encode(to))
	})
}

func (a API[T]) plain(name string) target {
	o := a.options
	return target{APIVersion: o.APIVersion, Kind: o.Kind, Namespace: o.Namespace, Name: name, Subresource: o.Subresource, Member: o.Member}
}

func (a API[T]) selected() target {
	to := a.plain("")
	to.LabelSelector, to.FieldSelector = a.options.LabelSelector, a.options.FieldSelector
	return to
}

func (a API[T]) guarded(name string) target {
	to := a.plain(name)
	to.UID, to.ResourceVersion = a.options.UID, a.options.ResourceVersion
	return to
}

func (a API[T]) put(send func(target, object string) ([]byte, error), to target, object any) (*T, error) {
	text, err := json.Marshal(object)
	if err != nil {
		return nil, fmt.Errorf("cannot encode the body: %w", err)
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(text, &fields) != nil || len(fields) == 0 {
		return nil, errors.New("the body must be an object with metadata")
	}
	for name, value := range map[string]string{"apiVersion": to.APIVersion, "kind": to.Kind} {
		if given := string(fields[name]); given == "" || given == `""` {
			fields[name] = json.RawMessage(encode(value))
		}
	}
	to.Child, to.OwnerReference = a.options.Child, a.options.OwnerReference
	return decoded[T](send(encode(to), encode(fields)))
}

func (a API[T]) patch(name, patchType string, patch any) (*T, error) {
	text, err := json.Marshal(patch)
	if err != nil {
		return nil, fmt.Errorf("cannot encode the patch: %w", err)
	}
	to := a.guarded(name)
	to.Type = patchType
	return decoded[T](hostAPIPatch(encode(to), string(text)))
}
