//! The metrics of a plugin's webhooks, under the names and labels that controller-runtime gives its own.

use std::collections::BTreeMap;

use berth_model::status::PluginStatus;
use berth_model::webhook::Purpose;

use super::families::Families;

/// These have a series from the start, so that a rate sees the first of each.
const LIKELY_CODES: [u16; 3] = [200, 500, 503];

pub fn add(families: &mut Families, plugin: &PluginStatus) {
    let mut of_plugin = families.labelled(&[("plugin", &plugin.name)]);
    let mut panics = BTreeMap::<_, u64>::new();
    for webhook in &plugin.webhooks {
        let (mut series, work) = (of_plugin.and(&[("webhook", &webhook.path)]), &webhook.work);
        let mut responses = BTreeMap::from(LIKELY_CODES.map(|code| (code, 0)));
        responses.extend(&work.responses);
        for (code, count) in responses {
            series.and(&[("code", &code.to_string())]).counter(
                "controller_runtime_webhook_requests_total",
                count,
                "Reviews that were answered, by HTTP status code.",
            );
        }
        let (in_flight, help) = (work.in_flight as f64, "Reviews that are being answered.");
        series.gauge("controller_runtime_webhook_requests_in_flight", in_flight, help);
        let help = "How long reviews took.";
        series.histogram("controller_runtime_webhook_latency_seconds", &work.seconds, help);

        let name = if webhook.purpose == Purpose::Conversion {
            "controller_runtime_conversion_webhook_panics_total"
        } else {
            let help = "Requests that the webhook denied, or in a dry run would have.";
            series.counter("berth_webhook_rejections_total", webhook.denied, help);
            "controller_runtime_webhook_panics_total"
        };
        *panics.entry(name).or_default() += work.traps;
    }
    for (name, count) in panics {
        of_plugin.counter(name, count, "Calls that the sandbox stopped.");
    }
}
