//! An informer's metrics.

use berth_model::status::InformerStatus;

use super::families::Families;
use crate::server::api::scope;

pub fn add(families: &mut Families, informer: &InformerStatus) {
    // The namespace is part of `scope`: as a label it would clash with the scraped Pod's.
    let mut series = families.labelled(&[
        ("check", &informer.check),
        ("member", informer.member.as_deref().unwrap_or_default()),
        ("scope", &scope(informer)),
    ]);
    let trouble = informer.trouble();
    series.gauge("berth_informer_synced", trouble.is_none(), "1 if the informer is synced.");
    if let Some(reason) = trouble {
        let help = "1 while the informer is not synced, with the reason.";
        series.and(&[("reason", &reason)]).gauge("berth_informer_unsynced", 1, help);
    }
    if let Some(seconds) = informer.sync_seconds {
        series.gauge("berth_informer_sync_seconds", seconds, "From its start to its first sync.");
    }
    series.gauge("berth_informer_objects", informer.objects as f64, "Objects in the store.");
    series.gauge("berth_informer_bytes", informer.bytes as f64, "Their JSON, before compression.");
    series.counter("berth_informer_lists_total", informer.lists, "Lists, the first included.");
    series.counter("berth_informer_events_total", informer.events, "Watch events received.");
}
