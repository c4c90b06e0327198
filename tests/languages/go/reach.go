package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"berth.dev/berth"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

var (
	wholeMaps = berth.Kind[json.RawMessage]{APIVersion: "v1", Kind: "ConfigMap"}
	stamper   = berth.Template[string]{Name: "stamper", Make: newStamper}
)

func reachPlugin(namespace string) berth.Plugin {
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /maps/{name}", func(w http.ResponseWriter, r *http.Request) { echo(w, r, namespace) })
	mux.HandleFunc("/", func(http.ResponseWriter, *http.Request) { panic("a secret") })
	return berth.Plugin{
		Controllers: []berth.AnyController{berth.Controller[Probe]{
			Name: "reach", Primary: probes, Reconcile: reach, WritesStatus: true,
			Owns: []berth.Watched{secrets, berth.Watch{Kind: secrets, Members: true}},
		}},
		Handler:   mux,
		Watches:   []berth.Watched{berth.Watch{Kind: configMaps, Name: "maps"}},
		Access:    []berth.Access{{Kind: configMaps, Verbs: []string{"patch"}}},
		Rules:     []berth.Rule{{APIGroups: []string{""}, Resources: []string{"serviceaccounts"}, Verbs: []string{"impersonate"}, ResourceNames: []string{"one"}}},
		Templates: []berth.AnyTemplate{stamper},
	}
}

func echo(w http.ResponseWriter, r *http.Request, namespace string) {
	found, err := configMaps.Cache().Named("maps").Namespace(namespace).Get(r.PathValue("name"))
	if err != nil {
		panic(err)
	}
	w.Header().Set("X-Seen", strings.Join([]string{found.Data["note"], r.URL.RawQuery, r.Header.Get("X-Sent"), berth.Caller(r.Context()).Name}, " "))
	w.WriteHeader(http.StatusCreated)
	io.Copy(w, r.Body)
}

func newStamper(stamp string) (berth.AnyController, error) {
	return berth.Controller[struct{}]{
		Primary: berth.Watch{Kind: configMaps, LabelSelector: "stamp"},
		Reconcile: func(cx *berth.Context, _ *struct{}) (berth.Result, error) {
			_, err := configMaps.API().Namespace(cx.Namespace).Patch(cx.Name, object{"data": object{"stamp": stamp}})
			return berth.Result{}, err
		},
	}, nil
}

func reach(cx *berth.Context, probe *Probe) (done berth.Result, err error) {
	note := probe.Spec.Note
	switch probe.Spec.Do {
	case "call":
		return done, call(cx, note)
	case "report":
		return done, report(cx, note)
	case "spread":
		return done, spread(cx, note)
	case "declare":
		gate, err := stamper.Declare(cx, "stamps", note)
		return done, errors.Join(err, cx.SetStatus(object{"ready": gate.Ready}))
	case "absent":
		_, err := configMaps.API().Namespace(cx.Namespace).Patch(note, object{})
		var status *apierrors.StatusError
		return done, cx.SetStatus(object{"absent": apierrors.IsNotFound(err) && errors.As(err, &status)})
	default:
		_, err := os.ReadFile(note)
		return done, err
	}
}

func call(cx *berth.Context, url string) error {
	request, err := http.NewRequestWithContext(cx, http.MethodPost, url, strings.NewReader("sent 🦀"))
	if err != nil {
		return err
	}
	request.Header.Set("X-Sent", "yes")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return cx.SetStatus(object{"called": berth.Reason(err)})
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	called := fmt.Sprint(response.StatusCode, " ", response.Header.Get("Content-Length"), " ", string(body))
	return errors.Join(err, cx.SetStatus(object{"called": called}))
}

func report(cx *berth.Context, name string) error {
	whole, err := wholeMaps.Cache().Named("maps").Namespace(cx.Namespace).Get(name)
	if err != nil || whole == nil {
		missing := berth.Condition{Type: "Found", Status: berth.ConditionFalse, Reason: "Missing", Message: name}
		return errors.Join(err, cx.SetConditions(missing, berth.Condition{Type: "Waiting", Status: berth.ConditionUnknown}))
	}
	var found struct{ Metadata struct{ UID string } }
	verdict, err := berth.Readiness(whole)
	if err := errors.Join(err, json.Unmarshal(*whole, &found)); err != nil {
		return err
	}
	configMaps.Reference(cx.Namespace, name, found.Metadata.UID).Warning("Seen", cx.Name)
	berth.Counter{Name: "reports_total"}.Add(2, nil)
	berth.Gauge{Name: "level", Help: "A level."}.Set(3, berth.Labels{"probe": cx.Name})
	berth.Histogram{Name: "delay_seconds"}.Observe(0.5, nil)
	return cx.SetStatusWith(object{"verdict": verdict.Status},
		berth.Condition{Type: "Found", Status: berth.ConditionTrue, Reason: "Seen", Message: name},
		berth.Condition{Type: "Waiting", Status: berth.ConditionAbsent})
}

func spread(cx *berth.Context, note string) error {
	secret := func(name string) object {
		return object{"metadata": object{"name": name}, "data": object{"note": note}}
	}
	_, loneErr := secrets.Children(cx).WithoutOwnerReference().Apply(secret("lone"))
	members, err := berth.Members()
	seen := object{}
	for _, member := range members {
		if member.Ready {
			_, applyErr := secrets.Children(cx).Member(member.Name).Apply(secret(member.Name))
			copied, getErr := secrets.Cache().Member(member.Name).Namespace(cx.Namespace).Get(member.Name)
			if err := errors.Join(applyErr, getErr); err != nil {
				return err
			}
			seen[member.Name] = copied.Data["note"]
		}
	}
	return errors.Join(loneErr, err, cx.SetStatus(object{"members": seen}))
}
