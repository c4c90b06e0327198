//! One batch of events for a plugin's mapper.

use std::sync::Arc;

use async_trait::async_trait;
use berth_capabilities::{Capabilities, Scope};
use berth_engine::{Batch, Export, Mapper, Occasion, Unmapped};
use berth_kube::informer::Object;
use berth_model::descriptor::Descriptor;
use berth_model::mapping::Mapped;
use berth_model::settings::Level;
use berth_model::text::MAX_MESSAGE;
use berth_sandbox::Cause;
use serde_json::json;

use crate::context::{Context, charge};
use crate::router::Router;

#[async_trait]
impl Mapper for Context {
    async fn map(&self, batch: &Batch) -> Result<Mapped, Unmapped> {
        let (plugin, descriptor) = (&self.plugin, &self.plugin.set.descriptor);
        let scope = Scope::of_request(plugin.clone(), Export::Map { term: batch.term });
        let router = Arc::new(Router(Capabilities::new(scope.clone(), None)));
        let (request, objects) = encode(descriptor, batch);
        let interceptor = self.observers.interceptor.as_deref();
        let run = self.guest.map(&request, &objects, router, interceptor).await;
        charge(&scope, &run);

        let report = |event: Option<usize>, error: &str| {
            let error = plugin.config.shown_error(error, MAX_MESSAGE);
            let object = event.map(|at| &batch.events[at]).map(|event| {
                format!(
                    "{} {}",
                    descriptor.watches[event.watch].reach.kind.kind(),
                    event.object().key
                )
            });
            let fields = json!({"error": error, "object": object}).to_string();
            scope.log(Level::Warn, "mapper failed", &fields);
            plugin.account.record_error("mapper", &object.unwrap_or_default(), error.clone());
            error
        };
        let watches = Vec::from_iter(batch.events.iter().map(|event| event.watch));
        let mapped = match run.result {
            Err(trap) if trap.cause == Cause::Aborted => return Err(Unmapped::Aborted),
            Err(trap) => Err(trap.to_string()),
            Ok(answer) => Mapped::parse(descriptor, &watches, &answer)
                .map_err(|error| format!("its answer is invalid: {error}")),
        };
        let alone = (watches.len() == 1).then_some(0);
        let mut mapped = mapped.map_err(|error| Unmapped::Failed(report(alone, &error)))?;
        for (at, error) in mapped.errors.iter_mut().enumerate() {
            *error = error.as_deref().map(|error| report(Some(at), error));
        }
        Ok(mapped)
    }

    async fn restart(&self) {
        self.guest.restart().await;
        if self.plugin.set.descriptor.single {
            self.plugin.metrics.lock().forget_gauges();
        }
    }
}

/// The request, and the objects that it names by position.
fn encode(descriptor: &Descriptor, batch: &Batch) -> (String, Vec<String>) {
    let mut objects = Vec::new();
    let mut add = |object: &Object, watch: usize| {
        objects.push(object.json_of(&descriptor.watches[watch].chosen.shown).into_owned());
        objects.len() - 1
    };
    let events = Vec::from_iter(batch.events.iter().map(|event| {
        let (cause, previous) = match (event.occasion, &event.old, &event.new) {
            (Occasion::Initial, ..) => ("initial", None),
            (Occasion::Resync, ..) => ("resync", None),
            (Occasion::Change, None, _) => ("added", None),
            (Occasion::Change, Some(old), Some(_)) => ("modified", Some(add(old, event.watch))),
            (Occasion::Change, Some(_), None) => ("deleted", None),
        };
        let (watch, object) =
            (&descriptor.watches[event.watch].name, add(event.object(), event.watch));
        json!({"watch": watch, "cause": cause, "object": object, "previous": previous})
    }));
    let request = json!({
        "leading": batch.term.is_some(),
        "synced": batch.synced,
        "events": events,
    });
    (request.to_string(), objects)
}
