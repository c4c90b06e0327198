package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"berth.dev/berth"
	corev1 "k8s.io/api/core/v1"
)

// A Gadget writes its zero values, and lacks fields that the objects have.
type Gadget struct {
	Spec struct {
		Do    string `json:"do"`
		Note  string `json:"note"`
		Size  int64  `json:"size"`
		Parts []Part `json:"parts"`
	} `json:"spec"`
}

type Part struct {
	Name  string `json:"name"`
	Count int64  `json:"count"`
}

var notes = berth.Kind[corev1.ConfigMap]{APIVersion: "v1", Kind: "ConfigMap"}

func admissionPlugin(group, namespace string) berth.Plugin {
	gadgets := berth.Kind[Gadget]{APIVersion: group + "/v1", Kind: "Gadget"}
	always := func(decision berth.Decision) func(*berth.Admission[Gadget]) (berth.Decision, error) {
		return func(*berth.Admission[Gadget]) (berth.Decision, error) { return decision, nil }
	}
	return berth.Plugin{Webhooks: []berth.AnyWebhook{
		berth.Webhook[Gadget]{
			Name: "check", Kind: gadgets, Validate: checkGadget, Reads: []berth.Watched{notes},
			Operations: []string{"CREATE", "UPDATE", "DELETE"},
		},
		berth.Webhook[Gadget]{Name: "fill", Kind: gadgets, Mutate: fillGadget, Reads: []berth.Watched{notes}},
		berth.Webhook[Gadget]{
			Name: "options", Kind: gadgets, Validate: always(berth.Deny("options")),
			Subresource: "status", Operations: []string{"UPDATE"}, Namespaces: []string{namespace},
			NamespaceSelector: "!skip", ObjectSelector: "guarded=yes",
			MatchConditions: []berth.MatchCondition{{Name: "has-status", Expression: "has(object.status)"}},
			IgnoreFailures:  true, Timeout: 7 * time.Second,
		},
		berth.Webhook[Gadget]{Name: "again", Kind: gadgets, Mutate: always(berth.Allow()), ObjectSelector: "again", ReinvokeIfNeeded: true},
	}}
}

func checkGadget(request *berth.Admission[Gadget]) (berth.Decision, error) {
	if request.Operation == "DELETE" {
		if request.Object.Spec.Note == "hold" {
			return berth.Deny("held"), nil
		}
		request.Object = nil
		return showRequest(request), nil
	}
	switch spec := request.Object.Spec; spec.Do {
	case "show":
		return showRequest(request), nil
	case "read":
		found, err := notes.Cache().Namespace(request.Namespace).Get(spec.Note)
		if found == nil {
			return berth.Deny("no ConfigMap " + spec.Note), err
		}
		return berth.Allow().Warn(found.Data["note"]), nil
	case "causes":
		return berth.Deny("bad gadget",
			berth.StatusCause{Field: "spec.size", Message: "too large"},
			berth.StatusCause{Field: "spec.parts", Message: spec.Note, Reason: "FieldValueRequired"},
		).Warn("think again"), nil
	case "error":
		return berth.Decision{}, errors.New(spec.Note)
	case "panic":
		panic(spec.Note)
	}
	return berth.Allow(), nil
}

func showRequest(r *berth.Admission[Gadget]) berth.Decision {
	note := func(gadget *Gadget) string {
		if gadget == nil {
			return "-"
		}
		return gadget.Spec.Note
	}
	return berth.Allow().Warn(fmt.Sprintf("%s %s/%s new=%s old=%s user=%s uid=%s groups=%s extra=%s dryRun=%t",
		r.Operation, r.Namespace, r.Name, note(r.Object), note(r.OldObject), r.User.Name, r.User.UID,
		strings.Join(r.User.Groups, ","), strings.Join(r.User.Extra["scope"], ","), r.DryRun))
}

func fillGadget(request *berth.Admission[Gadget]) (berth.Decision, error) {
	spec := &request.Object.Spec
	if spec.Do == "refuse" {
		return berth.Deny(spec.Note), nil
	}
	if spec.Do != "fill" {
		return berth.Allow(), nil
	}
	if spec.Size == 0 {
		spec.Size = 3
	}
	spec.Parts = slices.DeleteFunc(spec.Parts, func(part Part) bool { return part.Name == "drop" })
	if !slices.ContainsFunc(spec.Parts, func(part Part) bool { return part.Name == "first" }) {
		spec.Parts = slices.Insert(spec.Parts, 0, Part{Name: "first", Count: 1})
	}
	defaults, err := notes.Cache().Namespace(request.Namespace).Get("defaults")
	if defaults != nil {
		spec.Note = defaults.Data["note"]
	}
	return berth.Allow().Warn("filled on " + request.Operation), err
}

type Gizmo[Spec any] struct {
	Spec Spec `json:"spec"`
}

type (
	GizmoV1 struct {
		Address string `json:"address"`
		Bytes   int64  `json:"bytes"`
	}
	GizmoV2 struct {
		Endpoint
		Bytes int64 `json:"bytes"`
	}
	GizmoV3 struct {
		Endpoint Endpoint `json:"endpoint"`
		Limit    int64    `json:"limit"`
	}
	Endpoint struct {
		Host string `json:"host"`
		Port int    `json:"port"`
	}
)

func conversionPlugin(group string, optional bool) berth.Plugin {
	type hub = Gizmo[GizmoV2]
	v1 := berth.NewSpoke(group+"/v1",
		func(from *Gizmo[GizmoV1]) (*hub, error) {
			address := from.Spec.Address
			colon := strings.LastIndex(address, ":")
			port, err := strconv.Atoi(address[colon+1:])
			if colon < 0 || err != nil {
				return nil, errors.New("no port in " + address)
			}
			return &hub{GizmoV2{Endpoint{address[:colon], port}, from.Spec.Bytes}}, nil
		},
		func(from *hub) (*Gizmo[GizmoV1], error) {
			return &Gizmo[GizmoV1]{GizmoV1{from.Spec.Host + ":" + strconv.Itoa(from.Spec.Port), from.Spec.Bytes}}, nil
		})
	v3 := berth.NewSpoke(group+"/v3",
		func(from *Gizmo[GizmoV3]) (*hub, error) {
			return &hub{GizmoV2{from.Spec.Endpoint, from.Spec.Limit}}, nil
		},
		func(from *hub) (*Gizmo[GizmoV3], error) {
			return &Gizmo[GizmoV3]{GizmoV3{from.Spec.Endpoint, from.Spec.Bytes}}, nil
		})
	return berth.Plugin{Conversions: []berth.AnyConversion{berth.Conversion[hub]{
		Hub:      berth.Kind[hub]{APIVersion: group + "/v2", Kind: "Gizmo"},
		Spokes:   []berth.Spoke[hub]{v1, v3},
		Optional: optional,
	}}}
}
