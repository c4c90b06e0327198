package berth

import "slices"

var (
	// hasIndexFuncs says that the plugin has called IndexFunc. If not, its calls need not look for any.
	hasIndexFuncs bool
	// indexed has the watches of such a plugin, under their final names.
	indexed []watchEntry
)

type indexFunc func(object []byte) ([]string, error)

// IndexFunc indexes objects by what a function gives, which must depend on the object alone. One
// that cannot be decoded as T is under every value.
//
// It costs more than a Field: a look-up subscribes as a list does. The watch can have no Changes,
// and be neither Optional, nor for Members, nor a [Template]'s.
func IndexFunc[T any](name string, values func(object *T) []string) Index {
	hasIndexFuncs = true
	var decoding indexFunc = func(text []byte) ([]string, error) {
		object, err := decode[T](text)
		if err != nil {
			return nil, err
		}
		return values(object), nil
	}
	return Index{Name: name, values: &decoding}
}

func (f indexFunc) lacks(object []byte, value string) bool {
	values, err := f(object)
	return err == nil && !slices.Contains(values, value)
}

// indexFuncFor gives the function of the index that a query names, if it has one.
func indexFuncFor(q query) indexFunc {
	for _, watch := range indexed {
		isOfKind := q.Member == "" && q.APIVersion == watch.APIVersion && q.Kind == watch.kind.Kind
		for _, index := range watch.Indexes {
			if (q.Watch == watch.Name || isOfKind) && index.Name == *q.Index && index.Mapped {
				return *index.values
			}
		}
	}
	return nil
}
