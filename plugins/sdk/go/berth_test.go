package berth

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

type widget struct {
	Spec struct{ Size int }
}

var (
	widgets = Kind[widget]{APIVersion: "example.com/v1", Kind: "Widget"}
	pods    = Kind[struct{}]{APIVersion: "v1", Kind: "Pod"}
)

func register(controllers ...AnyController) {
	Register(func() (Plugin, error) { return Plugin{Controllers: controllers}, nil })
}

func failing(message string) func(*Context, *widget) (Result, error) {
	return func(*Context, *widget) (Result, error) { return Result{}, errors.New(message) }
}

func assertJSON(t *testing.T, got, want string) {
	t.Helper()
	var a, b any
	if err := errors.Join(json.Unmarshal([]byte(got), &a), json.Unmarshal([]byte(want), &b)); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(a, b) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestEqualWatchesAndOverlappingAccessAreMerged(t *testing.T) {
	register(Controller[widget]{
		Name: "a", Primary: widgets, Reconcile: failing(""), Owns: []Watched{pods},
		Reads:  []Watched{pods, Watch{Kind: pods, Changes: Changes{Labels: true}}},
		Access: []Access{{Kind: pods, Verbs: []string{"get", "patch"}}},
	})
	got, err := describe("{}")
	if err != nil {
		t.Fatal(err)
	}
	assertJSON(t, got, `{
		"watches": [
			{"name": "widget.example.com", "apiVersion": "example.com/v1", "kind": "Widget"},
			{"name": "pod", "apiVersion": "v1", "kind": "Pod"},
			{"name": "pod-2", "apiVersion": "v1", "kind": "Pod", "changes": {"labels": true}}
		],
		"controllers": [{"name": "a", "primary": "widget.example.com", "owns": ["pod"]}],
		"writes": [{"apiVersion": "v1", "kind": "Pod", "verbs": ["create", "patch", "delete", "get"]}],
		"reuse": true
	}`)
}

func TestEmptyNamespacesAreSentAndNeverTakenForAll(t *testing.T) {
	d := newDescriptor(Plugin{})
	d.addWatch(Watch{Kind: pods, Namespaces: []string{}})
	d.addAccess(Access{Kind: pods, Verbs: []string{"get"}})
	d.addAccess(Access{Kind: pods, Verbs: []string{"delete"}, Namespaces: []string{}})
	assertJSON(t, encode(d), `{
		"watches": [{"name": "pod", "apiVersion": "v1", "kind": "Pod", "namespaces": []}],
		"writes": [
			{"apiVersion": "v1", "kind": "Pod", "verbs": ["get"]},
			{"apiVersion": "v1", "kind": "Pod", "verbs": ["delete"], "namespaces": []}
		],
		"reuse": true
	}`)
}

func TestTheStateOfTheObjectChoosesTheFunction(t *testing.T) {
	register(Controller[widget]{
		Name: "a", Primary: widgets, Owns: []Watched{pods},
		Reconcile: failing("reconcile"), Finalize: failing("finalize"),
	})
	for request, want := range map[string]string{
		`"object": {}, "moon": "full"`:                       `{"result": "error", "message": "reconcile"}`,
		`"object": {}, "gone": true, "finalizing": true`:     `{"result": "error", "message": "finalize"}`,
		`"object": {"metadata": {"deletionTimestamp": "x"}}`: `{"result": "done"}`,
		`"object": null, "gone": true`:                       `{"result": "done", "prune": true}`,
	} {
		assertJSON(t, reconcile(`{"controller": "a", `+request+`}`), want)
	}
}

func TestAWrappedErrorKeepsItsReasonAndStaysTerminal(t *testing.T) {
	err := fmt.Errorf("scaling: %w", Terminal(&Error{Reason: "Invalid", Message: "too many"}))
	if Reason(err) != "Invalid" || Terminal(nil) != nil {
		t.Errorf("the reason is %q", Reason(err))
	}
	assertJSON(t, answer(Result{Prune: true}, err), `{"result": "terminal", "message": "scaling: too many"}`)
	assertJSON(t, answer(Result{RequeueAfter: time.Microsecond}, nil), `{"result": "requeue", "afterMs": 1}`)
}

func TestAMomentThatHasPassedRequeuesAtOnce(t *testing.T) {
	assertJSON(t, answer(Result{RequeueAfter: -time.Second}, nil), `{"result": "requeue"}`)
}

func TestAChildIsOwnedOnlyWhereTheGarbageCollectorCanFollow(t *testing.T) {
	volumes := Kind[struct{}]{APIVersion: "v1", Kind: "PersistentVolume", ClusterScoped: true}
	in, anywhere := &Context{Namespace: "a"}, &Context{}
	got := []bool{
		pods.Children(in).canBeOwned(),
		pods.Children(anywhere).Namespace("b").canBeOwned(),
		pods.Children(in).Namespace("b").canBeOwned(),
		volumes.Children(in).canBeOwned(),
		pods.Children(&Context{gone: true}).canBeOwned(),
	}
	if want := []bool{true, true, false, false, false}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestLogFieldsKeepGroupsAndNamesThatSlogAlsoUses(t *testing.T) {
	var line [3]string
	handler := logHandler{send: func(level, message, fields string) { line = [3]string{level, message, fields} }}
	slog.New(handler).With("level", 1).WithGroup("g").Warn("hello", "msg", true)
	if want := [3]string{"warn", "hello", `{"level":1,"g":{"msg":true}}`}; line != want {
		t.Errorf("got %q, want %q", line, want)
	}
}

func anyMap(rng *rand.Rand, depth int, nulls bool) map[string]any {
	fields := map[string]any{}
	for _, name := range []string{"a", "b", "c"} {
		number := json.Number(fmt.Sprint(1<<60 + rng.IntN(2)))
		switch choice := rng.IntN(6); {
		case choice == 0 && nulls:
			fields[name] = nil
		case choice == 1:
			fields[name] = number
		case choice == 2:
			fields[name] = []any{number}
		case choice < 5 && depth > 0:
			fields[name] = anyMap(rng, depth-1, nulls)
		}
	}
	return fields
}

// merge is RFC 7386. It leaves its arguments as they are.
func merge(target, patch any) any {
	fields, ok := patch.(map[string]any)
	if !ok {
		return patch
	}
	merged := map[string]any{}
	has, _ := target.(map[string]any)
	for name, value := range has {
		merged[name] = value
	}
	for name, value := range fields {
		if merged[name] = merge(merged[name], value); value == nil {
			delete(merged, name)
		}
	}
	return merged
}

func TestAStatusIsSkippedExactlyWhenItWouldChangeNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		before, wanted := anyMap(rng, 2, false), anyMap(rng, 2, true)
		var patch map[string]any
		if err := decodeExactly([]byte(encode(wanted)), &patch); err != nil {
			t.Fatal(err)
		}
		for name, value := range patch {
			removeTheRest(before[name], value)
		}
		after := merge(before, patch).(map[string]any)
		if !isMet(after, wanted) || isMet(before, wanted) != reflect.DeepEqual(before, after) {
			t.Fatalf("%v became %v for %v", before, after, wanted)
		}
	}
}

func TestCausesBelongToOneErrorAndOutlastWrapping(t *testing.T) {
	refusal, equal := &Error{422, "Invalid", "bad"}, &Error{422, "Invalid", "bad"}
	noteCauses(refusal, []byte(`{"causes":[{"reason":"R","message":"m","field":"f","x":1}],"y":2}`))
	if got := Causes(Terminal(refusal)); len(got) != 1 || got[0] != (StatusCause{"R", "m", "f"}) {
		t.Errorf("the causes are %v", got)
	}
	if *refusal != *equal || Causes(equal) != nil || Causes(nil) != nil {
		t.Error("the causes of one error show in another")
	}
}
