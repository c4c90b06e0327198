//! The WIT bindings: the host's functions in the SDK's terms, and the plugin's exports.

use bindings::berth::plugin::{api, cache, http, runtime, types};
use bindings::exports::berth::plugin as exports;

use crate::http::Message;
use crate::items::Page;
use crate::{Error, Plugin, Result, plugin};

#[allow(unsafe_code, missing_docs, reason = "generated code")]
mod bindings {
    use super::Exports;

    wit_bindgen::generate!({ world: "all", path: "wit" });
    export!(Exports);
}

pub(crate) use runtime::{config, log, now, random};

fn error(error: types::Error) -> Error {
    Error::from_host(error.code, error.reason, error.message)
}

fn api_error(refusal: types::Error) -> Error {
    error(refusal).with_details(&api::error_details())
}

fn page(page: types::Page) -> Page {
    Page { items: page.items, next: page.next }
}

pub(crate) fn cache_get(query: &str) -> Result<Option<String>> {
    cache::get(query).map_err(error)
}

pub(crate) fn cache_list(query: &str) -> Result<Page> {
    cache::list(query).map(page).map_err(error)
}

pub(crate) fn cache_by_index(query: &str) -> Result<Page> {
    cache::by_index(query).map(page).map_err(error)
}

pub(crate) fn members() -> Result<String> {
    cache::members().map_err(error)
}

pub(crate) fn apply(target: &str, object: &str) -> Result<String> {
    api::apply(target, object).map_err(api_error)
}

pub(crate) fn patch(target: &str, patch: &str) -> Result<String> {
    api::patch(target, patch).map_err(api_error)
}

pub(crate) fn create(target: &str, object: &str) -> Result<String> {
    api::create(target, object).map_err(api_error)
}

pub(crate) fn update(target: &str, object: &str) -> Result<String> {
    api::update(target, object).map_err(api_error)
}

pub(crate) fn delete(target: &str) -> Result<()> {
    api::delete(target).map_err(api_error)
}

pub(crate) fn delete_collection(target: &str) -> Result<()> {
    api::delete_collection(target).map_err(api_error)
}

pub(crate) fn keep(target: &str) -> Result<()> {
    api::keep(target).map_err(api_error)
}

pub(crate) fn set_status(update: &str) -> Result<()> {
    api::set_status(update).map_err(api_error)
}

pub(crate) fn live_get(target: &str) -> Result<Option<String>> {
    api::get(target).map_err(api_error)
}

pub(crate) fn live_list(target: &str) -> Result<Page> {
    api::list(target).map(page).map_err(api_error)
}

pub(crate) fn event(event: &str) -> Result<()> {
    runtime::event(event).map_err(error)
}

pub(crate) fn metric(sample: &str) -> Result<()> {
    runtime::metric(sample).map_err(error)
}

pub(crate) fn readiness(object: &str) -> Result<String> {
    runtime::readiness(object).map_err(error)
}

pub(crate) fn declare(declaration: &str) -> Result<String> {
    runtime::declare(declaration).map_err(error)
}

pub(crate) fn send(Message { head, body }: Message) -> Result<Message> {
    let types::Message { head, body } =
        http::send(&types::Message { head, body }).map_err(error)?;
    Ok(Message { head, body })
}

#[allow(unsafe_code, reason = "`plugin!` defines this symbol, with this signature")]
unsafe extern "Rust" {
    safe fn berth_sdk_plugin() -> Result<Plugin>;
}

/// The first step of every export.
fn start() -> Result<Plugin> {
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or("no message");
        // The standard library's words for its clocks.
        let remedy = match message.starts_with("time not implemented") {
            true => "; a plugin takes the time from berth_sdk::now",
            false => "",
        };
        runtime::fail(&match panic.location() {
            Some(place) => format!("panicked at {place}: {message}{remedy}"),
            None => format!("panicked: {message}{remedy}"),
        });
    }));
    berth_sdk_plugin()
}

struct Exports;

impl exports::plugin::Guest for Exports {
    fn describe(config: String) -> Result<String, String> {
        plugin::describe(start, config)
    }
}

impl exports::reconciler::Guest for Exports {
    fn reconcile(request: String) -> String {
        plugin::reconcile(start, &request)
    }
}

impl exports::handler::Guest for Exports {
    fn handle(types::Message { head, body }: types::Message) -> types::Message {
        let (head, body) = plugin::handle(start, head, body);
        types::Message { head, body }
    }
}

impl exports::admission::Guest for Exports {
    fn admit(request: String) -> String {
        plugin::admit(start, &request)
    }
}

impl exports::conversion::Guest for Exports {
    fn convert(request: String) -> String {
        plugin::convert(start, &request)
    }
}

impl exports::mapper::Guest for Exports {
    fn map_events(request: String, objects: Vec<String>) -> String {
        plugin::map_events(start, &request, &objects)
    }
}
