package controller

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// checkLabel on a ConfigMap names a check. Its result goes in the ConfigMap's data.
const checkLabel = "web.example.com/check"

// CacheOptions keep most Secrets out of memory, and the annotations of the rest.
func CacheOptions() cache.Options {
	strip := func(object any) (any, error) {
		object.(client.Object).SetAnnotations(nil)
		return object, nil
	}
	return cache.Options{ByObject: map[client.Object]cache.ByObject{
		&corev1.Secret{}: {Label: labels.SelectorFromSet(labels.Set{siteLabel: "any"}), Transform: strip},
	}}
}

// A CheckReconciler tries the parts of controller-runtime that Sites do not need.
type CheckReconciler struct {
	client.Client
	manager    ctrl.Manager
	controller controller.Controller
	// calls are by key, and only in memory.
	calls map[ctrl.Request]int
	// What is put in later comes out of the channel source.
	later  chan client.Object
	source chan event.GenericEvent
}

// SetupWithManager adds the controller and a runnable.
func (r *CheckReconciler) SetupWithManager(mgr ctrl.Manager) (err error) {
	r.manager, r.calls = mgr, map[ctrl.Request]int{}
	r.later, r.source = make(chan client.Object, 16), make(chan event.GenericEvent)
	isCheck := predicate.NewPredicateFuncs(func(object client.Object) bool { return object.GetLabels()[checkLabel] != "" })
	r.controller, err = ctrl.NewControllerManagedBy(mgr).Named("site_checks").
		For(&corev1.ConfigMap{}, builder.WithPredicates(isCheck)).
		WatchesRawSource(source.Channel(r.source, &handler.EnqueueRequestForObject{})).
		Build(r)
	return errors.Join(err, mgr.Add(r))
}

// Start passes objects on after a while.
func (r *CheckReconciler) Start(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case object := <-r.later:
			if object == nil {
				return errors.New("told to give up")
			}
			time.Sleep(50 * time.Millisecond)
			r.source <- event.GenericEvent{Object: object}
		}
	}
}

// Reconcile runs a check that has no result yet.
func (r *CheckReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	subject := new(corev1.ConfigMap)
	if err := r.manager.GetAPIReader().Get(ctx, request.NamespacedName, subject); err != nil || subject.Data["result"] != "" {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	r.calls[request]++
	name := subject.Labels[checkLabel]
	// These are each called again in another way, and then tell how often.
	switch isFirst := r.calls[request] == 1; {
	case name == "terminal":
		return ctrl.Result{}, reconcile.TerminalError(errors.New("it cannot be mended"))
	case !isFirst:
	case name == "error":
		return ctrl.Result{}, errors.New("not yet")
	case name == "panic":
		panic("not yet")
	case name == "requeue":
		return ctrl.Result{RequeueAfter: 50 * time.Millisecond}, nil
	case name == "channel":
		r.later <- subject
		return ctrl.Result{}, nil
	}
	result := "called " + strconv.Itoa(r.calls[request])
	if check := checks[name]; check != nil {
		value, err := check(ctx, r, subject)
		if result = fmt.Sprint(value); err != nil {
			result = describe(err)
		}
	}
	patch := client.MergeFrom(subject.DeepCopy())
	subject.Data = map[string]string{"result": result}
	return ctrl.Result{}, r.Patch(ctx, subject, patch)
}
