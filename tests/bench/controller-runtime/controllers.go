package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type object = client.Object

// Reconciles that have succeeded.
var calls atomic.Uint64

// Each adds controller n of count to a manager.
var roles = map[string]func(manager ctrl.Manager, n, count int) error{
	"pods":   addPods,
	"images": addImages,
	"foos":   addFoos,
	"ring":   addRing,
	"budget": addBudget,
}

var watched = map[string][]object{
	"pods":   {&corev1.Pod{}},
	"images": {&corev1.Pod{}},
	"foos":   {&Foo{}, &appsv1.Deployment{}},
	"ring":   {&corev1.ConfigMap{}},
	"budget": {&Foo{}},
}

func counted[T object](api client.Client, work func(context.Context, T) error) reconcile.Reconciler {
	return reconcile.AsReconciler(api, function[T](work))
}

type function[T object] func(context.Context, T) error

func (work function[T]) Reconcile(ctx context.Context, subject T) (ctrl.Result, error) {
	err := work(ctx, subject)
	if err == nil {
		calls.Add(1)
	}
	return ctrl.Result{}, err
}

func mergePatch(format string, values ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, values...))
}

func checkPod(_ context.Context, pod *corev1.Pod) error {
	for _, container := range pod.Spec.Containers {
		if container.Image == "" {
			return errors.New("a container has no image")
		}
	}
	return nil
}

func addPods(manager ctrl.Manager, n, _ int) error {
	return ctrl.NewControllerManagedBy(manager).Named(fmt.Sprint("pods-", n)).
		For(&corev1.Pod{}).Complete(counted(manager.GetClient(), checkPod))
}

// keepImages is a cache's transform, which leaves of a Pod only what names it, and its images.
func keepImages(stored any) (any, error) {
	pod, isPod := stored.(*corev1.Pod)
	if !isPod {
		return stored, nil
	}
	containers := make([]corev1.Container, len(pod.Spec.Containers))
	for at := range containers {
		containers[at].Image = pod.Spec.Containers[at].Image
	}
	name := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion}
	*pod = corev1.Pod{ObjectMeta: name, Spec: corev1.PodSpec{Containers: containers}}
	return pod, nil
}

func addImages(manager ctrl.Manager, _, _ int) error {
	imagesDiffer := predicate.Funcs{UpdateFunc: func(update event.UpdateEvent) bool {
		old, now := update.ObjectOld.(*corev1.Pod).Spec.Containers, update.ObjectNew.(*corev1.Pod).Spec.Containers
		same := len(old) == len(now)
		for at := 0; same && at < len(old); at++ {
			same = old[at].Image == now[at].Image
		}
		return !same
	}}
	return ctrl.NewControllerManagedBy(manager).Named("images").
		For(&corev1.Pod{}, builder.WithPredicates(imagesDiffer)).Complete(counted(manager.GetClient(), checkPod))
}

func addFoos(manager ctrl.Manager, _, _ int) error {
	api := manager.GetClient()
	// Its own status writes need no reconcile; a resync, which keeps the version, does.
	specOrResync := predicate.Funcs{UpdateFunc: func(update event.UpdateEvent) bool {
		old, now := update.ObjectOld, update.ObjectNew
		return old.GetGeneration() != now.GetGeneration() ||
			old.GetResourceVersion() == now.GetResourceVersion()
	}}
	return ctrl.NewControllerManagedBy(manager).
		For(&Foo{}, builder.WithPredicates(specOrResync)).
		Owns(&appsv1.Deployment{}, builder.WithPredicates(predicate.ResourceVersionChangedPredicate{})).
		Complete(counted(api, func(ctx context.Context, foo *Foo) error { return syncFoo(ctx, api, foo) }))
}

func syncFoo(ctx context.Context, api client.Client, foo *Foo) error {
	name := metav1.ObjectMeta{Namespace: foo.Namespace, Name: foo.Spec.DeploymentName}
	var current appsv1.Deployment
	err := api.Get(ctx, client.ObjectKey{Namespace: name.Namespace, Name: name.Name}, &current)
	if apierrors.IsNotFound(err) {
		err = client.IgnoreAlreadyExists(api.Create(ctx, deployment(name, foo)))
	} else if err == nil && *current.Spec.Replicas != foo.Spec.Replicas {
		patch := mergePatch(`{"spec":{"replicas":%d}}`, foo.Spec.Replicas)
		err = api.Patch(ctx, &appsv1.Deployment{ObjectMeta: name}, patch)
	}
	available := current.Status.AvailableReplicas
	if err != nil || foo.Status != nil && foo.Status.AvailableReplicas == available {
		return err
	}
	target := &Foo{ObjectMeta: metav1.ObjectMeta{Namespace: foo.Namespace, Name: foo.Name}}
	return api.Status().Patch(ctx, target, mergePatch(`{"status":{"availableReplicas":%d}}`, available))
}

func deployment(name metav1.ObjectMeta, foo *Foo) *appsv1.Deployment {
	labels := map[string]string{"app": "nginx", "controller": foo.Name}
	name.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(foo, fooVersion.WithKind("Foo"))}
	return &appsv1.Deployment{ObjectMeta: name, Spec: appsv1.DeploymentSpec{
		Replicas: new(foo.Spec.Replicas),
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "nginx", Image: "nginx:latest"}}},
		},
	}}
}

func addRing(manager ctrl.Manager, n, count int) error {
	api, own := manager.GetClient(), fmt.Sprint("ring-", n)
	next := metav1.ObjectMeta{Namespace: fmt.Sprint("ring-", n+1), Name: "token"}
	if n+1 == count {
		next = metav1.ObjectMeta{Namespace: "ring-0", Name: "result"}
	}
	pass := func(ctx context.Context, token *corev1.ConfigMap) error {
		patch := mergePatch(`{"data":{"value":%q}}`, token.Data["value"])
		return api.Patch(ctx, &corev1.ConfigMap{ObjectMeta: next}, patch)
	}
	isOwn := func(token object) bool { return token.GetNamespace() == own && token.GetName() == "token" }
	return ctrl.NewControllerManagedBy(manager).Named(own).
		For(&corev1.ConfigMap{}, builder.WithPredicates(predicate.NewPredicateFuncs(isOwn))).
		Complete(counted(api, pass))
}
