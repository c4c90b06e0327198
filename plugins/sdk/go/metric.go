package berth

import (
	"encoding/json"
	"log/slog"
)

// These are the plugin's own metrics, which Berth serves on /metrics. A metric is never worth
// failing for, so a refusal is only logged.
type (
	// A Counter is a sum.
	Counter struct{ Name, Help string }
	// A Gauge is a level. One with labels goes when the objects whose calls have set it have gone.
	Gauge struct{ Name, Help string }
	// A Histogram is a distribution.
	Histogram struct{ Name, Help string }
)

// Labels tell a metric's series apart. They may be nil.
type Labels map[string]string

// Add adds to the sum.
func (c Counter) Add(value float64, labels Labels) { sample("counter", c.Name, c.Help, value, labels) }

// Set replaces the level.
func (g Gauge) Set(value float64, labels Labels) { sample("gauge", g.Name, g.Help, value, labels) }

// Observe adds one observation.
func (h Histogram) Observe(value float64, labels Labels) {
	sample("histogram", h.Name, h.Help, value, labels)
}

func sample(form, name, help string, value float64, labels Labels) {
	fields := map[string]any{"type": form, "name": name, "help": help, "value": value}
	if labels != nil {
		fields["labels"] = labels
	}
	text, err := json.Marshal(fields)
	if err == nil {
		err = failure(hostRuntimeMetric(string(text)))
	}
	if err != nil {
		slog.Warn("cannot record the metric " + name + ": " + err.Error())
	}
}
