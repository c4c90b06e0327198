package ctrlplugin

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
)

// faults keeps the failures that controller-runtime or the operator may swallow.
type faults struct {
	mutex sync.Mutex
	// abort is set while Setup runs. It stops sources, which would retry until they time out.
	abort context.CancelFunc
	// refusal is the first use of something that a plugin cannot do.
	refusal error
	// outage is the first failure that may pass.
	outage error
}

// beginLoading gives the context for the controllers' sources.
func (f *faults) beginLoading(parent context.Context) (sources context.Context) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	sources, f.abort = context.WithCancel(parent)
	return sources
}

// endLoading prefers a refusal to err, which may be only its consequence.
func (f *faults) endLoading(err error) error {
	refusal, _ := f.take()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.abort = nil
	return cmp.Or(refusal, err)
}

func (f *faults) isLoading() bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.abort != nil
}

// refuse fails the loading, or else the reconcile that is under way, whatever becomes of its error.
func (f *faults) refuse(format string, arguments ...any) error {
	err := fmt.Errorf(format, arguments...)
	f.mutex.Lock()
	f.refusal = cmp.Or(f.refusal, err)
	abort := f.abort
	f.mutex.Unlock()
	if abort != nil {
		abort()
	} else {
		slog.Error(err.Error())
	}
	return err
}

// noteOutage has the event that is being mapped tried again: a map function can give no error.
func (f *faults) noteOutage(err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.outage = cmp.Or(f.outage, err)
}

// take gives what has happened since the last take.
func (f *faults) take() (refusal, outage error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	refusal, outage, f.refusal, f.outage = f.refusal, f.outage, nil, nil
	return refusal, outage
}
