package berth

import (
	"fmt"
	"slices"
	"strings"
)

// descriptor is a plugin in the form that the host takes.
type descriptor struct {
	Version     string `json:"version,omitempty"`
	Description string `json:"description,omitempty"`
	needs
	Webhooks    []any    `json:"webhooks,omitempty"`
	Conversions []any    `json:"conversions,omitempty"`
	Rules       []Rule   `json:"rules,omitempty"`
	Role        []Rule   `json:"role,omitempty"`
	CRDs        []string `json:"crds,omitempty"`
	Mapper      bool     `json:"mapper,omitempty"`
	Single      bool     `json:"single,omitempty"`
	Handler     bool     `json:"handler,omitempty"`
	Reuse       bool     `json:"reuse"`
}

// needs is the part that a descriptor and a run-time declaration share.
type needs struct {
	Watches     []watchEntry      `json:"watches,omitempty"`
	Controllers []controllerEntry `json:"controllers,omitempty"`
	Writes      []writeEntry      `json:"writes,omitempty"`

	// prefix keeps a declaration's watch names apart from the descriptor's and from each other's.
	prefix string
	// names has the name of each watch, by its encoding as it was given.
	names map[string]string
}

type watchEntry struct {
	kind
	Watch
	// Indexes stands in for the watch's own.
	Indexes []indexEntry `json:"indexes,omitempty"`
	Mapped  bool         `json:"mapped,omitempty"`

	// maps are those that controllers have for this watch.
	maps []boundMap
}

type indexEntry struct {
	Index
	Mapped bool `json:"mapped,omitempty"`
}

type writeEntry struct {
	kind
	Access
}

type controllerEntry struct {
	Name      string        `json:"name"`
	Primary   string        `json:"primary,omitempty"`
	Owns      []string      `json:"owns,omitempty"`
	Finalizer string        `json:"finalizer,omitempty"`
	Previous  bool          `json:"previous,omitempty"`
	OwnWrites bool          `json:"wakeOnOwnWrites,omitempty"`
	Debounce  debounceEntry `json:"debounce,omitzero"`
}

type debounceEntry struct {
	QuietMs   int64 `json:"quietMs"`
	LongestMs int64 `json:"longestMs"`
}

func newDescriptor(plugin Plugin) *descriptor {
	d := &descriptor{
		Version: plugin.Version, Description: plugin.Description, needs: needs{names: map[string]string{}},
		Rules: plugin.Rules, CRDs: plugin.CRDs, Handler: plugin.Handler != nil,
		Role: plugin.Role, Single: plugin.Single,
		// Starting the runtime and running every init function costs far more than a call.
		Reuse: true,
	}
	for _, controller := range plugin.Controllers {
		d.addController(controller.bind())
	}
	for _, watched := range plugin.Watches {
		d.addWatch(watched.watch())
	}
	for _, access := range plugin.Access {
		d.addAccess(access)
	}
	return d
}

func wholeDescriptor(plugin Plugin) (*descriptor, error) {
	d := newDescriptor(plugin)
	err := d.addHooks(plugin)
	d.Mapper = slices.ContainsFunc(d.Watches, func(watch watchEntry) bool { return watch.Mapped })
	return d, err
}

// addHooks comes last, so that a new webhook renames no watch.
func (d *descriptor) addHooks(plugin Plugin) error {
	for _, webhook := range plugin.Webhooks {
		entry, err := webhook.declare(&d.needs)
		if err != nil {
			return err
		}
		d.Webhooks = append(d.Webhooks, entry)
	}
	for _, conversion := range plugin.Conversions {
		entry, err := conversion.entry()
		if err != nil {
			return err
		}
		d.Conversions = append(d.Conversions, entry)
	}
	return nil
}

func (d *needs) addController(c bound) {
	entry := controllerEntry{
		Name: c.name, Finalizer: c.finalizer, Previous: c.previous, OwnWrites: c.ownWrites,
		Debounce: debounceEntry{milliseconds(c.debounce.Quiet), milliseconds(c.debounce.Longest)},
	}
	if c.primary != nil {
		entry.Primary = d.addWatch(c.primary.watch())
	}
	for _, owned := range c.owns {
		watch := owned.watch()
		entry.Owns = append(entry.Owns, d.addWatch(watch))
		d.addAccess(Access{Kind: watch.Kind, Namespaces: watch.Namespaces, Members: watch.Members, Verbs: []string{"create", "patch", "delete"}})
	}
	for _, read := range c.reads {
		d.addWatch(read.watch())
	}
	for _, each := range c.maps {
		watch, keys := each.bind()
		mapped := d.named(d.addWatch(watch))
		mapped.Mapped, mapped.maps = true, append(mapped.maps, boundMap{c.name, keys})
	}
	if c.status {
		watch := c.primary.watch()
		d.addAccess(Access{Kind: watch.Kind, Namespaces: watch.Namespaces, Subresource: "status", Verbs: []string{"patch"}})
	}
	for _, access := range c.access {
		d.addAccess(access)
	}
	d.Controllers = append(d.Controllers, entry)
}

// addWatch gives the watch's name. Equal watches are one.
func (d *needs) addWatch(watch Watch) string {
	if watch.Kind == nil {
		panic("a berth.Watch needs a Kind")
	}
	entry := watchEntry{kind: watch.Kind.kind(), Watch: watch}
	for _, index := range watch.Indexes {
		entry.Indexes = append(entry.Indexes, indexEntry{index, index.values != nil})
		entry.Mapped = entry.Mapped || index.values != nil
	}
	given := encode(entry)
	if name, known := d.names[given]; known {
		return name
	}
	if entry.Name == "" {
		entry.Name = d.freeName(entry)
	}
	d.names[given] = entry.Name
	d.Watches = append(d.Watches, entry)
	return entry.Name
}

// named gives a watch that has been added.
func (d *needs) named(name string) *watchEntry {
	return &d.Watches[slices.IndexFunc(d.Watches, func(watch watchEntry) bool { return watch.Name == name })]
}

func (d *needs) freeName(of watchEntry) string {
	base := d.prefix + strings.ToLower(of.kind.Kind)
	if group, _, grouped := strings.Cut(of.APIVersion, "/"); grouped {
		base += "." + group
	}
	if of.Members {
		base += ".members"
	}
	name := base
	taken := func(other watchEntry) bool { return other.Name == name }
	for number := 2; slices.ContainsFunc(d.Watches, taken); number++ {
		name = fmt.Sprintf("%s-%d", base, number)
	}
	return name
}

// addAccess joins the entry that covers the same objects, if there is one.
func (d *needs) addAccess(access Access) {
	if access.Kind == nil {
		panic("a berth.Access needs a Kind")
	}
	of, verbs := access.Kind.kind(), access.Verbs
	at := slices.IndexFunc(d.Writes, func(other writeEntry) bool {
		return other.kind == of && other.Subresource == access.Subresource && other.Members == access.Members &&
			(other.Namespaces == nil) == (access.Namespaces == nil) &&
			slices.Equal(other.Namespaces, access.Namespaces)
	})
	if at < 0 {
		at, access.Verbs = len(d.Writes), []string{}
		d.Writes = append(d.Writes, writeEntry{of, access})
	}
	for _, verb := range verbs {
		if !slices.Contains(d.Writes[at].Verbs, verb) {
			d.Writes[at].Verbs = append(d.Writes[at].Verbs, verb)
		}
	}
}
