package ctrlplugin

import (
	"encoding/json"
	"math/rand"
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestEveryBuiltInKindDecodesAsInApimachinery(t *testing.T) {
	compared := 0
	for kind, form := range scheme.Scheme.AllKnownTypes() {
		filler := fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), scheme.Codecs).NilChance(0.2).NumElements(1, 1)
		original, ours, theirs := reflect.New(form).Interface(), reflect.New(form).Interface(), reflect.New(form).Interface()
		if _, isObject := original.(client.Object); !isObject {
			continue
		}
		filler.Fill(original)
		// Random bytes in a field for raw JSON cannot be encoded.
		text, err := json.Marshal(original)
		if err != nil {
			continue
		}
		if (unmarshal(text, ours) == nil) != (kjson.Unmarshal(text, theirs) == nil) || !reflect.DeepEqual(ours, theirs) {
			t.Errorf("%s is decoded otherwise: %s", kind, text)
		}
		compared++
	}
	if compared < 100 {
		t.Errorf("only %d kinds were compared", compared)
	}
}

func TestTheMemoKeepsWhatComesTwiceAndStaysSmall(t *testing.T) {
	pods := &informer{cache: &hostCache{}, form: unstructuredForm}
	isKept := func(generation int, chance reuse) bool {
		_, isShared, err := pods.shared(pod("a", generation), chance)
		return err == nil && isShared
	}
	if isKept(0, possible) || !isKept(0, possible) || !isKept(0, unlikely) {
		t.Error("it is not kept from the second time on")
	}
	for generation := range 2 * memoBytes / len(pod("a", 0)) {
		isKept(generation+1, likely)
	}
	if isKept(0, unlikely) {
		t.Error("it is kept for ever")
	}
}

func TestAConversionRemovesWhatItLeavesOut(t *testing.T) {
	original := `{"metadata": {"name": "a", "uid": "1", "labels": {"a": "1", "b": "2"}, "annotations": {"c": "3"}}, "spec": {"x": 1}, "status": {}}`
	converted, err := withRemovals([]byte(original), []byte(`{"metadata": {"name": "a", "labels": {"a": "0"}}, "spec": {"y": 1}}`), "metadata")
	if err != nil {
		t.Fatal(err)
	}
	expectJSON(t, string(converted), `{"metadata": {"name": "a", "labels": {"a": "0", "b": null}, "annotations": {"c": null}}, "spec": {"y": 1}, "status": null}`)
}
