package ctrlplugin

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"berth.dev/berth/internal/bridge"
)

func TestTheHostIsToldWhatHasChanged(t *testing.T) {
	counter := prometheus.NewCounter(prometheus.CounterOpts{Name: "test_a"})
	gauge := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "test_b"}, []string{"id"})
	histogram := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "test_c", Buckets: []float64{1, 2}})
	metrics.Registry.MustRegister(counter, gauge, histogram)
	publish := func(by *publisher, how cadence) string {
		var told []string
		bridge.Host.Metric = func(sample string) error {
			if strings.Contains(sample, `"name":"test_`) || strings.Contains(sample, `"name":"go_`) {
				told = append(told, sample)
			}
			return nil
		}
		by.due = time.Time{}
		by.publish(how)
		return "[" + strings.Join(told, ",") + "]"
	}

	var single, webhook publisher
	counter.Add(2)
	gauge.WithLabelValues("x").Set(5)
	expectJSON(t, publish(&webhook, asWebhook), `[{"name": "test_a", "type": "counter", "labels": {}, "value": 2}]`)
	histogram.Observe(0.5)
	publish(&single, asSingle)
	expectJSON(t, publish(&single, asSingle), `[]`)

	counter.Inc()
	gauge.Reset()
	histogram.Observe(1.5)
	histogram.Observe(9)
	expectJSON(t, publish(&single, asSingle), `[{"name": "test_a", "type": "counter", "labels": {}, "value": 1},
		{"name": "test_c", "type": "histogram", "labels": {}, "value": 10.5, "buckets": [[1, 0], [2, 1], [null, 1]]},
		{"name": "test_b", "type": "gauge", "labels": {"id": "x"}, "value": 5, "remove": true}]`)
}
