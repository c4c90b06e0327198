package ctrlplugin

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth"
	"berth.dev/berth/internal/bridge"
)

func pod(name string, generation int) []byte {
	return fmt.Appendf(nil, `{"metadata": {"namespace": "n", "name": %q, "generation": %d}, "spec": {"nodeName": "one"}}`, name, generation)
}

func TestEventsPassPredicatesAndAStandbyOnlyIndexes(t *testing.T) {
	in := instanceOf(Operator{Setup: func(mgr manager.Manager) error {
		byNode := func(pod client.Object) []string { return []string{pod.(*corev1.Pod).Spec.NodeName} }
		return errors.Join(mgr.GetFieldIndexer().IndexField(context.Background(), &corev1.Pod{}, "node", byNode),
			forPods(mgr).WithEventFilter(predicate.GenerationChangedPredicate{}).Complete(idle))
	}})
	objects := [][]byte{pod("a", 1), pod("a", 2), pod("b", 1)}
	events := `"events": [{"watch": "pod.v1", "cause": "resync", "object": 0, "previous": null},
		{"watch": "pod.v1", "cause": "modified", "object": 1, "previous": 0}, {"watch": "pod.v1", "cause": "deleted", "object": 2}]}`
	indexes := `"indexes": [{"event": 0, "index": "node", "values": ["one"]}, {"event": 1, "index": "node", "values": ["one"]}]`
	expectJSON(t, in.MapEvents(`{"leading": false, `+events, objects), "{"+indexes+"}")
	expectJSON(t, in.MapEvents(`{"leading": true, `+events, objects), `{"againMs": 1000, `+indexes+`, "keys": [
		{"controller": "pod", "namespace": "n", "name": "a", "event": 1}, {"controller": "pod", "namespace": "n", "name": "b", "event": 2}]}`)
}

func TestAnEventFailsAloneThoughItsMapFunctionDropsTheError(t *testing.T) {
	bridge.Host.CacheGet = func(string) ([]byte, error) {
		return nil, &berth.Error{Code: 503, Reason: "NotSynced", Message: "wait"}
	}
	in := instanceOf(Operator{Setup: func(mgr manager.Manager) error {
		mapping := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, pod client.Object) []reconcile.Request {
			if pod.GetName() == "panics" {
				panic("no")
			} else if pod.GetName() == "reads" && mgr.GetClient().Get(ctx, client.ObjectKey{Name: "one"}, &corev1.Node{}) != nil {
				return nil
			}
			return []reconcile.Request{{NamespacedName: types.NamespacedName{Name: "a/50%"}}}
		})
		return builder.ControllerManagedBy(mgr).Named("all").Watches(&corev1.Pod{}, mapping).Complete(idle)
	}})
	var events []event
	for at := range 4 {
		events = append(events, event{Watch: "pod.v1", Cause: "added", Object: at})
	}
	odd := []byte(`{"metadata": {"name": "odd"}, "spec": {"priority": "secret"}}`)
	answer := in.MapEvents(encode(map[string]any{"leading": true, "events": events}), [][]byte{pod("panics", 1), pod("reads", 1), odd, pod("fine", 1)})
	expectJSON(t, part(t, answer, "keys"), `[{"controller": "all", "name": "a%2F50%25", "event": 3}]`)
	failures := part(t, answer, "errors")
	if !strings.HasPrefix(failures, `[{"event":0,"message":"panic: no"},{"event":1,"message":"wait"},{"event":2,"message":"cannot decode the Pod /odd`) || strings.Contains(failures, "secret") {
		t.Error(failures)
	}
}

func TestRunnablesStartOnceTheHandlersHaveHadAllObjects(t *testing.T) {
	var seen atomic.Int32
	atStart := make(chan int32)
	in := instanceOf(Operator{Setup: func(mgr manager.Manager) error {
		counting := predicate.NewPredicateFuncs(func(client.Object) bool { return seen.Add(1) > 0 })
		return errors.Join(forPods(mgr).WithEventFilter(counting).Complete(idle),
			mgr.Add(manager.RunnableFunc(func(context.Context) error { atStart <- seen.Load(); return nil })))
	}})
	for _, isLast := range []bool{false, false, true} {
		events := []event{{Watch: "pod.v1", Cause: "initial"}}
		in.MapEvents(encode(map[string]any{"leading": true, "synced": isLast, "events": events}), [][]byte{pod("a", 1)})
		time.Sleep(10 * time.Millisecond)
	}
	if count := <-atStart; count != 3 {
		t.Errorf("it started after %d objects", count)
	}
}

