package berth

import (
	"encoding/json"
	"errors"
	"sync"
)

// A StatusCause is one of the things that an API server, or a [Webhook], found wrong with a
// request. Any field may be empty.
type StatusCause struct {
	// Reason is one word, such as FieldValueInvalid.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Field is a path, such as spec.ports[0].name.
	Field string `json:"field"`
}

// causes maps each *Error of this call to its []StatusCause. Error cannot hold them: plugins may
// compare it, and write it as a literal with no field names.
var causes sync.Map

// Causes gives the causes of the [Error] that err is or wraps, such as one for each invalid field.
// Most errors have none. They are known until the reconcile returns.
func Causes(err error) []StatusCause {
	var refusal *Error
	if errors.As(err, &refusal) {
		if found, ok := causes.Load(refusal); ok {
			return found.([]StatusCause)
		}
	}
	return nil
}

// noteCauses takes what the host's error-details gave.
func noteCauses(refusal *Error, details []byte) {
	var given struct{ Causes []StatusCause }
	if json.Unmarshal(details, &given) == nil && len(given.Causes) > 0 {
		causes.Store(refusal, given.Causes)
	}
}
