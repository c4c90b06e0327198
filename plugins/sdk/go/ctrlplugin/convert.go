package ctrlplugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"

	"berth.dev/berth/internal/bridge"
)

// conversionPath is where the builder registers the handler for all kinds.
const conversionPath = "/convert"

type declaredConversion struct {
	APIVersions []string `json:"apiVersions"`
	Kind        string   `json:"kind"`
	Resource    string   `json:"resource"`
}

// declareConversions looks only at the operator's own CRDs, as a scheme may have others' hubs too.
func (in *instance) declareConversions(crds []crd) (declared []declaredConversion, _ error) {
	if !slices.Contains(in.server.paths, conversionPath) {
		return nil, nil
	}
	for _, crd := range crds {
		made := declaredConversion{Kind: crd.Names.Kind, Resource: crd.Names.Plural}
		for _, version := range crd.Versions {
			made.APIVersions = append(made.APIVersions, crd.Group+"/"+version.Name)
		}
		if len(made.APIVersions) < 2 {
			continue
		}
		kind := schema.FromAPIVersionAndKind(made.APIVersions[0], made.Kind)
		_, isConvertible := in.manager.GetConverterRegistry().GetConverter(kind.GroupKind())
		if object, err := in.Scheme.New(kind); err == nil && !isConvertible {
			if isConvertible, err = conversion.IsConvertible(in.Scheme, object); err != nil {
				return nil, fmt.Errorf("cannot convert %s: %w", made.Kind, err)
			}
		}
		if isConvertible {
			declared = append(declared, made)
		}
	}
	if len(declared) == 0 {
		return nil, errors.New("Setup registers a conversion, which would never be called; add the CRD, with its versions, to Operator.CRDs")
	}
	return declared, nil
}

// Convert puts a review to the handler for conversion.
func (in *instance) Convert(text string) string {
	objects, err := in.convert(text)
	in.metrics.publish(asWebhook)
	settle()
	if err != nil {
		return encode(map[string]any{"error": bridge.Explain(err)})
	}
	return encode(map[string]any{"objects": objects})
}

func (in *instance) convert(text string) (objects []json.RawMessage, _ error) {
	var request struct {
		APIVersion string
		Objects    []runtime.RawExtension
	}
	if err := in.begin(text, &request); err != nil {
		return nil, err
	}
	review := apiextensionsv1.ConversionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: "ConversionReview"},
		Request:  &apiextensionsv1.ConversionRequest{DesiredAPIVersion: request.APIVersion, Objects: request.Objects},
	}
	var reviewed apiextensionsv1.ConversionReview
	switch err := in.server.post(context.Background(), conversionPath, review, &reviewed); {
	case err != nil:
		return nil, err
	case reviewed.Response == nil:
		return nil, errors.New("its review has no response")
	case reviewed.Response.Result.Status != metav1.StatusSuccess:
		return nil, errors.New(reviewed.Response.Result.Message)
	case len(reviewed.Response.ConvertedObjects) != len(request.Objects):
		return nil, errors.New("its review has another number of objects")
	}
	for at, converted := range reviewed.Response.ConvertedObjects {
		object, err := withRemovals(request.Objects[at].Raw, converted.Raw, "metadata")
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

// withRemovals sets to null the fields, labels and annotations that the converted object lacks,
// which the host would carry over. It looks within the fields with these names.
func withRemovals(original, converted json.RawMessage, within ...string) (json.RawMessage, error) {
	var before, after map[string]json.RawMessage
	err := json.Unmarshal(original, &before)
	if err == nil && converted != nil {
		err = json.Unmarshal(converted, &after)
	}
	if after == nil {
		after = map[string]json.RawMessage{}
	}
	for name, value := range before {
		switch _, isKept := after[name]; {
		case err != nil:
		case name == "metadata" && slices.Contains(within, name):
			after[name], err = withRemovals(value, after[name], "labels", "annotations")
		case slices.Contains(within, name):
			after[name], err = withRemovals(value, after[name])
		// Of the rest of the metadata, the host takes nothing.
		case !isKept && !slices.Contains(within, "labels"):
			after[name] = nil
		}
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(after)
}
