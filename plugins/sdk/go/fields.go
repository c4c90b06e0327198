package berth

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// These are the most that Berth takes.
const (
	maxPaths = 256
	maxNames = 32
)

// FieldsOf gives the sorted paths of the fields that encoding/json decodes into T, for a [Watch]'s
// Projection. Paths are exact, so a json tag must spell its name as the API does, in case too.
//
// Paths pass through pointers, slices and arrays. They end at a map, an interface, a type that
// decodes itself, a type where it recurs, and a struct with no fields or with one that has no name
// in its tag. If T itself is such a type, the answer is nil, which stands for whole objects. If there
// are more paths than Berth takes, they are cut to the depth at which they fit.
func FieldsOf[T any]() []string {
	level := []projected{{of: reflect.TypeFor[T]()}}
	for range maxNames {
		var next []projected
		isDeeper := false
		for _, field := range level {
			if inner := field.inner(); len(inner) > 0 {
				next, isDeeper = append(next, inner...), true
			} else {
				next = append(next, projected{path: field.path})
			}
		}
		if !isDeeper || len(next) > maxPaths {
			break
		}
		level = next
	}
	if level[0].path == "" {
		return nil
	}
	paths := make([]string, len(level))
	for at, field := range level {
		paths[at] = strings.TrimPrefix(field.path, ".")
	}
	slices.Sort(paths)
	return paths
}

type projected struct {
	path string
	// of is nil once the field is known to be needed whole.
	of reflect.Type
	// within are the types on the way to the field.
	within []reflect.Type
}

// inner gives the fields of this one, or none if it is needed whole.
func (p projected) inner() []projected {
	for p.of != nil && !slices.Contains(p.within, p.of) {
		switch reflect.New(p.of).Interface().(type) {
		case json.Unmarshaler, encoding.TextUnmarshaler:
			return nil
		}
		switch p.of.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Array:
			p.of, p.within = p.of.Elem(), append(slices.Clip(p.within), p.of)
		case reflect.Struct:
			return p.structFields()
		default:
			return nil
		}
	}
	return nil
}

// structFields goes through embedded structs from the outside in, since an outer field hides an
// inner one with its name.
func (p projected) structFields() []projected {
	var found []projected
	within := append(slices.Clip(p.within), p.of)
	structs, named := []reflect.Type{p.of}, map[string]bool{}
	for at := 0; at < len(structs); at++ {
		for i := range structs[at].NumField() {
			field := structs[at].Field(i)
			tag, pointee := field.Tag.Get("json"), field.Type
			if pointee.Kind() == reflect.Pointer {
				pointee = pointee.Elem()
			}
			embedsStruct := field.Anonymous && pointee.Kind() == reflect.Struct
			switch name := tagName(tag); {
			case tag == "-" || !field.IsExported() && !embedsStruct:
			case name == "" && embedsStruct && !slices.Contains(p.within, pointee):
				if !slices.Contains(structs, pointee) {
					structs = append(structs, pointee)
				}
			case name == "":
				// Either an embedded struct recurs, or nothing says in which case the API spells the name.
				return nil
			case !named[name]:
				named[name] = true
				found = append(found, projected{p.path + pathStep(name), field.Type, within})
			}
		}
	}
	return found
}

// tagName gives the name in a json tag, unless encoding/json would ignore it.
func tagName(tag string) string {
	name, _, _ := strings.Cut(tag, ",")
	if !isAlphanumericOr("!#$%&()*+-./:;<=>?@[]^_{|}~ ", name) {
		return ""
	}
	return name
}

// pathStep needs only one kind of quotes, since a tag's name has neither.
func pathStep(name string) string {
	if isAlphanumericOr("_-/$", name) {
		return "." + name
	}
	return `["` + name + `"]`
}

func isAlphanumericOr(others, name string) bool {
	return !strings.ContainsFunc(name, func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune(others, c)
	})
}
