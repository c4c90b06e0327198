package main

import (
	"errors"
	"os"
	"slices"
	"strings"

	"berth.dev/berth"
	corev1 "k8s.io/api/core/v1"
)

var calls int

func mappingPlugin() berth.Plugin {
	capitals := func(it *corev1.ConfigMap) []string { return []string{strings.ToUpper(it.Data["to"])} }
	maps := berth.Map[corev1.ConfigMap]{
		Watch: berth.Watch{Kind: configMaps, Indexes: []berth.Index{berth.IndexFunc("to", capitals)}},
		Keys: func(it *corev1.ConfigMap) ([]berth.Key, error) {
			return []berth.Key{{Namespace: it.Namespace, Name: it.Data["to"]}}, nil
		},
	}
	return berth.Plugin{
		Controllers: []berth.AnyController{berth.Controller[Probe]{
			Name: "mapping", Primary: probes, Reconcile: mapping, WritesStatus: true, WakesOnOwnWrites: true,
			Maps:   []berth.AnyMap{maps},
			Access: []berth.Access{{Kind: configMaps, Verbs: []string{"update", "deletecollection"}}},
		}},
		Single: true,
		Role:   []berth.Rule{{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"list", "watch"}}},
	}
}

func mapping(cx *berth.Context, probe *Probe) (done berth.Result, err error) {
	switch probe.Spec.Do {
	case "move":
		return done, move(cx, probe.Spec.Note)
	case "wait":
		if slices.Contains(cx.Causes, "dependency") {
			return done, cx.SetStatus(object{"woken": true})
		}
	case "count":
		calls++
		return done, cx.SetStatus(object{"calls": min(calls, 3)})
	case "start":
		secret, err := secrets.Cache().Namespace(cx.Namespace).Get(probe.Spec.Note)
		if secret == nil {
			return done, err
		}
		return done, cx.SetStatus(object{"data": secret.Data, "greeting": os.Getenv("GREETING")})
	}
	return done, nil
}

func move(cx *berth.Context, name string) error {
	cache, api := configMaps.Cache().Namespace(cx.Namespace), configMaps.API().Namespace(cx.Namespace)
	found, err := cache.Get(name)
	if found == nil || found.Data["to"] == "b" {
		return err
	}
	found.Data["to"] = "b"
	_, err = api.Update(found)
	if err := errors.Join(err, api.Labels("old").DeleteCollection()); err != nil {
		return err
	}
	status := map[string][]string{}
	for _, to := range []string{"a", "b"} {
		for each, err := range cache.ByIndex("to", strings.ToUpper(to)) {
			if err != nil {
				return err
			}
			status[to] = append(status[to], each.Name)
		}
	}
	return cx.SetStatus(status)
}
