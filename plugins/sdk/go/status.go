package berth

import (
	"bytes"
	"encoding/json"
	"slices"
)

// decodeExactly keeps numbers as text, since a float64 cannot hold every int64.
func decodeExactly(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// isMet says whether every wanted field already has its value. The API server drops nulls, so a
// field that is null equals one that is absent.
func isMet(current, wanted map[string]any) bool {
	for name, value := range wanted {
		if !same(current[name], value) {
			return false
		}
	}
	return true
}

func same(current, wanted any) bool {
	switch wanted := wanted.(type) {
	case map[string]any:
		has, ok := current.(map[string]any)
		for name, value := range has {
			if _, kept := wanted[name]; !kept && value != nil {
				return false
			}
		}
		return ok && isMet(has, wanted)
	case []any:
		has, ok := current.([]any)
		return ok && slices.EqualFunc(has, wanted, same)
	case json.Number:
		has, ok := current.(json.Number)
		return ok && sameNumber(has, wanted)
	default:
		return current == wanted
	}
}

// sameNumber allows for the server giving 1.0 back as 1.
func sameNumber(a, b json.Number) bool {
	_, errA := a.Int64()
	_, errB := b.Int64()
	if errA == nil && errB == nil {
		return a == b
	}
	x, errA := a.Float64()
	y, errB := b.Float64()
	return errA == nil && errB == nil && x == y
}

// removeTheRest turns wanted into the merge patch that replaces current whole.
func removeTheRest(current, wanted any) {
	has, _ := current.(map[string]any)
	fields, ok := wanted.(map[string]any)
	if !ok {
		return
	}
	for name, value := range has {
		if field, kept := fields[name]; kept {
			removeTheRest(value, field)
		} else {
			fields[name] = nil
		}
	}
}
