//! The authority that all replicas share, in its Secret. Any of them may write it, as a host
//! needs its certificate before it can lead: the API server lets one write win.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_model::webhook::configuration::Identity;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::authority::Authority;
use crate::shared::{Served, Shared};
use crate::watched::{Api, Watched, explain};

const TYPE: &str = "berth.dev/webhook-authority";
/// Between two looks while something is wrong, and otherwise.
const PAUSES: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(60));
/// The least time between two writes, should something else keep undoing them.
const WRITE_GAP: Duration = Duration::from_secs(1);

struct Keeper<'a> {
    api: &'a Api,
    identity: &'a Identity,
    names: &'a [String],
    shared: &'a Shared,
    watched: Watched,
    /// The one that has issued the certificate that is served.
    held: Option<Authority>,
}

/// Never resolves.
pub async fn follow(api: &Api, identity: &Identity, names: &[String], shared: &Shared) {
    let changed = Arc::new(Notify::new());
    let watched =
        api.watch(("v1", "Secret"), &identity.namespace, Some(&identity.secret()), &changed);
    let mut keeper = Keeper { api, identity, names, shared, watched, held: None };
    loop {
        let result = keeper.look().await;
        let pause = if result.is_err() { PAUSES.0 } else { PAUSES.1 };
        shared.report("certificate", result.err().flatten());
        tokio::time::timeout(pause, changed.notified()).await.ok();
    }
}

impl Keeper<'_> {
    async fn look(&mut self) -> Result<(), Option<String>> {
        let (Identity { namespace, .. }, name, now) =
            (self.identity, self.identity.secret(), Timestamp::now());
        let place = format!("the Secret {namespace}/{name}");
        let secret = self.watched.objects()?.pop();
        if secret.as_ref().is_some_and(|it| it["type"] != TYPE) {
            return Err(Some(format!(
                "{place} is someone else's; remove it, or give the host another --lease"
            )));
        }
        let text = |key: &str| {
            String::from_utf8(BASE64_STANDARD.decode(secret.as_ref()?["data"][key].as_str()?).ok()?)
                .ok()
        };
        // One from a backup is older than what API servers trust now.
        let is_current = |stored: &Authority| {
            self.held.as_ref().is_none_or(|held| {
                stored.issued >= held.issued || stored.trusted.contains(held.certificate())
            })
        };
        let stored = Authority::read(text).filter(is_current);
        let failed = |error: &dyn std::fmt::Display| {
            Some(format!("cannot make a certificate for webhooks: {error}"))
        };
        if let Some(stored) = stored.clone().filter(|it| self.held.as_ref() != Some(it)) {
            let key = Arc::new(stored.issue(self.names).map_err(|error| failed(&error))?);
            self.shared
                .served
                .send_replace(Some(Served { key, authorities: Some(stored.trusted.clone()) }));
            tracing::info!(issued = %stored.issued, "webhook authority loaded");
            self.held = Some(stored);
        }
        let next = match stored.filter(|it| !it.is_due(now)) {
            Some(stored) => {
                stored.alone(now).filter(|_| self.shared.is_trusted(stored.certificate()))
            }
            None => Some(Authority::new(self.held.as_ref(), now).map_err(|error| failed(&error))?),
        };
        let Some(next) = next else { return Ok(()) };

        let is_new = secret.is_none();
        let mut secret = secret.unwrap_or_else(|| json!({"apiVersion": "v1", "kind": "Secret", "type": TYPE, "metadata": {"name": name}}));
        secret["data"] = Value::from_iter(
            next.data().into_iter().map(|(key, it)| (key, BASE64_STANDARD.encode(it))),
        );
        let write = async {
            if is_new {
                self.api.claim(&mut secret).await?;
            }
            self.api.save(&self.watched, &secret).await
        };
        write.await.map_err(|failure| explain(&place, &failure.without_values()))?;
        if self.held.is_some() {
            tokio::time::sleep(WRITE_GAP).await;
        }
        Ok(())
    }
}
