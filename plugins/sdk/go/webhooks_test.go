package berth

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

type gadget struct {
	Size   uint8      `json:"size"`
	Colour string     `json:"colour"`
	Since  *time.Time `json:"since,omitempty"`
}

func registerHooks(webhooks []AnyWebhook, conversions ...AnyConversion) {
	Register(func() (Plugin, error) {
		return Plugin{Webhooks: webhooks, Conversions: conversions, Watches: []Watched{pods}}, nil
	})
}

func checkGadget(r *Admission[gadget]) (Decision, error) {
	if r.Operation == "DELETE" {
		return Allow().Warn(fmt.Sprintln(r.Operation, r.Namespace, r.Name, r.Object.Size+r.OldObject.Size, r.User, r.DryRun)), nil
	}
	switch r.Object.Size {
	case 1:
		return Deny("no").Warn("w"), nil
	case 2:
		return Invalid("a", "b"), nil
	case 3:
		return Deny("", StatusCause{Field: "c", Message: "d", Reason: "FieldValueRequired"}), nil
	case 4:
		return Allow().Warn("w"), errors.New("not now")
	}
	return Decision{}, nil
}

func fillGadget(r *Admission[gadget]) (Decision, error) {
	r.Object.Colour = "red"
	return checkGadget(r)
}

var gadgetHooks = []AnyWebhook{
	Webhook[gadget]{Name: "check", Kind: widgets, Validate: checkGadget},
	Webhook[gadget]{
		Name: "fill", Kind: widgets, Mutate: fillGadget, Reads: []Watched{Watch{Kind: pods, LabelSelector: "a"}, pods},
		Operations: []string{"UPDATE"}, Subresource: "status", Namespaces: []string{},
		NamespaceSelector: "n", ObjectSelector: "o", MatchConditions: []MatchCondition{{"always", "true"}},
		IgnoreFailures: true, ReinvokeIfNeeded: true, Timeout: 1500 * time.Millisecond,
	},
}

func creation(webhook, object string) string {
	return admit(`{"webhook": "` + webhook + `", "operation": "CREATE", "oldObject": null, "object": ` + object + `}`)
}

type bar struct {
	APIVersion string   `json:"apiVersion"`
	Kind       *string  `json:"kind"`
	Metadata   *barHead `json:"metadata"`
	Spec       uint64   `json:"spec"`
	Status     string   `json:"status,omitempty"`
}

type barHead struct {
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]any    `json:"annotations"`
}

func increase(from *bar) (*bar, error) { return &bar{Spec: from.Spec + 1}, nil }

// firstToHub adds one annotation and removes another. It leaves out the status.
func firstToHub(from *bar) (*bar, error) {
	if from.Spec == 0 {
		return nil, errors.New("too small")
	}
	head := &barHead{Annotations: map[string]any{"added": "a", "removed": nil}}
	return &bar{APIVersion: from.APIVersion, Metadata: head, Spec: from.Spec - 1}, nil
}

// hubToThird puts in the status what it was given.
func hubToThird(from *bar) (*bar, error) {
	head := &barHead{Annotations: map[string]any{"last": "l"}}
	return &bar{Metadata: head, Spec: from.Spec - 1, Status: fmt.Sprint(from.APIVersion, " ", from.Status, from.Metadata.Annotations)}, nil
}

var bars = Conversion[bar]{
	Hub:      Kind[bar]{APIVersion: "e/v2", Kind: "Bar", Resource: "barren", ClusterScoped: true},
	Spokes:   []Spoke[bar]{NewSpoke("e/v1", firstToHub, increase), NewSpoke("e/v3", increase, hubToThird)},
	Optional: true,
}

func conversion(to, objects string) string {
	return convert(`{"kind": "Bar", "apiVersion": "` + to + `", "objects": [` + objects + `]}`)
}

func TestTheDescriptorHasTheOptionsThatWereSetAndTheWatchesThatAreRead(t *testing.T) {
	registerHooks(gadgetHooks, bars)
	got, err := describe("{}")
	if err != nil {
		t.Fatal(err)
	}
	assertJSON(t, got, `{
		"watches": [
			{"name": "pod", "apiVersion": "v1", "kind": "Pod"},
			{"name": "pod-2", "apiVersion": "v1", "kind": "Pod", "labelSelector": "a"}
		],
		"webhooks": [
			{"name": "check", "type": "validating", "apiVersion": "example.com/v1", "kind": "Widget"},
			{"name": "fill", "type": "mutating", "apiVersion": "example.com/v1", "kind": "Widget",
			 "reads": ["pod-2", "pod"], "operations": ["UPDATE"], "subresource": "status", "namespaces": [],
			 "namespaceSelector": "n", "objectSelector": "o", "matchConditions": [{"name": "always", "expression": "true"}],
			 "failurePolicy": "Ignore", "reinvocationPolicy": "IfNeeded", "timeoutSeconds": 2}
		],
		"conversions": [{"apiVersions": ["e/v2", "e/v1", "e/v3"], "kind": "Bar", "resource": "barren", "optional": true}],
		"reuse": true
	}`)
}

