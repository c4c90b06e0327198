package berth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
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

func TestEachCallReachesTheFunctionThatItNames(t *testing.T) {
	register(Controller[widget]{
		Name: "a", Primary: widgets, Owns: []Watched{pods},
		Reconcile: failing("reconcile"), Finalize: failing("finalize"),
	})
	for request, want := range map[string]string{
		`"reconcile", "object": {}, "moon": "full"`: `{"result": "error", "message": "reconcile"}`,
		`"finalize", "object": {}`:                  `{"result": "error", "message": "finalize"}`,
		`"none", "object": {}`:                      `{"result": "done"}`,
		`"gone", "object": null`:                    `{"result": "done", "prune": true}`,
	} {
		assertJSON(t, reconcile(`{"controller": "a", "function": `+request+`}`), want)
	}
}

func TestAContextEndsWithItsCall(t *testing.T) {
	var derived context.Context
	register(Singleton{Name: "a", Reconcile: func(cx *Context) (Result, error) {
		derived = context.WithValue(cx, pods, 1)
		return Result{}, derived.Err()
	}})
	assertJSON(t, reconcile(`{"controller": "a"}`), `{"result": "done"}`)
	if !errors.Is(derived.Err(), context.Canceled) {
		t.Errorf("it is left with the error %v", derived.Err())
	}
}

func TestAHandlerIsServedAsNetHTTPWould(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /things/{name}", func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusCreated)
		w.Header().Set("Too-Late", "yes")
		fmt.Fprintln(w, r.PathValue("name"), r.FormValue("q"), r.Host, Caller(r.Context()).Name)
	})
	Register(func() (Plugin, error) { return Plugin{Handler: mux}, nil })
	response := handle(`{"method": "PUT", "path": "/things/a%2Fb", "query": "q=1?",
		"headers": [["host", "h"]], "user": {"name": "u"}}`, "")
	assertJSON(t, response.head, `{"status": 201, "headers": [["content-type", "text/plain; charset=utf-8"]]}`)
	if string(response.body) != "a/b 1? h u\n" {
		t.Errorf("the body is %q", response.body)
	}
	redirect := handle(`{"method": "PUT", "path": "/things//a", "prefix": "/plugin"}`, "")
	if !strings.Contains(redirect.head, `["location","/plugin/things/a"]`) {
		t.Errorf("the redirect is %s", redirect.head)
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

func TestLogFieldsKeepGroupsAndNamesThatSlogAlsoUses(t *testing.T) {
	var line [3]string
	handler := logHandler{send: func(level, message, fields string) { line = [3]string{level, message, fields} }}
	slog.New(handler).With("level", 1).WithGroup("g").Warn("hello", "msg", true)
	if want := [3]string{"warn", "hello", `{"level":1,"g":{"msg":true}}`}; line != want {
		t.Errorf("got %q, want %q", line, want)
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
