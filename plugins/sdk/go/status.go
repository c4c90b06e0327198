package berth

import (
	"encoding/json"
	"fmt"
)

// A Condition is an entry of status.conditions. Berth adds its observedGeneration, and moves its
// lastTransitionTime when its Status changes.
type Condition struct {
	Type   string          `json:"type"`
	Status ConditionStatus `json:"status"`
	// Reason is one word in UpperCamelCase.
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// A ConditionStatus says whether a [Condition] holds.
type ConditionStatus string

// These are all that there are. ConditionAbsent removes the condition.
const (
	ConditionTrue    ConditionStatus = "True"
	ConditionFalse   ConditionStatus = "False"
	ConditionUnknown ConditionStatus = "Unknown"
	ConditionAbsent  ConditionStatus = "Absent"
)

// SetStatus sets fields of the object's status, unless they already have these values. The
// controller must have WritesStatus.
//
// Each field of the struct or map replaces the field with its name, and one that encodes as null
// removes it. Fields that are left out stay as they are, so beware of omitempty.
func (cx *Context) SetStatus(status any) error { return cx.SetStatusWith(status) }

// SetConditions sets these conditions, unless they are so already. Others stay as they are.
func (cx *Context) SetConditions(conditions ...Condition) error {
	return cx.SetStatusWith(struct{}{}, conditions...)
}

// SetStatusWith is [Context.SetStatus] and [Context.SetConditions] in one write.
func (cx *Context) SetStatusWith(status any, conditions ...Condition) error {
	update, err := json.Marshal(struct {
		Fields     any         `json:"fields"`
		Conditions []Condition `json:"conditions,omitempty"`
	}{status, conditions})
	if err != nil {
		return fmt.Errorf("cannot encode the status: %w", err)
	}
	if err = failure(hostAPISetStatus(string(update))); Reason(err) == "InvalidStatus" {
		return Terminal(err)
	}
	return err
}

// A Verdict says how far an object has come.
type Verdict struct {
	// Status is Current if it is ready, and else InProgress, Failed or Terminating.
	Status  string
	Message string
}

// Readiness judges whether an object is ready, as `berth wait` does. It needs the whole object,
// such as a [json.RawMessage], and not a struct with some of its fields.
func Readiness(object any) (Verdict, error) {
	text, err := json.Marshal(object)
	if err != nil {
		return Verdict{}, fmt.Errorf("cannot encode the object: %w", err)
	}
	verdict, err := decoded[Verdict](hostRuntimeReadiness(string(text)))
	if err != nil {
		return Verdict{}, err
	}
	return *verdict, nil
}
