package berth

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"

	"berth.dev/berth/internal/bridge"
)

// A Conversion converts a CRD's objects between its versions. H is the type of one version, the
// hub. Each other is a spoke, with a function to the hub and one back.
//
//	berth.Conversion[Widget]{
//		Hub: widgets,
//		Spokes: []berth.Spoke[Widget]{berth.NewSpoke("example.com/v2",
//			func(w *WidgetV2) (*Widget, error) { return &Widget{Spec: Spec{Size: w.Spec.Replicas}}, nil },
//			func(w *Widget) (*WidgetV2, error) { return &WidgetV2{Spec: SpecV2{Replicas: w.Spec.Size}}, nil },
//		)},
//	}
//
// Each field of the types needs a json tag. A top-level field that a function's result leaves out,
// such as status, is carried over, and one that is written as null is removed. So is each label
// and annotation. The result needs no apiVersion, kind or metadata. The functions can read neither
// caches nor the cluster.
type Conversion[H any] struct {
	// Hub and at least one spoke are required.
	Hub AnyKind
	// Spokes are the other versions. From one to another, an object goes through the hub.
	Spokes []Spoke[H]
	// Optional lets the plugin run, without this conversion, where webhooks are not granted or served.
	Optional bool
}

// A Spoke is a version of a [Conversion] whose hub has the type H. [NewSpoke] makes one.
type Spoke[H any] struct {
	apiVersion     string
	toHub, fromHub step
	checkTags      func() error
}

// NewSpoke gives the version apiVersion, such as example.com/v2, whose objects have the type T.
func NewSpoke[H, T any](apiVersion string, toHub func(*T) (*H, error), fromHub func(*H) (*T, error)) Spoke[H] {
	return Spoke[H]{apiVersion, newStep(toHub), newStep(fromHub), checkTags[T]}
}

// AnyConversion is a [Conversion] of any type.
type AnyConversion interface {
	// entry is for the descriptor.
	entry() (any, error)
	converts(conversionRequest) bool
	convert(conversionRequest) ([]fields, error)
}

type conversionRequest struct {
	Kind, APIVersion string
	Objects          []json.RawMessage
}

// fields is an object in JSON. Its numbers are json.Number, so that none is rounded.
type fields = map[string]any

// A step gives the fields that an object gets in another version.
type step func(object []byte) (fields, error)

func newStep[A, B any](convert func(*A) (*B, error)) step {
	if convert == nil {
		return nil
	}
	return func(text []byte) (fields, error) {
		from, err := decodePrivate[A]("the object", text)
		if err != nil {
			return nil, err
		}
		to, err := convert(from)
		if err != nil {
			return nil, err
		}
		if text, err = encodeObject(to); err != nil {
			return nil, err
		}
		converted, err := decodeFields(text)
		return withoutBlanks(converted), err
	}
}

func decodeFields(text []byte) (object fields, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&object) != nil || object == nil {
		return nil, errors.New("the conversion gave something other than an object")
	}
	return object, nil
}

// withoutBlanks drops a copied apiVersion, and the nulls that an empty type writes, which would
// mean removal.
func withoutBlanks(object fields) fields {
	maps.DeleteFunc(object, func(name string, value any) bool {
		return name == "apiVersion" || value == nil && (name == "kind" || name == "metadata")
	})
	metadata, _ := object["metadata"].(fields)
	maps.DeleteFunc(metadata, func(_ string, value any) bool { return value == nil || value == "" })
	return object
}

// overlay lays one step's fields over an object, or over those of an earlier step. Nulls stay.
// The fields named in merged are joined, and not replaced.
func overlay(under, over fields, merged ...string) fields {
	joined := fields{}
	maps.Copy(joined, under)
	maps.Copy(joined, over)
	for _, name := range merged {
		a, inUnder := under[name].(fields)
		b, inOver := over[name].(fields)
		switch {
		case inUnder && inOver && name == "metadata":
			joined[name] = overlay(a, b, "labels", "annotations")
		case inUnder && inOver:
			joined[name] = overlay(a, b)
		}
	}
	return joined
}

func withoutNulls(object fields) fields {
	object = maps.Clone(object)
	maps.DeleteFunc(object, func(_ string, value any) bool { return value == nil })
	return object
}

