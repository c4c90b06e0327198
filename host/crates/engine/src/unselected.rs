//! Objects that hold a controller's finalizer, and that left its selectors while no one watched.

use std::sync::Arc;
use std::time::Duration;

use berth_kube::informer::{Informer, Spec};
use berth_system::pace;
use tokio::time::Instant;

use crate::set::ControllerSet;

const RETRIES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

/// Gives each of them a turn. It keeps trying until it knows. `informers` are of the controller's
/// primary watch, and no one else has added the finalizer after `since`.
pub(crate) async fn find(
    set: Arc<ControllerSet>,
    position: usize,
    informers: Vec<Arc<Informer>>,
    since: Instant,
) {
    let controller = &set.controllers[position];
    let Some((view, finalizer)) =
        set.primary(controller).zip(controller.declared.finalizer.as_ref())
    else {
        return;
    };
    let selected = informers.into_iter().filter(|it| it.spec.has_selectors());
    for spec in
        Vec::from_iter(selected.map(|it| Spec { metadata_only: true, ..it.spec.unselected() }))
    {
        let mut failures = 0;
        while view.covers(&spec.namespace) || spec.namespace.is_empty() {
            match set
                .environment
                .informers
                .finalized(&set.environment.cluster, &spec, finalizer, since)
                .await
            {
                Ok(keys) => {
                    let absent =
                        keys.iter().filter(|key| view.could_hold(key) && view.get(key).is_none());
                    absent.for_each(|key| controller.suspect_deletion(key));
                    break;
                }
                Err(error) => {
                    tracing::debug!(plugin = set.plugin, %error, "cannot list finalizers");
                    failures += 1;
                    let pause = pace::backoff(RETRIES.0, RETRIES.1, failures);
                    tokio::time::sleep(pause.max(error.retry_after.unwrap_or_default())).await;
                }
            }
        }
    }
}
