package ctrlplugin

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"runtime/debug"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/bridge"
)

const (
	// tickMs is how long timers and goroutines wait for a call when nothing happens.
	tickMs = 1000
	// roomForKeys is half of what an answer may have.
	roomForKeys = 4 << 20
	// A batch with more objects says that the plugin is behind.
	fewObjects = 16
	// A handler that takes longer for a batch is taken to wait for a runnable.
	longestBlock = 10 * time.Second
)

type event struct {
	Watch, Cause string
	Object       int
	Previous     *int
}

type filing struct {
	Event  int      `json:"event"`
	Index  string   `json:"index"`
	Values []string `json:"values"`
}

type eventError struct {
	Event   int    `json:"event"`
	Message string `json:"message"`
}

type mapAnswer struct {
	Keys    []wake       `json:"keys,omitempty"`
	Indexes []filing     `json:"indexes,omitempty"`
	Errors  []eventError `json:"errors,omitempty"`
	AgainMs int          `json:"againMs,omitempty"`
}

// MapEvents gives each event to the index functions and the event handlers.
func (in *instance) MapEvents(text string, objects [][]byte) string {
	var request struct {
		Leading, Synced bool
		Events          []event
	}
	if err := in.begin(text, &request); err != nil {
		panic(bridge.Explain(err))
	}
	if request.Leading && !in.isTold {
		defer time.AfterFunc(longestBlock, in.start).Stop()
	}
	var answer mapAnswer
	for at, event := range request.Events {
		in.wakes.blame(&at)
		in.faults.take()
		err := in.mapEvent(at, event, objects, request.Leading, &answer)
		refusal, outage := in.faults.take()
		if err := cmp.Or(err, refusal, outage); err != nil {
			answer.Errors = append(answer.Errors, eventError{at, bridge.Explain(err)})
		}
	}
	in.wakes.blame(nil)
	// Runnables take it that the handlers have had all objects.
	if request.Leading && request.Synced {
		in.isTold = true
		in.start()
	}
	if in.Stateless {
		settle()
		// The next call may go to another instance, so none is left over.
		answer.Keys, _ = in.wakes.take(math.MaxInt)
		return encode(answer)
	}
	if request.Leading {
		in.metrics.publish(asSingle)
		answer.AgainMs = tickMs
	}
	isIdle, hasMore := settle(), false
	if answer.Keys, hasMore = in.wakes.take(roomForKeys); hasMore || !isIdle {
		answer.AgainMs = 1
	}
	return encode(answer)
}

func (in *instance) mapEvent(at int, event event, objects [][]byte, isLeading bool, answer *mapAnswer) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			slog.Error(err.Error(), "stack", string(debug.Stack()))
		}
	}()
	informer := in.cache.declared(event.Watch)
	if informer == nil {
		return fmt.Errorf("Setup has not asked for the watch %q this time", event.Watch)
	}
	// What has just changed is about to be read, unless the queue is long.
	chance := unlikely
	if (event.Cause == "added" || event.Cause == "modified") && len(objects) <= fewObjects {
		chance = likely
	}
	object, _, err := informer.shared(objects[event.Object], chance)
	if err != nil {
		return err
	}
	if event.Cause != "deleted" {
		for _, index := range informer.indexes {
			if values := index.values(object); len(values) > 0 {
				answer.Indexes = append(answer.Indexes, filing{at, index.field, values})
			}
		}
	}
	handlers := informer.currentHandlers()
	if !isLeading || len(handlers) == 0 {
		return nil
	}
	var previous client.Object = object
	if event.Previous != nil {
		// One that cannot be decoded was never seen, so its mended state is new.
		if previous, _, err = informer.shared(objects[*event.Previous], unlikely); err != nil {
			event.Cause = "added"
		}
	}
	for _, handler := range handlers {
		switch event.Cause {
		case "initial", "added":
			handler.OnAdd(object, event.Cause == "initial")
		case "deleted":
			handler.OnDelete(object)
		default:
			handler.OnUpdate(previous, object)
		}
	}
	return nil
}