// inHub gives the object as the host would complete it, so that a second step sees what is
// carried over.
func inHub(hub kind, text []byte, converted fields) ([]byte, error) {
	object, err := decodeFields(text)
	if err != nil {
		return nil, err
	}
	object = withoutNulls(overlay(object, converted, "metadata"))
	object["apiVersion"], object["kind"] = hub.APIVersion, hub.Kind
	if metadata, present := object["metadata"].(fields); present {
		metadata = maps.Clone(metadata)
		for _, name := range []string{"labels", "annotations"} {
			if entries, present := metadata[name].(fields); present {
				metadata[name] = withoutNulls(entries)
			}
		}
		object["metadata"] = metadata
	}
	return json.Marshal(object)
}

func (c Conversion[H]) entry() (any, error) {
	if c.Hub == nil {
		return nil, errors.New("a conversion needs a Hub")
	}
	hub, err := c.Hub.kind(), checkTags[H]()
	versions := []string{hub.APIVersion}
	for _, spoke := range c.Spokes {
		if spoke.toHub == nil || spoke.fromHub == nil {
			return nil, fmt.Errorf("each spoke of %s needs both functions", hub.Kind)
		}
		versions, err = append(versions, spoke.apiVersion), cmp.Or(err, spoke.checkTags())
	}
	return conversionEntry{versions, hub.Kind, hub.Resource, c.Optional}, err
}

type conversionEntry struct {
	APIVersions []string `json:"apiVersions"`
	Kind        string   `json:"kind"`
	Resource    string   `json:"resource,omitempty"`
	Optional    bool     `json:"optional,omitempty"`
}

// spoke gives nil for the hub.
func (c Conversion[H]) spoke(apiVersion string) (spoke *Spoke[H], known bool) {
	for i := range c.Spokes {
		if c.Spokes[i].apiVersion == apiVersion {
			return &c.Spokes[i], true
		}
	}
	return nil, apiVersion == c.Hub.kind().APIVersion
}

func (c Conversion[H]) converts(request conversionRequest) bool {
	_, known := c.spoke(request.APIVersion)
	return known && request.Kind == c.Hub.kind().Kind
}

func (c Conversion[H]) convert(request conversionRequest) ([]fields, error) {
	to, _ := c.spoke(request.APIVersion)
	objects := make([]fields, len(request.Objects))
	for i, text := range request.Objects {
		head, err := decodePrivate[objectHead]("an object", text)
		if err != nil {
			return nil, err
		}
		if objects[i], err = c.convertOne(text, head.APIVersion, to); err != nil {
			return nil, head.about(err)
		}
	}
	return objects, nil
}

func (c Conversion[H]) convertOne(text []byte, apiVersion string, to *Spoke[H]) (fields, error) {
	from, known := c.spoke(apiVersion)
	switch {
	case !known:
		return nil, fmt.Errorf("the conversion has no version %s", apiVersion)
	case from == to:
		return fields{}, nil
	case from == nil:
		return to.fromHub(text)
	}
	first, err := from.toHub(text)
	if err != nil || to == nil {
		return first, err
	}
	if text, err = inHub(c.Hub.kind(), text, first); err != nil {
		return nil, err
	}
	second, err := to.fromHub(text)
	return overlay(first, second, "metadata"), err
}

type objectHead struct {
	APIVersion string
	Metadata   struct{ Namespace, Name string }
}

// about says which object of a list an error is about.
func (h objectHead) about(err error) error {
	if key := path.Join(h.Metadata.Namespace, h.Metadata.Name); key != "" {
		return fmt.Errorf("%s: %w", key, err)
	}
	return err
}

func convert(request string) string {
	objects, err := dispatchConversion(request)
	if err != nil {
		return encode(fields{"error": bridge.Explain(err)})
	}
	return encode(fields{"objects": objects})
}

func dispatchConversion(text string) ([]fields, error) {
	var request conversionRequest
	if err := json.Unmarshal([]byte(text), &request); err != nil {
		return nil, fmt.Errorf("cannot decode the request: %w", err)
	}
	plugin, err := currentPlugin()
	if err != nil {
		return nil, err
	}
	for _, conversion := range plugin.Conversions {
		if conversion.converts(request) {
			return conversion.convert(request)
		}
	}
	return nil, fmt.Errorf("no conversion gives %s %s", request.APIVersion, request.Kind)
}
