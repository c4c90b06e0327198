// Keeps a ConfigMap with a message for each Greeting.
package main

import (
	"fmt"

	"berth.dev/berth"
)

// A type needs only the fields that the plugin reads. Those of k8s.io/api work too.
type Greeting struct {
	Spec struct {
		Name string `json:"name"`
	} `json:"spec"`
}

var (
	greetings  = berth.Kind[Greeting]{APIVersion: "example.com/v1", Kind: "Greeting"}
	configMaps = berth.Kind[struct{}]{APIVersion: "v1", Kind: "ConfigMap"}
)

func init() { berth.Register(describe) }

// Berth never calls main.
func main() {}

// describe says what the plugin watches and writes. Berth refuses everything else.
func describe() (berth.Plugin, error) {
	controller := berth.Controller[Greeting]{
		Name:         "greeting",
		Primary:      greetings,
		Owns:         []berth.Watched{configMaps},
		WritesStatus: true,
		Reconcile:    reconcile,
	}
	return berth.Plugin{Version: "0.1.0", Controllers: []berth.AnyController{controller}}, nil
}

// reconcile runs when a Greeting or its ConfigMap changes.
func reconcile(cx *berth.Context, greeting *Greeting) (berth.Result, error) {
	message := fmt.Sprintf("Hello, %s!", greeting.Spec.Name)
	_, err := configMaps.Children(cx).Apply(map[string]any{
		"metadata": map[string]string{"name": cx.Name},
		"data":     map[string]string{"message": message},
	})
	if err != nil {
		return berth.Result{}, err
	}
	return berth.Result{}, cx.SetStatus(map[string]string{"message": message})
}
