package berth

// A Kind is a kind of Kubernetes object, and the type T that encoding/json decodes it to. T may be
// from k8s.io/api. A struct with only the fields that the plugin reads makes a much smaller module.
type Kind[T any] struct {
	// APIVersion and Kind are as in a manifest.
	APIVersion, Kind string
	// Resource is the plural in URLs and RBAC. The default is the English plural, in lower case.
	Resource string
	// ClusterScoped says that objects of this kind have no namespace.
	ClusterScoped bool
}

// AnyKind is a [Kind] of any type.
type AnyKind interface {
	Watched
	kind() kind
}

// Watched is a [Watch], or a [Kind], which stands for the watch of all its objects.
type Watched interface {
	watch() Watch
}

// A Watch is a set of objects that Berth keeps cached. The plugin is called only while it is
// complete.
type Watch struct {
	// Kind is required.
	Kind AnyKind `json:"-"`
	// Name is for [Cache.Named], which only a plugin with several watches of a kind needs.
	Name string `json:"name"`
	// Namespaces, if nil, are all that the settings allow. Berth refuses an empty slice.
	Namespaces []string `json:"namespaces,omitzero"`
	// LabelSelector and FieldSelector are as kubectl takes them.
	LabelSelector string `json:"labelSelector,omitempty"`
	FieldSelector string `json:"fieldSelector,omitempty"`
	// MetadataOnly fetches only apiVersion, kind and metadata.
	MetadataOnly bool `json:"metadataOnly,omitempty"`
	// Projection, if not nil, has the paths of the only fields that the plugin gets, such as
	// spec.containers.image. A change to any other wakes no key. Objects always have apiVersion, kind
	// and metadata's name, namespace, uid, resourceVersion, generation and deletionTimestamp. Berth
	// takes 1 to 256 paths, and none with MetadataOnly. [FieldsOf] derives them from a type.
	Projection []string `json:"projection,omitzero"`
	// Optional lets the plugin run while the watch is not synced. Reading it then gives an error
	// whose reason is NotSynced.
	Optional bool    `json:"optional,omitempty"`
	Changes  Changes `json:"changes,omitzero"`
	Indexes  []Index `json:"indexes,omitempty"`
	// Members watches in every member cluster, and not in Berth's own.
	Members bool `json:"members,omitempty"`
}

// Changes narrows the changes that wake keys. If it is zero, all do. Creation, the start of a
// deletion and its end always do.
type Changes struct {
	Generation  bool `json:"generation,omitempty"`
	Labels      bool `json:"labels,omitempty"`
	Annotations bool `json:"annotations,omitempty"`
	// Fields are paths, such as spec.replicas.
	Fields []string `json:"fields,omitempty"`
}

// An Index is for [Cache.ByIndex]. It has a name and one of the other fields, or is made by
// [IndexFunc].
type Index struct {
	Name string `json:"name"`
	// Field is a path. It passes through arrays: spec.containers.image gives every image.
	Field string `json:"field,omitempty"`
	// Label is the name of a label.
	Label string `json:"label,omitempty"`
	// Owner indexes objects by the UIDs of their owners.
	Owner bool `json:"owner,omitempty"`

	// values is a pointer so that an Index can be compared.
	values *indexFunc
}

// Access lists the requests that a plugin will make about one kind through [Kind.API]. Berth
// refuses all others.
type Access struct {
	// Kind is required.
	Kind AnyKind `json:"-"`
	// Verbs are of create, update, patch, delete, deletecollection, get and list. An apply takes
	// create and patch.
	Verbs []string `json:"verbs"`
	// Subresource makes the entry cover that subresource alone.
	Subresource string `json:"subresource,omitempty"`
	// Namespaces, if nil, are all that the settings allow. Berth refuses an empty slice.
	Namespaces []string `json:"namespaces,omitzero"`
	// Members covers the member clusters, and not Berth's own.
	Members bool `json:"members,omitempty"`
}

// A Rule is a right in RBAC. A plugin's Rules are those that the API server will demand beyond the
// requests themselves, such as bind on clusterroles. They allow no request.
type Rule struct {
	APIGroups     []string `json:"apiGroups"`
	Resources     []string `json:"resources"`
	Verbs         []string `json:"verbs"`
	ResourceNames []string `json:"resourceNames,omitempty"`
}

type kind struct {
	APIVersion    string `json:"apiVersion"`
	Kind          string `json:"kind"`
	Resource      string `json:"resource,omitempty"`
	ClusterScoped bool   `json:"clusterScoped,omitempty"`
}

func (k Kind[T]) kind() kind   { return kind(k) }
func (k Kind[T]) watch() Watch { return Watch{Kind: k} }
func (w Watch) watch() Watch   { return w }
