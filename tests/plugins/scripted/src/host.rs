//! The WIT bindings, and each action as a function from JSON to JSON.

use bindings::berth::plugin::types::{Error, Message, Page};
use bindings::berth::plugin::{api, cache, http, runtime};
use bindings::exports::berth::plugin as exports;
use serde_json::{Value, json};

use crate::run;
use crate::script::Action;
use crate::template::text;

#[allow(unsafe_code, reason = "generated code")]
mod bindings {
    use super::Exports;

    wit_bindgen::generate!({ world: "all", path: "../../../wit" });
    export!(Exports);
}

/// Berth's own interface has no sleep and no environment, so this takes the parts of WASI that have.
#[allow(unsafe_code, reason = "generated code")]
mod system {
    wit_bindgen::generate!({
        generate_all,
        inline: "
            package berth:scripted;
            world system {
                import wasi:clocks/monotonic-clock@0.2.0;
                import wasi:cli/environment@0.2.0;
            }
            package wasi:cli@0.2.0 {
                interface environment {
                    get-environment: func() -> list<tuple<string, string>>;
                }
            }
            package wasi:io@0.2.0 {
                interface poll {
                    resource pollable {
                        block: func();
                    }
                }
            }
            package wasi:clocks@0.2.0 {
                interface monotonic-clock {
                    use wasi:io/poll@0.2.0.{pollable};
                    subscribe-duration: func(when: u64) -> pollable;
                }
            }
        ",
    });
}

pub use runtime::{config, log};

pub fn now_ms() -> u64 {
    runtime::now() / 1_000_000
}

