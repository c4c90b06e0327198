//! Reads of a kind that is not watched yet, and of a watch that the gate does not answer for.

use berth_model::call::CallError;
use berth_model::descriptor::Watch;
use berth_model::kind::Kind;
use berth_model::protocol::{Query, Start};
use berth_model::request;
use berth_model::status::InformerState;

use super::Cache;

impl Cache {
    /// The position of the watch that `query` asks for. The first to ask starts it.
    pub(super) async fn started_watch(&self, query: &Query) -> Result<usize, CallError> {
        let (set, everything) = (&self.scope.set, Start::default());
        let start = query.start.as_ref().unwrap_or(&everything);
        let (api_version, name) = (query.api_version.as_deref(), query.kind.as_deref());
        let (api_version, name) = (api_version.unwrap_or_default(), name.unwrap_or_default());
        let watch_of = |kind: &Kind, namespaced| {
            Watch::started(kind.clone(), namespaced, start).map_err(CallError::bad_request)
        };
        for (position, view) in set.started() {
            let reach = &view.watch.reach;
            if reach.kind.is(api_version, name)
                && watch_of(&reach.kind, !reach.cluster_scoped)? == view.watch
            {
                return Ok(position);
            }
        }

        let kind =
            |resource| Kind::new(api_version, name, resource).map_err(CallError::bad_request);
        let served = Box::pin(set.environment.cluster.discover(&kind(None)?)).await?;
        let watch = watch_of(&kind(Some(&served.resource))?, served.namespaced)?;
        for verb in ["list", "watch"] {
            let only = watch.fields.name().unwrap_or_default();
            request::authorise(&set.descriptor.role, verb, (&watch.reach.kind, ""), only)?;
        }
        if !served.namespaced {
            self.scope.require_cluster_scope(&watch.reach.kind)?;
        }
        Box::pin(set.start_watch(watch)).await.map_err(CallError::not_synced)
    }

    /// Gives a first list up to half of the call's time, unless the watch was declared optional.
    pub(super) async fn wait_for(&self, position: usize) {
        let set = &self.scope.set;
        if set.descriptor.watches.get(position).is_some_and(|watch| !watch.is_required()) {
            return;
        }
        let is_listing = || {
            let unsynced = set.gate.unsynced_among(&[position]).map(|informer| informer.status());
            unsynced.is_some_and(|it| it.reason.is_none() && it.state != InformerState::Stale)
        };
        let mut changes = set.gate.changes();
        let synced = async {
            while is_listing() && self.scope.check().is_ok() {
                changes.next().await;
            }
        };
        let deadline = self.scope.started + set.settings.limits.timeout / 2;
        tokio::time::timeout_at(deadline, synced).await.ok();
    }
}
