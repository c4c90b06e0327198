package main

import (
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"time"

	"berth.dev/berth"
	corev1 "k8s.io/api/core/v1"
)

type Probe struct {
	Spec struct{ Do, Note string }
}

type Secret struct {
	Data map[string]string
}

type object = map[string]any

var (
	probes     = berth.Kind[Probe]{APIVersion: "languages.berth.dev/v1", Kind: "Probe"}
	configMaps = berth.Kind[corev1.ConfigMap]{APIVersion: "v1", Kind: "ConfigMap"}
	secrets    = berth.Kind[Secret]{APIVersion: "v1", Kind: "Secret"}
)

func probePlugin(namespace string) berth.Plugin {
	palette := berth.Watch{
		Kind: configMaps, Name: "palette", LabelSelector: "set",
		Changes: berth.Changes{Labels: true, Fields: []string{"data"}},
		Indexes: []berth.Index{{Name: "colour", Field: "data.colour"}},
	}
	return berth.Plugin{Controllers: []berth.AnyController{
		berth.Controller[Probe]{
			Name: "probe", Primary: probes, Reconcile: probe, Finalize: finalize, Gone: gone,
			Owns:         []berth.Watched{secrets},
			Reads:        []berth.Watched{palette},
			Access:       []berth.Access{{Kind: configMaps, Verbs: []string{"create", "patch", "delete", "get", "list"}}},
			WritesStatus: true, KeepsPrevious: true,
		},
		berth.Singleton{
			Name: "census", Reads: []berth.Watched{probes},
			Debounce:  berth.Debounce{Quiet: 10 * time.Millisecond, Longest: 100 * time.Millisecond},
			Reconcile: func(*berth.Context) (berth.Result, error) { return berth.Result{}, census(namespace) },
		},
	}}
}

func probe(cx *berth.Context, probe *Probe) (done berth.Result, err error) {
	note := probe.Spec.Note
	switch probe.Spec.Do {
	case "read":
		return done, read(cx)
	case "write":
		return done, write(cx, note)
	case "once", "keep", "apply", "replace":
		return child(cx, probe.Spec.Do, note)
	case "text":
		applied, err := configMaps.API().Namespace(cx.Namespace).Apply(configMap("text", "note", note))
		if err != nil {
			return done, err
		}
		return done, cx.SetStatus(object{"text": applied.Data})
	case "previous":
		previous, err := berth.Previous[Probe](cx)
		if err != nil || previous == nil || previous.Spec.Note == note {
			return done, err
		}
		return done, cx.SetStatus(object{"previous": previous.Spec.Note})
	case "requeue":
		if !slices.Contains(cx.Causes, "requeue") {
			return berth.Result{RequeueAfter: 50 * time.Millisecond}, nil
		}
		return done, cx.SetStatus(object{"requeued": cx.UID})
	case "error":
		return done, errors.New(note)
	case "terminal":
		// A slice of a string can end within a character.
		note += "🦀"[:2]
		cx.Warning("Failed", note)
		return done, berth.Terminal(errors.New(note))
	default:
		panic(note)
	}
}

func read(cx *berth.Context) error {
	palette := configMaps.Cache().Named("palette").Namespace(cx.Namespace)
	one, err := palette.Get("one")
	listed, listErr := names(palette.Labels("set=a").List())
	indexed, indexErr := names(palette.ByIndex("colour", "red"))
	if err := errors.Join(err, listErr, indexErr); err != nil {
		return err
	}
	filler := 0
	for configMap, err := range palette.List() {
		if err != nil {
			return err
		}
		filler += len(configMap.Data["filler"])
	}
	status := object{"one": nil, "listed": listed, "indexed": indexed, "filler": filler}
	if one != nil {
		status["one"] = one.Data
	}
	return cx.SetStatus(status)
}

func write(cx *berth.Context, note string) error {
	api := configMaps.API().Namespace(cx.Namespace)
	failure := func(_ *corev1.ConfigMap, err error) error { return err }
	if err := failure(api.Create(configMap("made", "note", note))); err != nil && berth.Reason(err) != "AlreadyExists" {
		return err
	}
	var refusal *berth.Error
	if !errors.As(api.IfResourceVersion("1").Delete("made"), &refusal) {
		return errors.New("a stale delete went through")
	}
	err := errors.Join(
		failure(api.Apply(configMap("applied", "a", "1"))),
		failure(api.Patch("applied", object{"data": object{"b": "2"}})),
		failure(api.JSONPatch("applied", []object{{"op": "add", "path": "/data/c", "value": "3"}})),
		api.Propagation("Background").Delete("doomed"),
	)
	patched, patchErr := api.StrategicPatch("applied", object{"data": object{"d": "4"}})
	made, getErr := api.LiveGet("made")
	doomed, missErr := api.LiveGet("doomed")
	listed, listErr := names(api.Fields("metadata.name=applied").LiveList())
	if err := errors.Join(err, patchErr, getErr, missErr, listErr); err != nil {
		return err
	}
	slog.Warn("wrote it all", "note", note)
	cx.Event("Wrote", note)
	return cx.SetStatus(object{
		"patched": patched.Data, "made": made.Data, "deleted": doomed == nil, "listed": listed,
		"refusal": fmt.Sprint(refusal.Code, " ", refusal.Reason),
	})
}

func child(cx *berth.Context, do, note string) (done berth.Result, err error) {
	children := secrets.Children(cx)
	secret := object{"metadata": object{"name": cx.Name}, "immutable": true, "data": object{"note": note}}
	written := new(Secret)
	switch do {
	case "once":
		written, err = children.CreateOnce(secret)
	case "keep":
		err = children.Keep(note)
	case "apply":
		written, err = children.Apply(secret)
	default:
		written, err = children.ReplaceIfImmutable().Apply(secret)
	}
	if err != nil {
		causes := [][]string{}
		for _, cause := range berth.Causes(err) {
			causes = append(causes, []string{cause.Reason, cause.Field, cause.Message})
		}
		refusal := object{"reason": berth.Reason(err), "message": err.Error(), "causes": causes}
		return done, cx.SetStatus(object{"child": nil, "refusal": refusal})
	}
	return berth.Result{Prune: true}, cx.SetStatus(object{"child": written.Data, "refusal": nil})
}

func finalize(cx *berth.Context, probe *Probe) (berth.Result, error) {
	if probe.Spec.Note == "hold" {
		return berth.Result{RequeueAfter: time.Hour}, cx.SetStatus(object{"held": true})
	}
	return berth.Result{}, nil
}

func gone(cx *berth.Context, last *Probe) (result berth.Result, err error) {
	if last != nil {
		_, err = configMaps.API().Namespace(cx.Namespace).Apply(configMap(cx.Name+"-gone", "note", last.Spec.Note))
	}
	return result, err
}

func census(namespace string) error {
	count := 0
	for _, err := range probes.Cache().List() {
		if err != nil {
			return err
		}
		count++
	}
	_, err := configMaps.API().Namespace(namespace).Apply(configMap("census", "probes", fmt.Sprint(count)))
	return err
}

func configMap(name, key, value string) object {
	return object{"metadata": object{"name": name}, "data": object{key: value}}
}

func names(configMaps iter.Seq2[*corev1.ConfigMap, error]) ([]string, error) {
	names := []string{}
	for configMap, err := range configMaps {
		if err != nil {
			return nil, err
		}
		names = append(names, configMap.Name)
	}
	return names, nil
}
