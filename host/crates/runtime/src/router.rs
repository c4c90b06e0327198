//! Handing each import that a guest calls to its capability.

use std::time::Duration;

use async_trait::async_trait;
use berth_capabilities::{Capabilities, Note, Sampler, decode};
use berth_model::call::{Call, Refusal, Reply};
use berth_model::protocol::{Query, Target};
use berth_sandbox::Host;

pub struct Router(pub Capabilities);

#[async_trait]
impl Host for Router {
    async fn call(&self, call: Call) -> Result<Reply, Refusal> {
        let scope = &self.0.scope;
        match call {
            // These are no steps, and need no open gate.
            Call::Log { level, message, fields } => {
                scope.log(level.parse().unwrap_or_default(), &message, &fields);
                Ok(Reply::Nothing)
            }
            Call::Metric { sample } => {
                let sampler = Sampler::of(scope);
                scope.plugin.metrics.lock().add(decode("sample", &sample)?, sampler)?;
                Ok(Reply::Nothing)
            }
            Call::Config => Ok(Reply::Json(scope.plugin.config.json().to_owned())),
            call => {
                let mut note = scope.begin(call.name())?;
                let result = self.route(call, &mut note).await;
                scope.end(note, result)
            }
        }
    }

    fn excused(&self) -> Duration {
        self.0.writer.throttled()
    }

    fn interrupted(&self) -> Option<String> {
        self.0.scope.check().err().map(|refusal| refusal.to_string())
    }
}

impl Router {
    async fn route(&self, call: Call, note: &mut Note) -> Result<Reply, Refusal> {
        let Capabilities {
            cache,
            reader,
            writer,
            children,
            applier,
            relay,
            status,
            declarations,
            events,
            readiness,
            http,
            ..
        } = &self.0;
        self.0.scope.require_permitted(&call)?;
        if let Call::Http(request) = call {
            return Box::pin(http.send(request, note)).await;
        }
        if let Call::Request(request) = call {
            return Box::pin(relay.request(request, note)).await;
        }
        let query =
            |text| decode::<Query>("query", text).and_then(|it| it.check(&call).map(|()| it));
        let target =
            |text| decode::<Target>("target", text).and_then(|it| it.check(&call).map(|()| it));
        if let Call::CacheGet { .. } | Call::CacheList { .. } | Call::CacheByIndex { .. } = call {
            cache.catch_up().await;
        }
        Ok(match &call {
            Call::CacheGet { query: text } => cache.get(query(text)?, note).await?,
            Call::CacheList { query: text } => cache.list(query(text)?, false, note).await?,
            Call::CacheByIndex { query: text } => cache.list(query(text)?, true, note).await?,
            Call::Members => cache.members()?,
            Call::Event { event } => events.record(decode("event", event)?, note)?,
            Call::Readiness { object } => {
                Box::pin(readiness.judge(&decode("object", object)?)).await?
            }
            // Boxed, so that the common cache read does not carry their state.
            Call::Apply { target: text, object } => {
                Box::pin(applier.apply(target(text)?, object, note)).await?
            }
            Call::Patch { target: text, patch } => {
                Box::pin(writer.patch(target(text)?, patch, note)).await?
            }
            Call::Create { target: text, object } => {
                Box::pin(applier.create(target(text)?, object, note)).await?
            }
            Call::Update { target: text, object } => {
                Box::pin(writer.update(target(text)?, object, note)).await?
            }
            Call::DeleteCollection { target: text } => {
                Box::pin(writer.delete_collection(target(text)?, note)).await?
            }
            Call::Delete { target: text } => Box::pin(writer.delete(target(text)?, note)).await?,
            Call::Get { target: text } => Box::pin(reader.get(target(text)?, note)).await?,
            Call::List { target: text } => Box::pin(reader.list(target(text)?, note)).await?,
            Call::Keep { target: text } => children.keep(&target(text)?, note)?,
            Call::SetStatus { update, unix_nanos } => status.set(update, *unix_nanos, note).await?,
            Call::Declare { declaration } => {
                Box::pin(declarations.declare(declaration, note)).await?
            }
            Call::Http(_)
            | Call::Request(_)
            | Call::Log { .. }
            | Call::Metric { .. }
            | Call::Config => {
                unreachable!("answered before routing")
            }
        })
    }
}
