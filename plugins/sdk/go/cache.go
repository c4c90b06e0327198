package berth

import (
	"iter"
	"slices"
)

// A Cache is a view of one watch's objects. Its methods give narrower copies.
//
// Every read is a subscription, a miss too: the key is called again when the answer may have
// changed. A watch that is not synced gives an error, never an empty answer. So does one that is
// undeclared, unless the plugin's Role lets it start.
type Cache[T any] struct {
	query query
}

type query struct {
	Watch         string  `json:"watch,omitempty"`
	APIVersion    string  `json:"apiVersion,omitempty"`
	Kind          string  `json:"kind,omitempty"`
	Member        string  `json:"member,omitempty"`
	Namespace     string  `json:"namespace,omitempty"`
	Name          *string `json:"name,omitempty"`
	LabelSelector string  `json:"labelSelector,omitempty"`
	Index         *string `json:"index,omitempty"`
	Value         *string `json:"value,omitempty"`
	Continue      string  `json:"continue,omitempty"`
}

// Cache reads the plugin's watch of this kind.
func (k Kind[T]) Cache() Cache[T] {
	return Cache[T]{query{APIVersion: k.APIVersion, Kind: k.Kind}}
}

// Named reads the watch with this name, for a plugin with several watches of the kind.
func (c Cache[T]) Named(watch string) Cache[T] {
	c.query.Watch, c.query.APIVersion, c.query.Kind = watch, "", ""
	return c
}

// Namespace reads in one namespace. Without one, lists cover all that are watched.
func (c Cache[T]) Namespace(namespace string) Cache[T] {
	c.query.Namespace = namespace
	return c
}

// Member reads in a member cluster. The watch must have Members.
func (c Cache[T]) Member(member string) Cache[T] {
	c.query.Member = member
	return c
}

// Labels narrows lists by a label selector, as kubectl takes it.
func (c Cache[T]) Labels(selector string) Cache[T] {
	c.query.LabelSelector = selector
	return c
}

// Get gives the object with this name, or nil if there is none.
func (c Cache[T]) Get(name string) (*T, error) {
	c.query.Name, c.query.LabelSelector = &name, ""
	return decoded[T](hostCacheGet(encode(c.query)))
}

// List gives the objects as of one moment, sorted by namespace and name. It holds one page at a time.
func (c Cache[T]) List() iter.Seq2[*T, error] {
	return c.pages(hostCacheList)
}

// ByIndex is [Cache.List] for the objects that one of the watch's indexes holds under value.
func (c Cache[T]) ByIndex(index, value string) iter.Seq2[*T, error] {
	c.query.Index, c.query.Value = &index, &value
	values := indexFuncFor(c.query)
	return c.pages(func(query string) (page, error) {
		page, err := hostCacheByIndex(query)
		if values != nil {
			// Berth gives all that may have the value.
			page.items = slices.DeleteFunc(page.items, func(item []byte) bool { return values.lacks(item, value) })
		}
		return page, err
	})
}

func (c Cache[T]) pages(fetch func(query string) (page, error)) iter.Seq2[*T, error] {
	return items[T](func(next string) (page, error) {
		query := c.query
		query.Continue = next
		return fetch(encode(query))
	})
}

// items ends at a page that cannot be fetched, but goes on past an object that cannot be decoded.
func items[T any](fetch func(next string) (page, error)) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		for next := ""; ; {
			page, err := fetch(next)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, item := range page.items {
				if !yield(decode[T](item)) {
					return
				}
			}
			if next = page.next; next == "" {
				return
			}
		}
	}
}

func decoded[T any](text []byte, err error) (*T, error) {
	if err != nil || text == nil {
		return nil, err
	}
	return decode[T](text)
}