func TestARefusedReadIsNotAnAbsentObject(t *testing.T) {
	refusal := &berth.Error{Code: 400, Reason: "BadRequest", Message: "convert may not"}
	bridge.Host.CacheGet = func(string) ([]byte, error) { return nil, refusal }
	bridge.Host.Request = func(string, []byte) (string, []byte, error) { return "", nil, refusal }
	in := instanceOf(Operator{})
	if err := errors.Join(in.load(), in.cache.Get(context.Background(), client.ObjectKey{Name: "one"}, &corev1.Node{})); !apierrors.IsBadRequest(err) {
		t.Error(err)
	}
}

func TestNoFormOfASecretIsLoggedWithItsData(t *testing.T) {
	secret := corev1.Secret{StringData: map[string]string{"a": "hidden"}}
	list := corev1.SecretList{Items: []corev1.Secret{secret}}
	for _, value := range []any{secret, &secret, list, &list, list.Items, []*corev1.Secret{&secret}, []client.Object{&secret}, (*corev1.Secret)(nil)} {
		if logged := encode(loggable(value)); strings.Contains(logged, "hidden") {
			t.Errorf("%T is logged as %s", value, logged)
		}
	}
}

func TestAResultKeepsTheControllersRateLimiter(t *testing.T) {
	reconciler := reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		switch {
		case ctrlcontroller.ReconcileIDFromContext(ctx) == "" || request.Name == "panics":
			panic("no")
		case request.Name == "fails/":
			return reconcile.Result{RequeueAfter: time.Hour}, errors.New("no")
		case request.Name == "terminal":
			return reconcile.Result{}, reconcile.TerminalError(errors.New("no"))
		case request.Name == "waits":
			return reconcile.Result{RequeueAfter: 1500 * time.Microsecond}, nil
		}
		return reconcile.Result{}, nil
	})
	in := instanceOf(Operator{Setup: func(mgr manager.Manager) error {
		limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Second, time.Hour)
		return forPods(mgr).WithOptions(ctrlcontroller.Options{RateLimiter: limiter, MaxConcurrentReconciles: 3}).Complete(reconciler)
	}})
	for _, call := range [][2]string{
		{"fails%2F", `{"result": "error", "message": "no", "afterMs": 1000}`},
		{"fails%2F", `{"result": "error", "message": "no", "afterMs": 2000}`},
		{"panics", `{"result": "error", "message": "panic: no", "afterMs": 1000}`},
		{"terminal", `{"result": "terminal", "message": "terminal error: no"}`},
		{"waits", `{"result": "requeue", "afterMs": 2}`},
		{"other", `{"result": "done"}`},
	} {
		expectJSON(t, in.Reconcile(`{"controller": "pod", "key": {"name": "`+call[0]+`"}}`), call[1])
	}
	expectJSON(t, in.MapEvents(`{"leading": true}`, nil), `{"againMs": 1000}`)
}

func TestEveryKeyIsGivenOnceAndComesBackAsItWas(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var pending wakes
	wanted := map[string]bool{}
	for range 2000 {
		name := ""
		for range random.IntN(6) {
			name += string("%/25F"[random.IntN(5)])
		}
		pending.add("c", types.NamespacedName{Name: name}, 0)
		wanted[name] = true
	}
	for hasMore := true; hasMore; {
		var taken []wake
		taken, hasMore = pending.take(1 + random.IntN(5000))
		for _, wake := range taken {
			if strings.Contains(wake.Name, "/") || !wanted[unescape(wake.Name)] {
				t.Fatalf("%q is not wanted", wake.Name)
			}
			delete(wanted, unescape(wake.Name))
		}
	}
	if len(wanted) > 0 {
		t.Errorf("%d keys are lost", len(wanted))
	}
}
