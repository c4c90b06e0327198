package ctrlplugin

import (
	"context"
	"fmt"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// A queue holds nothing. What is added goes to the host, and its workers get what the host calls for.
type queue struct {
	rateLimiter
	controller string
	wakes      *wakes
	work       chan reconcile.Request
	done       chan struct{}

	mutex sync.Mutex
	// returned is the request whose reconciler has returned, until its worker is done with it.
	returned *reconcile.Request
	outcome  outcome
}

var _ priorityqueue.PriorityQueue[reconcile.Request] = (*queue)(nil)

// An outcome is what a worker has made of a request.
type outcome struct {
	err        error
	isRequeued bool
	after      time.Duration
}

func newHostQueue(controller string, wakes *wakes) *queue {
	return &queue{controller: controller, wakes: wakes, work: make(chan reconcile.Request), done: make(chan struct{})}
}

// run waits for a worker to take the request and be done with it.
func (q *queue) run(request reconcile.Request) (result outcome) {
	q.work <- request
	<-q.done
	q.mutex.Lock()
	defer q.mutex.Unlock()
	result, q.outcome, q.returned = q.outcome, outcome{}, nil
	return result
}

// observe notes the reconciler's error, which a worker only logs.
func (q *queue) observe(reconciler reconcile.Reconciler) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, request reconcile.Request) (_ reconcile.Result, err error) {
		defer func() {
			cause := recover()
			if cause != nil {
				err = fmt.Errorf("panic: %v", cause)
			}
			q.mutex.Lock()
			defer q.mutex.Unlock()
			q.returned, q.outcome.err = &request, err
			if cause != nil {
				panic(cause)
			}
		}()
		return reconciler.Reconcile(ctx, request)
	})
}

// AddWithOpts leaves priorities to the host, which calls changed keys before those of a first list.
func (q *queue) AddWithOpts(options priorityqueue.AddOpts, requests ...reconcile.Request) {
	for _, request := range requests {
		after := options.After
		if options.RateLimited {
			if limited := q.When(request); after <= 0 || limited < after {
				after = limited
			}
		}
		q.mutex.Lock()
		isRequeue := q.returned != nil && *q.returned == request && (options.RateLimited || after > 0)
		if isRequeue {
			q.returned, q.outcome.isRequeued, q.outcome.after = nil, true, after
		}
		q.mutex.Unlock()
		if !isRequeue {
			q.wakes.add(q.controller, request.NamespacedName, after)
		}
	}
}

func (q *queue) Add(request reconcile.Request) { q.AddWithOpts(priorityqueue.AddOpts{}, request) }

func (q *queue) AddAfter(request reconcile.Request, after time.Duration) {
	q.AddWithOpts(priorityqueue.AddOpts{After: after}, request)
}

func (q *queue) AddRateLimited(request reconcile.Request) {
	q.AddWithOpts(priorityqueue.AddOpts{RateLimited: true}, request)
}

func (q *queue) GetWithPriority() (reconcile.Request, int, bool) { return <-q.work, 0, false }
func (q *queue) Get() (reconcile.Request, bool)                  { return <-q.work, false }
func (q *queue) Done(reconcile.Request)                          { q.done <- struct{}{} }
func (q *queue) Len() int                                        { return 0 }

// The queue lasts as long as the instance.
func (q *queue) ShutDown()          {}
func (q *queue) ShutDownWithDrain() {}
func (q *queue) ShuttingDown() bool { return false }