func TestHooksThatCannotWorkAreRefusedAtLoading(t *testing.T) {
	type nested struct {
		gadget
		Self    *nested  `json:"self"`
		Skipped widget   `json:"-"`
		Items   []widget `json:"items"`
	}
	mutate := func(*Admission[nested]) (Decision, error) { return Allow(), nil }
	untagged := NewSpoke("e/v1", func(*widget) (*bar, error) { return nil, nil }, func(*bar) (*widget, error) { return nil, nil })
	for want, plugin := range map[string]Plugin{
		"one of Validate and Mutate":         {Webhooks: []AnyWebhook{Webhook[gadget]{Kind: widgets}}},
		"nested.Items.Spec needs a json tag": {Webhooks: []AnyWebhook{Webhook[nested]{Kind: widgets, Mutate: mutate}}},
		"widget.Spec needs a json tag":       {Conversions: []AnyConversion{Conversion[bar]{Hub: pods, Spokes: []Spoke[bar]{untagged}}}},
		"needs a Hub":                        {Conversions: []AnyConversion{Conversion[bar]{}}},
		"needs both functions":               {Conversions: []AnyConversion{Conversion[bar]{Hub: pods, Spokes: []Spoke[bar]{{}}}}},
	} {
		Register(func() (Plugin, error) { return plugin, nil })
		if _, err := describe("{}"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAValidatorGetsTheWholeRequest(t *testing.T) {
	registerHooks(gadgetHooks)
	assertJSON(t, admit(`{"webhook": "check", "operation": "DELETE", "namespace": "a", "name": "b", "moon": 1,
		"object": null, "oldObject": {"size": 8}, "dryRun": true,
		"user": {"name": "u", "uid": "i", "groups": ["g"], "extra": {"x": ["y"]}}}`),
		`{"result": "allow", "warnings": ["DELETE a b 16 {u i [g] map[x:[y]]} true\n"]}`)
}

func TestDenialsAndErrorsAreToldApartAndCarryNoChange(t *testing.T) {
	registerHooks(gadgetHooks)
	for size, want := range map[string]string{
		"1": `{"result": "deny", "message": "no", "warnings": ["w"]}`,
		"2": `{"result": "deny", "causes": [{"field": "a", "message": "b"}]}`,
		"3": `{"result": "deny", "causes": [{"field": "c", "message": "d", "reason": "FieldValueRequired"}]}`,
		"4": `{"result": "error", "message": "not now"}`,
	} {
		assertJSON(t, creation("check", `{"size": `+size+`}`), want)
		assertJSON(t, creation("fill", `{"size": `+size+`}`), want)
	}
	assertJSON(t, creation("other", "{}"), `{"result": "error", "message": "no webhook is named other"}`)
}

func TestAMutatorSendsItsTypesEncodingFromBeforeAndAfterAChange(t *testing.T) {
	registerHooks(gadgetHooks)
	assertJSON(t, creation("fill", `{"unknown": 1}`),
		`{"result": "allow", "unchanged": {"size": 0, "colour": ""}, "object": {"size": 0, "colour": "red"}}`)
	assertJSON(t, creation("fill", `{"colour": "red"}`), `{"result": "allow"}`)
}

func TestAnObjectThatCannotBeDecodedIsNotQuoted(t *testing.T) {
	registerHooks(gadgetHooks, bars)
	assertJSON(t, creation("check", `{"size": 12345}`),
		`{"result": "error", "message": "cannot decode the object as berth.gadget: size: expected uint8"}`)
	assertJSON(t, creation("check", `{"since": "hunter2"}`),
		`{"result": "error", "message": "cannot decode the object as berth.gadget: a value is not valid"}`)
	assertJSON(t, conversion("e/v2", `{"apiVersion": "e/v1", "spec": -12345}`),
		`{"error": "cannot decode the object as berth.bar: spec: expected uint64"}`)
}

func TestACopiedVersionAndEmptyMetadataAreLeftOutOfAConversion(t *testing.T) {
	registerHooks(nil, bars)
	got := conversion("e/v2", `{"apiVersion": "e/v1", "spec": 9007199254740994}, {"apiVersion": "e/v3", "spec": 1}`)
	// As text, so that a rounded number shows.
	if got != `{"objects":[{"metadata":{"annotations":{"added":"a","removed":null}},"spec":9007199254740993},{"spec":2}]}` {
		t.Errorf("got %s", got)
	}
	assertJSON(t, conversion("e/v1", `{"apiVersion": "e/v2", "spec": 1}`), `{"objects": [{"spec": 2}]}`)
}

func TestFromSpokeToSpokeNothingIsLostThatTwoConversionsWouldKeep(t *testing.T) {
	registerHooks(nil, bars)
	assertJSON(t,
		conversion("e/v3", `{"apiVersion": "e/v1", "spec": 5, "status": "s", "metadata": {"annotations": {"kept": "k", "removed": "r"}}}`),
		`{"objects": [{"spec": 3, "status": "e/v2 smap[added:a kept:k]",
			"metadata": {"annotations": {"added": "a", "removed": null, "last": "l"}}}]}`)
}

func TestAConversionThatFailsSaysWhy(t *testing.T) {
	registerHooks(nil, bars)
	assertJSON(t, conversion("e/v3", `{"apiVersion": "e/v1", "metadata": {"namespace": "a", "name": "b"}}`), `{"error": "a/b: too small"}`)
	assertJSON(t, conversion("e/v2", `{"apiVersion": "e/v9"}`), `{"error": "the conversion has no version e/v9"}`)
	assertJSON(t, conversion("e/v9", ""), `{"error": "no conversion gives e/v9 Bar"}`)
}
