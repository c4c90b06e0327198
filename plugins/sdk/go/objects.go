package berth

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// decodePrivate is decode with errors that quote no value. A webhook sees objects that were never
// stored, and that the reader of its errors may have no right to.
func decodePrivate[T any](what string, text []byte) (*T, error) {
	object := new(T)
	err := json.Unmarshal(text, object)
	if err == nil {
		return object, nil
	}
	cause := "a value is not valid"
	if mismatch := new(json.UnmarshalTypeError); errors.As(err, &mismatch) {
		cause = strings.TrimPrefix(fmt.Sprintf("%s: expected %v", mismatch.Field, mismatch.Type), ": ")
	}
	return nil, fmt.Errorf("cannot decode %s as %T: %s", what, *object, cause)
}

func encodeObject[T any](object *T) ([]byte, error) {
	if object == nil {
		return nil, errors.New("the object is nil")
	}
	text, err := json.Marshal(object)
	if err != nil {
		return nil, fmt.Errorf("cannot encode the object: %w", err)
	}
	return text, nil
}

// checkTags refuses a type with a field that has no name in JSON. Such a field is read from spec
// but written as Spec, which the API server would drop in silence.
func checkTags[T any]() error {
	if path := untagged(reflect.TypeFor[T](), map[reflect.Type]bool{}); path != "" {
		return fmt.Errorf("the field %v%s needs a json tag with its name", reflect.TypeFor[T](), path)
	}
	return nil
}

// untagged gives the path of the first such field.
func untagged(of reflect.Type, seen map[reflect.Type]bool) string {
	switch reflect.New(of).Interface().(type) {
	case json.Marshaler, encoding.TextMarshaler:
		return ""
	}
	if seen[of] {
		return ""
	}
	seen[of] = true
	switch of.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return untagged(of.Elem(), seen)
	case reflect.Struct:
		for i := range of.NumField() {
			field := of.Field(i)
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name == "-" || !field.IsExported() && !field.Anonymous {
				continue
			}
			if name == "" && !field.Anonymous {
				return "." + field.Name
			}
			if path := untagged(field.Type, seen); path != "" {
				return "." + field.Name + path
			}
		}
	}
	return ""
}
