package ctrlplugin

import (
	"log/slog"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// maxKeyBytes is the host's limit.
const maxKeyBytes = 1024

// A request may hold any text, and a key of the host's has no slash.
var (
	escape   = strings.NewReplacer("%", "%25", "/", "%2F").Replace
	unescape = strings.NewReplacer("%25", "%", "%2F", "/").Replace
)

type key struct {
	Controller string `json:"controller"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
	AfterMs    int64  `json:"afterMs,omitempty"`
}

type wake struct {
	key
	Event *int `json:"event,omitempty"`
}

// wakes are the keys that wait for the mapper's next answer.
type wakes struct {
	mutex   sync.Mutex
	waiting []wake
	known   map[key]bool
	// event is the position of the one whose handlers are running.
	event *int
}

func (w *wakes) blame(event *int) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.event = event
}

func (w *wakes) add(controller string, name types.NamespacedName, after time.Duration) {
	added := key{controller, escape(name.Namespace), escape(name.Name), milliseconds(after)}
	if len(added.Namespace)+len(added.Name) > maxKeyBytes {
		slog.Error("dropped a request whose namespace and name are too long", "controller", controller, "limit", maxKeyBytes)
		return
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.known == nil {
		w.known = map[key]bool{}
	}
	if !w.known[added] {
		w.known[added], w.waiting = true, append(w.waiting, wake{added, w.event})
	}
}

// take gives those that fit in about so many bytes of JSON, and says whether some are left.
func (w *wakes) take(room int) (taken []wake, hasMore bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	count := 0
	for ; count < len(w.waiting) && room > 0; count++ {
		next := w.waiting[count]
		room -= 80 + len(next.Controller) + len(next.Namespace) + len(next.Name)
		delete(w.known, next.key)
	}
	taken, w.waiting = w.waiting[:count], w.waiting[count:]
	for at := range w.waiting {
		w.waiting[at].Event = nil
	}
	if len(w.waiting) == 0 {
		w.waiting, w.known = nil, nil
	}
	return taken, w.waiting != nil
}
