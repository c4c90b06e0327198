//! Keeping the webhook configurations, and the conversion of CRDs, as the plugins declare them.
//! Every replica looks, so that its status is true. Only the leader writes.

mod configurations;
mod conversions;
mod pacing;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_kube::cluster::{Failure, Leadership};
use berth_model::webhook::Purpose;
use berth_model::webhook::configuration::{Endpoint, Identity, authorities_in, path_in};
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use self::conversions::Conversions;
use self::pacing::Pacing;
use crate::shared::{Registered, Registration, Shared, Survey};
use crate::watched::{Api, explain};
use crate::{Declared, Plugins};

const API_VERSION: &str = "admissionregistration.k8s.io/v1";
const KINDS: [(Purpose, &str); 2] = [
    (Purpose::Mutating, "MutatingWebhookConfiguration"),
    (Purpose::Validating, "ValidatingWebhookConfiguration"),
];
/// Between two looks while a write is outstanding.
const RETRY: Duration = Duration::from_millis(250);

/// One look at all objects.
struct Pass<'a> {
    api: &'a Api,
    identity: &'a Identity,
    endpoint: &'a Endpoint,
    leadership: &'a Leadership,
    plugins: &'a BTreeMap<String, Declared>,
    /// Absent if someone else sets each `caBundle`.
    authorities: Option<String>,
    pacing: &'a mut Pacing,
    survey: Survey,
    problems: Vec<String>,
    is_outstanding: bool,
}

/// Never resolves.
pub async fn run(
    api: &Api,
    identity: &Identity,
    endpoint: &Endpoint,
    shared: &Shared,
    mut leadership: Leadership,
    mut plugins: watch::Receiver<Plugins>,
) {
    let (changed, mut served) = (Arc::new(Notify::new()), shared.served.subscribe());
    let watches = KINDS.map(|(_, kind)| api.watch((API_VERSION, kind), "", None, &changed));
    let (mut conversions, mut pacing) = (Conversions::new(changed.clone()), Pacing::default());
    loop {
        let mut pause = Duration::MAX;
        let authorities = served.borrow_and_update().as_ref().map(|it| it.authorities.clone());
        let known = plugins.borrow_and_update().clone();
        if let Some((authorities, plugins)) = authorities.zip(known.as_ref()) {
            let mut pass = Pass {
                api,
                identity,
                endpoint,
                leadership: &leadership,
                plugins,
                authorities,
                pacing: &mut pacing,
                survey: Survey { bundles: Some(Default::default()), ..Survey::default() },
                problems: Vec::new(),
                is_outstanding: false,
            };
            conversions.align(&mut pass).await;
            for (kind, watched) in KINDS.into_iter().zip(&watches) {
                configurations::align(&mut pass, kind, watched).await;
            }
            pause = if pass.is_outstanding { RETRY } else { pause };
            shared.publish(pass.survey);
            shared.report("registration", pass.problems);
        }
        tokio::select! {
            () = changed.notified() => {}
            Ok(()) = plugins.changed() => {}
            Ok(()) = served.changed() => {}
            () = leadership.changed() => {}
            () = tokio::time::sleep(pause) => {}
        }
    }
}

impl Pass<'_> {
    /// Notes a `clientConfig` that is registered in this host's name.
    fn see(&mut self, config: &Value, registered: Registered) {
        self.survey.paths.extend(path_in(config).zip(Some(registered)));
        if let Some(bundles) = &mut self.survey.bundles {
            bundles.insert(authorities_in(config).unwrap_or_default());
        }
    }

    /// Notes a watch that is not synced, and gives the state of what it would show.
    fn miss(&mut self, cause: Option<String>) -> Registration {
        self.survey.bundles = None;
        cause.map_or(Registration::Pending, Registration::Failed)
    }

    /// Sends `write` if this replica leads and it is time. `wanted` tells it from an earlier one.
    /// Gives why the object is not as it should be, if that is more than a matter of time.
    async fn write(
        &mut self,
        place: &str,
        wanted: &Value,
        write: impl Future<Output = Result<(), Failure>>,
    ) -> Option<String> {
        self.leadership.term()?;
        self.is_outstanding = true;
        if self.pacing.is_due(place, wanted, Instant::now()) {
            let result = write.await;
            if result.is_ok() {
                tracing::info!(object = place, removed = wanted.is_null(), "webhooks registered");
            }
            let result = result.map_err(|failure| explain(place, &failure));
            self.pacing.note(place, wanted, result, Instant::now());
        }
        self.pacing.trouble(place)
    }
}
