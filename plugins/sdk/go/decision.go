package berth

import (
	"encoding/json"
	"slices"
)

// A Decision is what a [Webhook] says of a request. The zero Decision allows it.
type Decision struct {
	denied   bool
	message  string
	causes   []StatusCause
	warnings []string
}

// Allow lets the request pass, with the changes that Mutate has made.
func Allow() Decision { return Decision{} }

// Deny refuses the request: with a 403, or with a 422 if there are causes. The message may then be
// empty, and a cause's Reason defaults to FieldValueInvalid.
func Deny(message string, causes ...StatusCause) Decision {
	return Decision{denied: true, message: message, causes: causes}
}

// Invalid refuses the request for what is wrong with one field, such as spec.ports[0].name.
func Invalid(field, message string) Decision {
	return Deny("", StatusCause{Field: field, Message: message})
}

// Warn gives a copy with further warnings, which the user sees whether or not the request passes.
func (d Decision) Warn(warnings ...string) Decision {
	d.warnings = slices.Concat(d.warnings, warnings)
	return d
}

type admissionAnswer struct {
	Result    string          `json:"result"`
	Message   string          `json:"message,omitempty"`
	Causes    []causeEntry    `json:"causes,omitempty"`
	Warnings  []string        `json:"warnings,omitempty"`
	Object    json.RawMessage `json:"object,omitempty"`
	Unchanged json.RawMessage `json:"unchanged,omitempty"`
}

type causeEntry struct {
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message"`
	Field   string `json:"field"`
}

func (d Decision) answer() admissionAnswer {
	answer := admissionAnswer{Result: "allow", Message: d.message, Warnings: d.warnings}
	if d.denied {
		answer.Result = "deny"
	}
	for _, cause := range d.causes {
		answer.Causes = append(answer.Causes, causeEntry(cause))
	}
	return answer
}
