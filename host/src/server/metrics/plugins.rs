//! What the host measures of a plugin.

use berth_model::status::{OwnValue, PluginState, PluginStatus, Usage};

use super::families::{Families, Labelled};

const STATES: [(PluginState, &str); 7] = [
    (PluginState::Loading, "loading"),
    (PluginState::Waiting, "waiting"),
    (PluginState::Standby, "standby"),
    (PluginState::Active, "active"),
    (PluginState::Paused, "paused"),
    (PluginState::Draining, "draining"),
    (PluginState::Failed, "failed"),
];

pub fn add(families: &mut Families, plugin: &PluginStatus) {
    let mut series = families.labelled(&[("plugin", &plugin.name)]);
    for (state, name) in STATES {
        let help = "1 for the state that the plugin is in.";
        series.and(&[("state", name)]).gauge("berth_plugin_state", plugin.state == state, help);
    }
    if let Some(digest) = &plugin.digest {
        let labels = [("digest", &**digest), ("version", plugin.version.as_deref().unwrap_or(""))];
        series.and(&labels).gauge("berth_plugin_info", 1, "Always 1; names the running module.");
    }
    if let Some(seconds) = plugin.sync_seconds {
        let help = "From the start of loading to the first opening of the gate.";
        series.gauge("berth_plugin_sync_seconds", seconds, help);
    }
    if let Some(count) = plugin.finalizers_remaining {
        let help = "Objects that still hold a retired plugin's finalizers.";
        series.gauge("berth_plugin_finalizers_remaining", count as f64, help);
    }
    let refused = plugin.candidate.as_ref().is_some_and(|candidate| candidate.error.is_some());
    series.gauge("berth_plugin_update_refused", refused, "1 if its newer files cannot be loaded.");
    let (failing, slowed) = (plugin.failing_keys as f64, plugin.slowed_keys as f64);
    series.gauge("berth_plugin_failing_keys", failing, "Keys whose last reconcile failed.");
    series.gauge("berth_plugin_slowed_keys", slowed, "Keys slowed for waking after their writes.");
    let kept = plugin.kept.iter().map(|kept| kept.count).sum::<usize>() as f64;
    series.gauge("berth_plugin_kept_objects", kept, "Objects left alone for lack of proof.");
    let (cache, watches) = (plugin.cache_bytes as f64, plugin.informers.len() as f64);
    series.gauge("berth_plugin_cache_bytes", cache, "Memory of the objects that it watches.");
    series.gauge("berth_plugin_watches", watches, "Its watches, in each namespace and member.");
    let (pending, other) = (plugin.pending_namespaces.len() as f64, plugin.other_host.is_some());
    series.gauge("berth_plugin_pending_namespaces", pending, "Selected, and not yet readable.");
    series.gauge("berth_plugin_other_host", other, "1 if another host lately wrote its children.");
    add_usage(&mut series, &plugin.usage);
}

fn add_usage(series: &mut Labelled, usage: &Usage) {
    let cpu = OwnValue::Counter(usage.cpu_seconds);
    series.add("berth_plugin_cpu_seconds_total", cpu, "CPU time spent in the plugin's code.");
    let peak = usage.peak_memory_bytes as f64;
    series.gauge("berth_plugin_peak_memory_bytes", peak, "The most memory that one call used.");
    for (name, count, help) in [
        ("denials", usage.denials, "Host calls refused as undeclared or ungranted."),
        ("api_requests", usage.api_requests, "Live reads and writes sent to an API server."),
        ("writes", usage.writes, "Writes sent to an API server."),
        ("skipped_writes", usage.skipped_writes, "Applies skipped because nothing had changed."),
        ("pruned", usage.pruned, "Children that the host has deleted."),
        ("dry_run_changes", usage.dry_run_changes, "Dry-run writes that would change something."),
        ("dropped_logs", usage.dropped_logs, "Log lines dropped for their rate."),
        ("dropped_events", usage.dropped_events, "Kubernetes events that were dropped."),
        ("reloads", usage.reloads, "Switches to a new module or new settings."),
    ] {
        series.counter(&format!("berth_plugin_{name}_total"), count, help);
    }
    for (cause, count) in &usage.traps {
        let help = "Calls that the sandbox stopped, by cause.";
        series.and(&[("cause", cause)]).counter("berth_plugin_traps_total", *count, help);
    }
    for (code, count) in &usage.responses {
        let (code, help) = (code.to_string(), "Answers of the plugin's handler, by status code.");
        series.and(&[("code", &code)]).counter("berth_plugin_responses_total", *count, help);
    }
}
