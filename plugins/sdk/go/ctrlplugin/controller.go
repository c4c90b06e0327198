package ctrlplugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"runtime"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/internal/bridge"
)

const controllerRuntime = "sigs.k8s.io/controller-runtime"

type (
	rateLimiter = workqueue.TypedRateLimiter[reconcile.Request]
	newQueue    = func(string, rateLimiter) workqueue.TypedRateLimitingInterface[reconcile.Request]
)

// A controller is controller-runtime's own, with its workers, whose queue is Berth's.
type controller struct {
	// name is a DNS label.
	name   string
	queue  *queue
	warmUp func(context.Context) error
}

func isController(runnable manager.Runnable) bool {
	pointer := reflect.TypeOf(runnable)
	return pointer.Kind() == reflect.Pointer && pointer.Elem().PkgPath() == controllerRuntime+"/pkg/internal/controller"
}

// adopt sets exported fields of the controller, whose type is internal to controller-runtime.
func (in *instance) adopt(runnable manager.Runnable) error {
	fields := reflect.ValueOf(runnable).Elem()
	field := func(name string) any {
		if value := fields.FieldByName(name); value.IsValid() {
			return value.Addr().Interface()
		}
		return nil
	}
	name, hasName := field("Name").(*string)
	warms, hasWarmup := field("EnableWarmup").(**bool)
	warmer, canWarm := runnable.(interface{ Warmup(context.Context) error })
	reconciler, isUsual := field("Do").(*reconcile.Reconciler)
	maker, hasQueue := field("NewQueue").(*newQueue)
	switch refuse := in.faults.refuse; {
	case !hasName || !hasWarmup || !canWarm || isUsual != hasQueue:
		return refuse("this controller-runtime cannot run in a plugin; use 0.25 or 0.24")
	case !in.faults.isLoading():
		return refuse("the controller %q is added after Setup; add it in Setup, as Berth learns the controllers at loading", *name)
	case !isUsual:
		return refuse("the controller %q has a request type of its own; Berth's keys are reconcile.Request", *name)
	case !strings.Contains(runtime.FuncForPC(reflect.ValueOf(*maker).Pointer()).Name(), "NewTypedUnmanaged"):
		return refuse("the controller %q has a NewQueue; remove it, as Berth keeps the queue", *name)
	}

	var taken []string
	for _, other := range in.controllers {
		taken = append(taken, other.name)
	}
	adopted := &controller{name: uniqueLabel(*name, taken), warmUp: warmer.Warmup}
	adopted.queue = newHostQueue(adopted.name, &in.wakes)
	*warms, *reconciler = new(true), adopted.queue.observe(*reconciler)
	*maker = func(_ string, limiter rateLimiter) workqueue.TypedRateLimitingInterface[reconcile.Request] {
		adopted.queue.rateLimiter = limiter
		return adopted.queue
	}
	in.controllers = append(in.controllers, adopted)
	return nil
}

type reconcileAnswer struct {
	Result  string `json:"result"`
	AfterMs *int64 `json:"afterMs,omitempty"`
	Message string `json:"message,omitempty"`
}

// Reconcile hands one key to a worker of its controller.
func (in *instance) Reconcile(text string) string {
	var request struct {
		Controller string
		Key        types.NamespacedName
	}
	if err := in.begin(text, &request); err != nil {
		return encode(reconcileAnswer{Result: "error", Message: bridge.Explain(err)})
	}
	in.start()
	in.faults.take()
	outcome := outcome{err: fmt.Errorf("Setup has not added the controller %q this time", request.Controller)}
	for _, controller := range in.controllers {
		if controller.name == request.Controller {
			key := types.NamespacedName{Namespace: unescape(request.Key.Namespace), Name: unescape(request.Key.Name)}
			outcome = controller.queue.run(reconcile.Request{NamespacedName: key})
		}
	}
	if in.Stateless {
		in.metrics.publish(asPooled)
	}
	settle()
	if in.Stateless {
		if lost, _ := in.wakes.take(math.MaxInt); len(lost) > 0 {
			in.faults.refuse("a source of %s has a key that comes of no event; remove Operator.Stateless", lost[0].Controller)
		}
	}
	refusal, _ := in.faults.take()

	answer := reconcileAnswer{Result: "done"}
	if outcome.isRequeued {
		answer = reconcileAnswer{Result: "requeue", AfterMs: new(milliseconds(outcome.after))}
	}
	switch err := cmp.Or(outcome.err, refusal); {
	case errors.Is(err, reconcile.TerminalError(nil)):
		answer = reconcileAnswer{Result: "terminal", Message: bridge.Explain(err)}
	case err != nil:
		answer.Result, answer.Message = "error", bridge.Explain(err)
		// No instance of several has seen all of a key's failures.
		if in.Stateless || outcome.err == nil {
			answer.AfterMs = nil
		}
	}
	return encode(answer)
}
