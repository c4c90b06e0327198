package berth

import (
	"encoding/json"
	"strconv"
	"testing"
)

// registerMapping has each widget indexed by its size, and wake the key that is named so.
func registerMapping() {
	Register(func() (Plugin, error) {
		size := func(w *widget) string { return strconv.Itoa(w.Spec.Size) }
		sized := Watch{Kind: widgets, Indexes: []Index{
			{Name: "node", Field: "spec.node"},
			IndexFunc("size", func(w *widget) []string { return []string{size(w)} }),
		}}
		keys := func(w *widget) ([]Key, error) { return []Key{{"a", size(w)}}, nil }
		controller := Controller[widget]{
			Name: "pods", Primary: pods, Reconcile: failing(""), WakesOnOwnWrites: true,
			Reads: []Watched{sized}, Maps: []AnyMap{Map[widget]{Watch: sized, Keys: keys}},
		}
		role := []Rule{{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"list"}}}
		return Plugin{Controllers: []AnyController{controller}, Single: true, Role: role}, nil
	})
}

func TestAWatchThatIsReadAndMappedIsDeclaredOnce(t *testing.T) {
	registerMapping()
	got, err := describe("{}")
	if err != nil {
		t.Fatal(err)
	}
	assertJSON(t, got, `{
		"watches": [
			{"name": "pod", "apiVersion": "v1", "kind": "Pod"},
			{"name": "widget.example.com", "apiVersion": "example.com/v1", "kind": "Widget", "mapped": true,
			 "indexes": [{"name": "node", "field": "spec.node"}, {"name": "size", "mapped": true}]}
		],
		"controllers": [{"name": "pods", "primary": "pod", "wakeOnOwnWrites": true}],
		"role": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}],
		"mapper": true, "single": true, "reuse": true
	}`)
}

func TestBothSidesOfAChangeAreMappedAndAnOddObjectFailsAlone(t *testing.T) {
	registerMapping()
	objects := [][]byte{[]byte(`{"spec": {"size": 1}}`), []byte(`{"spec": {"size": 2}}`), []byte(`{"spec": 3}`)}
	for leading, keys := range map[string]string{"false": "null", "true": `[
		{"event": 1, "controller": "pods", "namespace": "a", "name": "1"},
		{"event": 1, "controller": "pods", "namespace": "a", "name": "2"}
	]`} {
		var answer mapperAnswer
		if err := json.Unmarshal([]byte(mapEvents(`{"leading": `+leading+`, "events": [
			{"watch": "widget.example.com", "cause": "added", "object": 2, "previous": null},
			{"watch": "widget.example.com", "cause": "modified", "object": 1, "previous": 0}
		]}`, objects)), &answer); err != nil {
			t.Fatal(err)
		}
		assertJSON(t, encode(answer.Keys), keys)
		assertJSON(t, encode(answer.Indexes), `[{"event": 1, "index": "size", "values": ["2"]}]`)
		assertJSON(t, encode(answer.Errors[len(answer.Errors)-1]["event"]), "0")
	}

	index, cache := "size", widgets.Cache()
	cache.query.Index = &index
	values := indexFuncFor(cache.query)
	if !values.lacks(objects[0], "2") || values.lacks(objects[1], "2") || values.lacks(objects[2], "2") {
		t.Error("a look-up must drop only what is known to lack the value")
	}
}
