package berth

import (
	"errors"
	"time"

	"berth.dev/berth/internal/bridge"
)

// A Result says what Berth does after a call that succeeded. The zero Result waits until the
// object, a child or something that the call read changes; from a finalizer, it releases the object.
type Result struct {
	// RequeueAfter, unless it is zero, calls the key again after this time, or sooner if something
	// changes; if it is negative, at once. From a finalizer, it keeps holding the object.
	RequeueAfter time.Duration
	// Prune deletes the key's children that this call did not apply, create or keep.
	Prune bool
}

// An Error is a refusal by Berth or by an API server. [Causes] may tell more. In a module that
// `berth build` has made, the functions of k8s.io/apimachinery/pkg/api/errors understand it.
type Error struct {
	// Code is an HTTP status code.
	Code int
	// Reason is one word, such as Conflict or NotOwned.
	Reason  string
	Message string
}

func (e *Error) Error() string { return e.Message }

// Reason gives the reason of the [Error] that err is or wraps, or else "".
func Reason(err error) string {
	var refusal *Error
	if errors.As(err, &refusal) {
		return refusal.Reason
	}
	return ""
}

// Terminal marks an error that retrying cannot mend, such as a bad spec. The key is called again
// only when its object, or something that it read, changes. Terminal(nil) is nil.
func Terminal(err error) error {
	if err == nil {
		return nil
	}
	return terminal{err}
}

type terminal struct{ error }

func (t terminal) Unwrap() error { return t.error }

func answer(result Result, err error) string {
	type answer struct {
		Result  string `json:"result"`
		AfterMs int64  `json:"afterMs,omitempty"`
		Message string `json:"message,omitempty"`
		Prune   bool   `json:"prune,omitempty"`
	}
	switch {
	case errors.As(err, new(terminal)):
		return encode(answer{Result: "terminal", Message: bridge.Explain(err)})
	case err != nil:
		return encode(answer{Result: "error", Message: bridge.Explain(err)})
	case result.RequeueAfter != 0:
		return encode(answer{Result: "requeue", AfterMs: milliseconds(max(result.RequeueAfter, 0)), Prune: result.Prune})
	default:
		return encode(answer{Result: "done", Prune: result.Prune})
	}
}

// milliseconds rounds up, so that a wait until some moment never ends before it.
func milliseconds(duration time.Duration) int64 {
	if duration%time.Millisecond > 0 {
		return duration.Milliseconds() + 1
	}
	return duration.Milliseconds()
}