pub fn random_hex(bytes: u32) -> String {
    runtime::random(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn sleep(milliseconds: u64) {
    let nanoseconds = milliseconds.saturating_mul(1_000_000);
    system::wasi::clocks::monotonic_clock::subscribe_duration(nanoseconds).block();
}

/// Gives `{"ok": true, "value": ...}` or `{"ok": false, "error": ...}`.
pub fn call(action: Action, args: &Value, body: &Value) -> Value {
    match attempt(action, args, body) {
        Ok(mut result) => {
            result["ok"] = true.into();
            result
        }
        Err(Error { code, reason, message }) => {
            let mut error = json!({"code": code, "reason": reason, "message": message});
            let causes = parse(api::error_details())["causes"].take();
            if causes.get(0).is_some() {
                error["causes"] = causes;
            }
            json!({"ok": false, "error": error})
        }
    }
}

fn attempt(action: Action, args: &Value, body: &Value) -> Result<Value, Error> {
    let (json, number) = (text(args), args.as_u64().unwrap_or_default());
    let value = match action {
        Action::CacheList => return list(cache::list, args),
        Action::CacheByIndex => return list(cache::by_index, args),
        Action::List => return list(api::list, args),
        Action::CacheGet => cache::get(&json)?.map(parse).into(),
        Action::CacheMembers => parse(cache::members()?),
        Action::Apply => parse(api::apply(&json, &text(body))?),
        Action::Patch => parse(api::patch(&json, &text(body))?),
        Action::Create => parse(api::create(&json, &text(body))?),
        Action::Update => parse(api::update(&json, &text(body))?),
        Action::Delete => api::delete(&json)?.into(),
        Action::DeleteCollection => api::delete_collection(&json)?.into(),
        Action::Request => {
            let mut answer = from_message(api::request(&to_message(args, body))?);
            answer["body"] = parse(text(&answer["body"]));
            answer
        }
        Action::SetStatus => api::set_status(&json)?.into(),
        Action::Keep => api::keep(&json)?.into(),
        Action::Get => api::get(&json)?.map(parse).into(),
        Action::Send => from_message(http::send(&to_message(args, body))?),
        Action::Log => {
            let level = args["level"].as_str().unwrap_or("info");
            let fields = args.get("fields").map(text).unwrap_or_default();
            log(level, &text(args.get("message").unwrap_or(args)), &fields);
            Value::Null
        }
        Action::Fail => {
            runtime::fail(&json);
            Value::Null
        }
        Action::Event => runtime::event(&json)?.into(),
        Action::Metric => runtime::metric(&json)?.into(),
        Action::Now => runtime::now().into(),
        Action::Random => random_hex(number as u32).into(),
        Action::Config => parse(config()),
        Action::Env => system::wasi::cli::environment::get_environment().into_iter().collect(),
        Action::Readiness => parse(runtime::readiness(&json)?),
        Action::Declare => parse(runtime::declare(&json)?),
        Action::Sleep => {
            sleep(number);
            Value::Null
        }
        Action::Spin => {
            let end = now_ms().saturating_add(number);
            while now_ms() < end {
                (0..10_000).for_each(|_| std::hint::black_box(()));
            }
            Value::Null
        }
        Action::Filler => "x".repeat(number as usize).into(),
        Action::Leak => std::hint::black_box(vec![1_u8; number as usize]).leak().len().into(),
        Action::Answer => args.clone(),
    };
    Ok(json!({"value": value}))
}

/// Follows all pages, unless the arguments have a `continue` or `onePage` of their own.
fn list(fetch: fn(&str) -> Result<Page, Error>, args: &Value) -> Result<Value, Error> {
    let mut args = args.clone();
    let asked = args.as_object_mut().and_then(|fields| fields.remove("onePage")).is_some();
    let one_page = asked || !args["continue"].is_null();
    let (mut items, mut pages) = (Vec::new(), 0);
    loop {
        let page = fetch(&text(&args))?;
        items.extend(page.items.into_iter().map(parse));
        pages += 1;
        match page.next {
            Some(next) if !one_page => args["continue"] = next.into(),
            next => {
                let names: Vec<_> = items.iter().map(|item| &item["metadata"]["name"]).collect();
                let count = items.len();
                return Ok(
                    json!({"count": count, "names": names, "pages": pages, "next": next, "value": items}),
                );
            }
        }
    }
}

pub fn parse(json: String) -> Value {
    serde_json::from_str(&json).unwrap_or_else(|error| panic!("the host gave bad JSON: {error}"))
}

fn to_message(head: &Value, body: &Value) -> Message {
    let body = if body.is_null() { Vec::new() } else { text(body).into_bytes() };
    Message { head: text(head), body }
}

fn from_message(Message { head, body }: Message) -> Value {
    let mut message = parse(head);
    message["body"] = String::from_utf8_lossy(&body).into();
    message
}

struct Exports;

fn report_panics() {
    std::panic::set_hook(Box::new(|panic| runtime::fail(&panic.to_string())));
}

impl exports::plugin::Guest for Exports {
    fn describe(config: String) -> Result<String, String> {
        report_panics();
        run::describe(parse(config)).map(|descriptor| text(&descriptor))
    }
}

impl exports::reconciler::Guest for Exports {
    fn reconcile(request: String) -> String {
        report_panics();
        text(&run::reconcile(parse(request)))
    }
}

impl exports::handler::Guest for Exports {
    fn handle(request: Message) -> Message {
        report_panics();
        let mut head = run::handle(from_message(request));
        let body = head.as_object_mut().and_then(|fields| fields.remove("body"));
        to_message(&head, &body.unwrap_or_default())
    }
}

impl exports::admission::Guest for Exports {
    fn admit(request: String) -> String {
        report_panics();
        text(&run::admit(parse(request)))
    }
}

impl exports::conversion::Guest for Exports {
    fn convert(request: String) -> String {
        report_panics();
        text(&run::convert(parse(request)))
    }
}

impl exports::mapper::Guest for Exports {
    fn map_events(request: String, objects: Vec<String>) -> String {
        report_panics();
        text(&run::map(parse(request), &Vec::from_iter(objects.into_iter().map(parse))))
    }
}
