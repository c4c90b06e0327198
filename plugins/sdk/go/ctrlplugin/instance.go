package ctrlplugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"runtime/metrics"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// longestSettling bounds the time that a call lends to goroutines which never all wait.
const longestSettling = 250 * time.Millisecond

// An instance is the operator in one instance of the module. Its exported methods are the exports.
type instance struct {
	Operator
	faults  faults
	wakes   wakes
	metrics publisher
	cache   *hostCache
	server  *webhookServer
	// manager is controller-runtime's. Setup is given a guardedManager around it.
	manager     manager.Manager
	controllers []*controller
	runnables   int
	// isTold says that the handlers have had all the objects that there were at the start.
	isTold bool

	// load runs Setup once, and start the manager.
	load  func() error
	start func()
	hooks func() ([]hook, error)
}

func newInstance(operator Operator) *instance {
	if operator.Scheme == nil {
		operator.Scheme = operator.Options.Scheme
	}
	if operator.Scheme == nil {
		operator.Scheme = scheme.Scheme
	}
	in := &instance{Operator: operator, server: newWebhookServer()}
	in.load, in.start = sync.OnceValue(in.setUp), sync.OnceFunc(func() { go in.run() })
	in.hooks = sync.OnceValues(func() ([]hook, error) { return readHooks(in.Webhooks) })
	return in
}

func (in *instance) baseContext() context.Context {
	if in.Options.BaseContext != nil {
		return in.Options.BaseContext()
	}
	return context.Background()
}

// setUp runs Setup and starts the controllers' sources, which is when they name their watches.
func (in *instance) setUp() error {
	if in.Setup == nil {
		return errors.New("Operator.Setup is nil; give the function that adds the controllers to the manager")
	}
	sources := in.faults.beginLoading(in.baseContext())
	options, err := in.managerOptions()
	if err == nil {
		in.manager, err = manager.New(in.restConfig(), options)
	}
	if err == nil {
		err = in.Setup(guardedManager{in.manager, in})
	}
	for _, controller := range in.controllers {
		if err == nil {
			err = controller.warmUp(sources)
		}
	}
	settle()
	return in.faults.endLoading(err)
}

// run ends the instance when the manager stops, as main would end the process.
func (in *instance) run() {
	panic(fmt.Sprintf("the manager has stopped: %v", in.manager.Start(in.baseContext())))
}

// begin decodes an export's request.
func (in *instance) begin(request string, into any) error {
	if err := in.load(); err != nil {
		return err
	}
	return json.Unmarshal([]byte(request), into)
}

var runnable = []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}

// settle lets other goroutines run until all wait, since none runs between calls.
func settle() (isIdle bool) {
	for began := time.Now(); time.Since(began) < longestSettling; {
		runtime.Gosched()
		if metrics.Read(runnable); runnable[0].Value.Uint64() == 0 {
			return true
		}
	}
	return false
}

// yield lets a call end while a runnable is busy. Nothing else interrupts a goroutine here.
func yield() { runtime.Gosched() }

// encode is for the package's own plain types.
func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// milliseconds rounds up, so that a wait never ends early.
func milliseconds(duration time.Duration) int64 {
	whole := max(duration, 0).Milliseconds()
	if duration%time.Millisecond > 0 {
		whole++
	}
	return whole
}
