package ctrlplugin

import (
	"log/slog"
	"math"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus/collectors"
	model "github.com/prometheus/client_model/go"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"berth.dev/berth/internal/bridge"
)

// A cadence says how an instance publishes.
type cadence struct {
	pause time.Duration
	// isPartial is for one that has not seen what the gauges tell of.
	isPartial bool
}

var (
	asSingle = cadence{pause: 5 * time.Second}
	// These may never be called again, so they do not wait.
	asPooled  = cadence{}
	asWebhook = cadence{isPartial: true}
)

// A publisher tells the host how controller-runtime's registry has changed. The host adds up what
// all instances tell it.
type publisher struct {
	due time.Time
	// told has each series as it was last gathered, by its name and labels.
	told   map[string]sample
	warned map[string]bool
}

type sample struct {
	Name   string            `json:"name"`
	Type   string            `json:"type"`
	Help   string            `json:"help,omitempty"`
	Labels map[string]string `json:"labels"`
	Value  float64           `json:"value"`
	// Buckets are pairs of an upper bound and a count, made from bounds and counts.
	Buckets [][2]any `json:"buckets,omitempty"`
	Remove  bool     `json:"remove,omitempty"`

	bounds []float64
	// counts are cumulative, and the last is of all observations.
	counts []uint64
}

func (p *publisher) publish(how cadence) {
	if time.Now().Before(p.due) {
		return
	}
	if p.told == nil {
		p.warned = map[string]bool{}
		// They would describe a process, and Berth's own metrics have each plugin's CPU and memory.
		metrics.Registry.Unregister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		metrics.Registry.Unregister(collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(collectors.MetricsAll)))
	}
	began := time.Now()
	families, err := metrics.Registry.Gather()
	p.warn("some metrics", err)
	before := p.told
	p.told = map[string]sample{}
	for _, family := range families {
		for _, series := range family.Metric {
			for _, now := range samplesOf(family, series) {
				if math.IsNaN(now.Value) || math.IsInf(now.Value, 0) || (how.isPartial && now.Type == "gauge") {
					continue
				}
				id := now.Name + encode(now.Labels)
				then, isKnown := before[id]
				delete(before, id)
				p.told[id] = now
				isNew := !isKnown && !how.isPartial
				if isNew || now.Value != then.Value || now.count() != then.count() {
					p.warn(now.Name, bridge.Host.Metric(encode(now.since(then))))
				}
			}
		}
	}
	for id, gone := range before {
		// A collector that has failed may give its series again.
		if err != nil {
			p.told[id] = gone
		} else if gone.Remove = true; !how.isPartial {
			p.warn(gone.Name, bridge.Host.Metric(encode(gone)))
		}
	}
	// So publishing takes at most a hundredth of the time.
	p.due = time.Now().Add(max(how.pause, 100*time.Since(began)))
}

func (p *publisher) warn(what string, err error) {
	if err != nil && !p.warned[what] {
		p.warned[what] = true
		slog.Warn("cannot publish " + what + ": " + err.Error())
	}
}

// count is of a histogram's observations.
func (s sample) count() uint64 {
	if len(s.counts) == 0 {
		return 0
	}
	return s.counts[len(s.counts)-1]
}

// since gives what the host must add to the earlier sample, which is empty for a new series.
func (s sample) since(then sample) sample {
	isReset := len(then.counts) != len(s.counts) || s.count() < then.count() || (s.Type == "counter" && s.Value < then.Value)
	if isReset || s.Type == "gauge" {
		then = sample{counts: make([]uint64, len(s.counts))}
	}
	s.Value -= then.Value
	var below uint64
	for at, count := range s.counts {
		var bound any
		if at < len(s.bounds) {
			bound = s.bounds[at]
		}
		added := max(count-min(count, then.counts[at]), below)
		s.Buckets, below = append(s.Buckets, [2]any{bound, added - below}), added
	}
	return s
}

func samplesOf(family *model.MetricFamily, series *model.Metric) (samples []sample) {
	of := func(form string, value float64) sample {
		labels := map[string]string{}
		for _, label := range series.Label {
			labels[label.GetName()] = label.GetValue()
		}
		return sample{Name: family.GetName(), Type: form, Help: family.GetHelp(), Labels: labels, Value: value}
	}
	switch {
	case series.Counter != nil:
		return []sample{of("counter", series.Counter.GetValue())}
	case series.Gauge != nil:
		return []sample{of("gauge", series.Gauge.GetValue())}
	case series.Untyped != nil:
		return []sample{of("gauge", series.Untyped.GetValue())}
	case series.Histogram != nil:
		made := of("histogram", series.Histogram.GetSampleSum())
		for _, bucket := range series.Histogram.Bucket {
			if !math.IsInf(bucket.GetUpperBound(), 0) {
				made.bounds, made.counts = append(made.bounds, bucket.GetUpperBound()), append(made.counts, bucket.GetCumulativeCount())
			}
		}
		made.counts = append(made.counts, series.Histogram.GetSampleCount())
		return []sample{made}
	}
	// A summary is a histogram with no bounds, and a gauge for each quantile.
	for _, quantile := range series.Summary.GetQuantile() {
		made := of("gauge", quantile.GetValue())
		made.Name, made.Labels["quantile"] = made.Name+"_quantile", strconv.FormatFloat(quantile.GetQuantile(), 'g', -1, 64)
		samples = append(samples, made)
	}
	made := of("histogram", series.Summary.GetSampleSum())
	made.counts = []uint64{series.Summary.GetSampleCount()}
	return append(samples, made)
}
