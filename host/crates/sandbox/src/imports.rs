//! The imports of `berth:plugin`, each passed on to the call's [`Host`](super::Host).

use berth_model::call::{Call, CallError, Message, Refusal, Reply};
use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker};

pub use self::bindings::berth::plugin::types::Message as WireMessage;
use self::bindings::berth::plugin::types::{self, Error, Page};
use self::bindings::berth::plugin::{api, cache, http, runtime};
use super::instance::State;
use super::{Cause, Trap};

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "base",
        imports: {
            "berth:plugin/api.error-details": trappable,
            "berth:plugin/runtime.fail": trappable,
            "berth:plugin/runtime.now": trappable,
            "berth:plugin/runtime.random": trappable,
            default: async | trappable,
        },
    });
}

/// The most that `runtime.random` gives at once.
const MAX_RANDOM: usize = 65_536;

/// The outer error stops the guest; the inner one is handed to it.
type Answer<T> = Result<Result<T, Error>>;

pub fn add_to(linker: &mut Linker<State>) -> Result<()> {
    bindings::Base::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

impl State {
    /// Asks the host. `expected` gives `None` for a reply of the wrong form.
    async fn ask<T>(&mut self, call: Call, expected: fn(Reply) -> Option<T>) -> Answer<T> {
        let (session, name) = (self.current.get(), call.name());
        // Keeps what was printed in order with what is logged.
        session.log_output().await;
        match session.call(call).await {
            Ok(reply) => {
                Trap::check_size(format_args!("the answer to {name}"), bytes_in(&reply))?;
                let wrong = || format!("the host's answer to {name} has the wrong form");
                Ok(Ok(expected(reply).ok_or_else(|| Trap::new(Cause::Other, wrong()))?))
            }
            Err(Refusal::Error(CallError { code, reason, message, causes })) => {
                self.causes = causes;
                Ok(Err(Error { code, reason, message }))
            }
            Err(Refusal::Abort(reason)) => Err(Trap::new(Cause::Aborted, reason).into()),
        }
    }
}

fn bytes_in(reply: &Reply) -> usize {
    match reply {
        Reply::Nothing => 0,
        Reply::Json(json) => json.len(),
        Reply::Page { items, next } => items.iter().chain(next).map(String::len).sum(),
        Reply::Http(message) => message.head.len() + message.body.len(),
    }
}

fn ignored(_: Reply) -> Option<()> {
    Some(())
}

fn json(reply: Reply) -> Option<String> {
    if let Reply::Json(json) = reply { Some(json) } else { None }
}

fn optional(reply: Reply) -> Option<Option<String>> {
    if let Reply::Nothing = reply { Some(None) } else { json(reply).map(Some) }
}

fn page(reply: Reply) -> Option<Page> {
    if let Reply::Page { items, next } = reply { Some(Page { items, next }) } else { None }
}

fn message(reply: Reply) -> Option<WireMessage> {
    if let Reply::Http(message) = reply { Some(message.into()) } else { None }
}

impl From<Message> for WireMessage {
    fn from(Message { head, body }: Message) -> Self {
        Self { head, body }
    }
}

impl From<WireMessage> for Message {
    fn from(WireMessage { head, body }: WireMessage) -> Self {
        Self { head, body }
    }
}

impl types::Host for State {}

impl cache::Host for State {
    async fn get(&mut self, query: String) -> Answer<Option<String>> {
        self.ask(Call::CacheGet { query }, optional).await
    }

    async fn list(&mut self, query: String) -> Answer<Page> {
        self.ask(Call::CacheList { query }, page).await
    }

    async fn by_index(&mut self, query: String) -> Answer<Page> {
        self.ask(Call::CacheByIndex { query }, page).await
    }

    async fn members(&mut self) -> Answer<String> {
        self.ask(Call::Members, json).await
    }
}

impl api::Host for State {
    async fn apply(&mut self, target: String, object: String) -> Answer<String> {
        self.ask(Call::Apply { target, object }, json).await
    }

    async fn patch(&mut self, target: String, patch: String) -> Answer<String> {
        self.ask(Call::Patch { target, patch }, json).await
    }

    async fn create(&mut self, target: String, object: String) -> Answer<String> {
        self.ask(Call::Create { target, object }, json).await
    }

    async fn update(&mut self, target: String, object: String) -> Answer<String> {
        self.ask(Call::Update { target, object }, json).await
    }

    async fn delete_collection(&mut self, target: String) -> Answer<()> {
        self.ask(Call::DeleteCollection { target }, ignored).await
    }

    async fn request(&mut self, request: WireMessage) -> Answer<WireMessage> {
        self.ask(Call::Request(request.into()), message).await
    }

    async fn delete(&mut self, target: String) -> Answer<()> {
        self.ask(Call::Delete { target }, ignored).await
    }

    async fn get(&mut self, target: String) -> Answer<Option<String>> {
        self.ask(Call::Get { target }, optional).await
    }

    async fn list(&mut self, target: String) -> Answer<Page> {
        self.ask(Call::List { target }, page).await
    }

    async fn keep(&mut self, target: String) -> Answer<()> {
        self.ask(Call::Keep { target }, ignored).await
    }

    async fn set_status(&mut self, update: String) -> Answer<()> {
        // A condition's time is the guest's, so that a case can give it.
        let unix_nanos = self.current.get().host.now();
        self.ask(Call::SetStatus { update, unix_nanos }, ignored).await
    }

    fn error_details(&mut self) -> Result<String> {
        Ok(serde_json::json!({"causes": self.causes}).to_string())
    }
}

impl runtime::Host for State {
    async fn log(&mut self, level: String, message: String, fields: String) -> Result<()> {
        self.ask(Call::Log { level, message, fields }, ignored).await.map(drop)
    }

    fn fail(&mut self, message: String) -> Result<()> {
        Err(Trap::said(message).into())
    }

    async fn event(&mut self, event: String) -> Answer<()> {
        self.ask(Call::Event { event }, ignored).await
    }

    async fn metric(&mut self, sample: String) -> Answer<()> {
        self.ask(Call::Metric { sample }, ignored).await
    }

    fn now(&mut self) -> Result<u64> {
        Ok(self.current.get().host.now())
    }

    fn random(&mut self, length: u32) -> Result<Vec<u8>> {
        Ok(self.random_bytes(length.into(), MAX_RANDOM)?)
    }

    async fn config(&mut self) -> Result<String> {
        let refused = |error: Error| format!("cannot read the config: {}", error.message);
        let config = self.ask(Call::Config, json).await?;
        Ok(config.map_err(|error| Trap::new(Cause::Other, refused(error)))?)
    }

    async fn readiness(&mut self, object: String) -> Answer<String> {
        self.ask(Call::Readiness { object }, json).await
    }

    async fn declare(&mut self, declaration: String) -> Answer<String> {
        self.ask(Call::Declare { declaration }, json).await
    }
}

impl http::Host for State {
    async fn send(&mut self, request: WireMessage) -> Answer<WireMessage> {
        self.ask(Call::Http(request.into()), message).await
    }
}
