package ctrlplugin

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"os"
	"reflect"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// takeOverLogs sends logr and klog to the host. V(1) to V(4) are debug there, and the rest trace.
func (in *instance) takeOverLogs() {
	least := map[string]slog.Level{"debug": slog.LevelDebug, "trace": math.MinInt32}[os.Getenv("BERTH_LOG_LEVEL")]
	logger := logr.New(sink{host: slog.Default().Handler(), least: least, faults: &in.faults})
	ctrllog.SetLogger(logger)
	klog.SetLoggerWithOptions(logger, klog.ContextualLogger(true))
}

// A sink does no work on values until a line is written.
type sink struct {
	host   slog.Handler
	least  slog.Level
	faults *faults
	name   string
	values []any
}

func (sink) Init(logr.RuntimeInfo)        {}
func (s sink) Enabled(verbosity int) bool { return slog.Level(-verbosity) >= s.least }

func (s sink) Info(verbosity int, message string, values ...any) {
	// Setup runs in every instance, and would say the same each time.
	if s.faults.isLoading() {
		verbosity++
	}
	if s.Enabled(verbosity) {
		s.write(slog.Level(-verbosity), message, values)
	}
}

func (s sink) Error(err error, message string, values ...any) {
	s.write(slog.LevelError, message, append([]any{"error", err}, values...))
}

func (s sink) WithValues(values ...any) logr.LogSink {
	s.values = append(s.values[:len(s.values):len(s.values)], values...)
	return s
}

func (s sink) WithName(name string) logr.LogSink {
	if s.name != "" {
		name = s.name + "." + name
	}
	s.name = name
	return s
}

func (s sink) write(level slog.Level, message string, values []any) {
	record := slog.Record{Level: level, Message: message}
	if s.name != "" {
		record.Add("logger", s.name)
	}
	for _, pairs := range [][]any{s.values, values} {
		for ; len(pairs) > 1; pairs = pairs[2:] {
			record.AddAttrs(slog.Any(fmt.Sprint(pairs[0]), loggable(pairs[1])))
		}
	}
	// Its only error is of a writer that cannot fail.
	_ = s.host.Handle(context.Background(), record)
}

// loggable only names an object, as controller-runtime's own encoder does. It may be a Secret.
func loggable(value any) any {
	switch given := reflect.ValueOf(value); {
	case given.Kind() == reflect.Pointer && given.IsNil():
		return nil
	case given.Kind() == reflect.Struct && isObject(given.Type()):
		pointer := reflect.New(given.Type())
		pointer.Elem().Set(given)
		value = pointer.Interface()
	case given.Kind() == reflect.Slice && isObject(given.Type().Elem()):
		return fmt.Sprintf("%T of %d", value, given.Len())
	}
	switch value := value.(type) {
	case client.Object:
		return klog.KObj(value)
	case client.ObjectList:
		return fmt.Sprintf("%T of %d", value, meta.LenList(value))
	case error:
		return value.Error()
	case logr.Marshaler:
		return value.MarshalLog()
	case fmt.Stringer:
		return value.String()
	}
	return value
}

// isObject takes the type of an object or a list, or of a pointer to one.
func isObject(form reflect.Type) bool {
	object := reflect.TypeFor[runtime.Object]()
	return form.Implements(object) || reflect.PointerTo(form).Implements(object)
}
