//! Telling the registrar what the plugins declare.

use std::sync::Arc;
use std::time::Duration;

use berth_engine::Mode;
use berth_model::descriptor::Descriptor;
use berth_webhooks::{Declared, Plugins};
use tokio::sync::watch;

use crate::lifecycle::State;
use crate::supervisor::Supervisor;

/// The longest that a change goes unnoticed.
const LOOK: Duration = Duration::from_secs(1);

impl Supervisor {
    /// Never resolves. It keeps the host's certificate, and its webhooks registered.
    pub async fn keep_webhooks(self: Arc<Self>) {
        let Some(webhooks) = self.host.webhooks.clone() else {
            return std::future::pending().await;
        };
        let (environment, (sender, plugins)) = (&self.host.environment, watch::channel(None));
        let publish = async {
            loop {
                let now = self.declared();
                sender.send_if_modified(|known| std::mem::replace(known, now) != *known);
                tokio::time::timeout(LOOK, self.host.changed.notified()).await.ok();
            }
        };
        let (cluster, informers) =
            (environment.cluster.clone(), environment.informers.for_tenant(None));
        tokio::join!(
            webhooks.run(cluster, informers, environment.leadership.clone(), plugins),
            publish
        );
    }

    fn declared(&self) -> Plugins {
        let was_settled = self.is_settled();
        let slots = self.slots().into_iter();
        let plugins = slots
            .filter_map(|slot| Some((slot.name.clone(), declared(slot.state.lock().clone())?)))
            .collect();
        // Its plugins stop at shutdown, but their webhooks go on under the next leader.
        (was_settled && self.is_settled()).then_some(plugins)
    }
}

/// None once the plugin has been removed.
fn declared(state: State) -> Option<Declared> {
    let Some(running) =
        state.running.as_ref().filter(|it| it.plugin.set.gate.mode() != Mode::Stopped)
    else {
        let exists = state.running.is_some() || state.candidate.is_some();
        return exists.then_some(Declared { descriptor: None, settings: state.settings });
    };
    let set = &running.plugin.set;
    let mut conversions = set.descriptor.conversions.clone();
    for next in state.syncing().iter().flat_map(|it| &it.plugin.set.descriptor.conversions) {
        if !conversions.iter().any(|it| it.crd() == next.crd()) {
            conversions.push(next.clone());
        }
    }
    let descriptor = Descriptor {
        webhooks: set.descriptor.webhooks.clone(),
        conversions,
        ..Descriptor::default()
    };
    Some(Declared { descriptor: Some(descriptor), settings: Some(set.settings.clone()) })
}
