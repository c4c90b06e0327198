package main

import "berth.dev/berth"

// A version has only what differs between the two: Berth carries over the metadata and the status.
// What is absent stays so, since the API server also converts the partial objects of an apply.
type version[Spec any] struct {
	Spec *Spec `json:"spec,omitzero"`
}

type specV1 struct {
	CPU    *int64   `json:"cpu,omitzero"`
	Admins []string `json:"admins,omitzero"`
}

type specV2beta1 struct {
	Quota          quota    `json:"quota,omitzero"`
	Administrators []string `json:"administrators,omitzero"`
}

type quota struct {
	CPU *int64 `json:"cpu,omitzero"`
}

// conversion is optional: where webhooks are not granted, Berth serves v1 alone.
var conversion = berth.Conversion[version[specV1]]{
	Hub:      tenants,
	Spokes:   []berth.Spoke[version[specV1]]{berth.NewSpoke("examples.berth.dev/v2beta1", toV1, fromV1)},
	Optional: true,
}

func toV1(from *version[specV2beta1]) (*version[specV1], error) {
	var to version[specV1]
	if spec := from.Spec; spec != nil {
		to.Spec = &specV1{CPU: spec.Quota.CPU, Admins: spec.Administrators}
	}
	return &to, nil
}

func fromV1(from *version[specV1]) (*version[specV2beta1], error) {
	var to version[specV2beta1]
	if spec := from.Spec; spec != nil {
		to.Spec = &specV2beta1{Quota: quota{CPU: spec.CPU}, Administrators: spec.Admins}
	}
	return &to, nil
}
