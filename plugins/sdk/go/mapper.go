package berth

import (
	"encoding/json"
	"fmt"

	"berth.dev/berth/internal/bridge"
)

// A Map wakes the keys that a function gives for an object that has changed, both as it was and as
// it is. Use it only for what no read subscribes to. A [Template]'s controller cannot have one.
type Map[T any] struct {
	// Watch and Keys are required. The watch can be neither Optional nor for Members.
	Watch Watched
	Keys  func(object *T) ([]Key, error)
}

// AnyMap is a [Map] of any type.
type AnyMap interface {
	bind() (Watch, keysFunc)
}

// A Key names a primary object. The namespace is empty for a cluster-scoped one.
type Key struct {
	Namespace, Name string
}

type keysFunc func(object []byte) ([]Key, error)

type boundMap struct {
	controller string
	keys       keysFunc
}

type mappedEvent struct {
	Watch, Cause string
	Object       int
	Previous     *int
}

type mapperAnswer struct {
	Keys    []map[string]any `json:"keys,omitempty"`
	Indexes []map[string]any `json:"indexes,omitempty"`
	Errors  []map[string]any `json:"errors,omitempty"`
}

func (m Map[T]) bind() (Watch, keysFunc) {
	if m.Watch == nil || m.Keys == nil {
		panic("a berth.Map needs a Watch and Keys")
	}
	return m.Watch.watch(), func(text []byte) ([]Key, error) {
		object, err := decode[T](text)
		if err != nil {
			return nil, err
		}
		return m.Keys(object)
	}
}

// mapEvents panics to fail as a whole, since its answer has no way to.
func mapEvents(text string, objects [][]byte) string {
	defer causes.Clear()
	var request struct {
		Events  []mappedEvent
		Leading bool
	}
	if err := json.Unmarshal([]byte(text), &request); err != nil {
		panic(fmt.Errorf("cannot decode the request: %w", err))
	}
	plugin, err := currentPlugin()
	if err != nil {
		panic(err)
	}
	all, err := wholeDescriptor(plugin)
	if err != nil {
		panic(err)
	}
	var answer mapperAnswer
	for at, event := range request.Events {
		watch := all.named(event.Watch)
		if event.Cause != "deleted" {
			answer.addValues(at, watch.Indexes, objects[event.Object])
		}
		if request.Leading && event.Previous != nil {
			answer.addKeys(at, watch.maps, objects[*event.Previous])
		}
		if request.Leading {
			answer.addKeys(at, watch.maps, objects[event.Object])
		}
	}
	return encode(answer)
}

func (a *mapperAnswer) addValues(event int, indexes []indexEntry, object []byte) {
	for _, index := range indexes {
		if !index.Mapped {
			continue
		}
		values, err := (*index.values)(object)
		a.addError(event, err)
		if len(values) > 0 {
			a.Indexes = append(a.Indexes, map[string]any{"event": event, "index": index.Name, "values": values})
		}
	}
}

func (a *mapperAnswer) addKeys(event int, maps []boundMap, object []byte) {
	for _, each := range maps {
		keys, err := each.keys(object)
		a.addError(event, err)
		for _, key := range keys {
			a.Keys = append(a.Keys, map[string]any{
				"event": event, "controller": each.controller, "namespace": key.Namespace, "name": key.Name,
			})
		}
	}
}

func (a *mapperAnswer) addError(event int, err error) {
	if err != nil {
		a.Errors = append(a.Errors, map[string]any{"event": event, "message": bridge.Explain(err)})
	}
}
