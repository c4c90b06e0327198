package main

import "berth.dev/berth"

type Deed struct {
	Spec struct {
		Do string `json:"do"`
	} `json:"spec"`
}

func projectingPlugin() berth.Plugin {
	whole := berth.Kind[object]{APIVersion: probes.APIVersion, Kind: probes.Kind}
	return berth.Plugin{Controllers: []berth.AnyController{berth.Controller[object]{
		Name: "projecting", WritesStatus: true,
		Primary: berth.Watch{Kind: whole, Projection: berth.FieldsOf[Deed]()},
		Reconcile: func(cx *berth.Context, probe *object) (berth.Result, error) {
			return berth.Result{}, cx.SetStatus(object{"spec": (*probe)["spec"]})
		},
	}}}
}
