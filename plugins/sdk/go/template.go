package berth

import (
	"encoding/json"
	"fmt"
	"slices"
)

// A Template makes controllers at run time, from parameters that encoding/json can carry. List it
// in the plugin's Templates.
type Template[P any] struct {
	Name string
	// Make runs for every call of such a controller. The name that it gives it is ignored.
	Make func(parameters P) (AnyController, error)
}

// AnyTemplate is a [Template] of any type.
type AnyTemplate interface {
	name() string
	make(parameters []byte) (AnyController, error)
}

// A Gate is the state of a run-time controller's watches.
type Gate struct {
	// Ready says that they are synced, so that it runs. If not, Reason says what it waits for.
	Ready  bool
	Reason string
}

// parameters is all that another instance needs to make a run-time controller again.
type parameters struct {
	Template string          `json:"template"`
	Value    json.RawMessage `json:"value"`
}

// Declare starts a controller, or keeps it running. It runs until a successful call for this key
// leaves it out, and this key is called again when its gate opens or closes.
//
// The name is a DNS label, unique in the plugin. The settings' allow.rules must cover all that the
// controller needs.
func (t Template[P]) Declare(cx *Context, name string, with P) (Gate, error) {
	value, err := json.Marshal(with)
	if err != nil {
		return Gate{}, fmt.Errorf("cannot encode the parameters: %w", err)
	}
	declaration := struct {
		Name string `json:"name"`
		needs
		Parameters parameters `json:"parameters"`
	}{name, needs{prefix: name + ".", names: map[string]string{}}, parameters{t.Name, value}}
	controller, err := declaration.Parameters.controller(cx.templates, name)
	if err != nil {
		return Gate{}, err
	}
	declaration.addController(controller)
	gate, err := decoded[Gate](hostRuntimeDeclare(encode(declaration)))
	if err != nil {
		return Gate{}, err
	}
	return *gate, nil
}

func (t Template[P]) name() string { return t.Name }

func (t Template[P]) make(parameters []byte) (AnyController, error) {
	with, err := decode[P](parameters)
	if err != nil {
		return nil, err
	}
	return t.Make(*with)
}

func (p parameters) controller(templates []AnyTemplate, name string) (bound, error) {
	at := slices.IndexFunc(templates, func(t AnyTemplate) bool { return t.name() == p.Template })
	if at < 0 {
		return bound{}, Terminal(fmt.Errorf("no template is named %s; add it to the plugin's Templates", p.Template))
	}
	made, err := templates[at].make(p.Value)
	if err != nil {
		return bound{}, err
	}
	controller := made.bind()
	controller.name = name
	return controller, nil
}
