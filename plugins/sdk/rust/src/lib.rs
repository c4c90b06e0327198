//! Write Kubernetes reconcilers that run as Berth plugins.
//!
//! A plugin is a `cdylib` built for `wasm32-unknown-unknown`. It names one function with
//! [`plugin!`], and that function binds controllers to the functions that do their work:
//!
//! ```
//! use berth_sdk::prelude::*;
//! use serde::Deserialize;
//!
//! #[derive(Deserialize)]
//! struct Greeting {
//!     spec: GreetingSpec,
//! }
//! #[derive(Deserialize)]
//! struct GreetingSpec {
//!     text: String,
//! }
//! resource!(Greeting, "example.com/v1", "Greeting");
//!
//! struct ConfigMap;
//! resource!(ConfigMap, "v1", "ConfigMap");
//!
//! plugin!(describe);
//!
//! fn describe() -> Result<Plugin> {
//!     Ok(Plugin::new().controller(Controller::new("greeting", reconcile).owns::<ConfigMap>()))
//! }
//!
//! fn reconcile(greeting: Greeting, cx: &Context) -> Result<Action> {
//!     cx.children::<ConfigMap>().apply(&json!({
//!         "metadata": {"name": cx.name()},
//!         "data": {"text": greeting.spec.text},
//!     }))?;
//!     Ok(Action::done())
//! }
//! ```
//!
//! Every call runs in a fresh instance, so a plugin keeps no state between calls, unless it asks
//! for [reuse](Plugin::reuse) or a [single](Plugin::single) instance.
//! This target has no environment variables: use [`config`].
//!
//! | To | Use |
//! |---|---|
//! | Say what the plugin does | [`Plugin`], [`Controller`], [`Watch`], [`Access`] |
//! | Give objects a type | [`resource!`], [`Meta`], [`Dynamic`], the `k8s-openapi` feature |
//! | Read | [`cache`], [`members`], [`config`] |
//! | Write | [`Context::children`], [`Context::set_status`], [`api`] |
//! | Report | [`Event`], [`Conditions`], [`Metric`], [`info!`] and its kin |
//! | Validate, default and convert objects | [`Webhook`], [`Conversion`] |
//! | Serve and call HTTP | [`http`] |
//!
//! The crate also builds natively, so that `cargo test` can run a plugin's own unit tests. There
//! the log, the clock and random bytes work, and calls that need Berth return an error.

mod access;
mod action;
mod admission;
mod api;
#[cfg(all(feature = "arena", any(target_arch = "wasm32", test)))]
mod arena;
mod cache;
mod computed;
mod conditions;
mod context;
mod controller;
mod conversion;
mod crd;
mod decision;
mod decode;
mod descriptor;
mod error;
mod event;
#[cfg_attr(target_arch = "wasm32", path = "host/wasm.rs")]
#[cfg_attr(not(target_arch = "wasm32"), path = "host/native.rs")]
mod host;
pub mod http;
mod items;
#[cfg(feature = "k8s-openapi")]
mod k8s;
mod kind;
mod log;
mod mapper;
mod metric;
mod object;
mod plugin;
mod projection;
mod runtime;
#[cfg(feature = "schemars")]
mod schema;
mod watch;

pub use access::Access;
pub use action::Action;
pub use admission::{Admission, Operation, Webhook};
pub use api::{Api, Propagation, api};
pub use cache::{Cache, Member, cache, members};
pub use conditions::{Condition, Conditions};
pub use context::{Cause, Context, Gate};
pub use controller::Controller;
pub use conversion::Conversion;
pub use crd::Crd;
pub use decision::Decision;
pub use error::{Error, Result, ResultExt, StatusCause};
pub use event::Event;
pub use items::Items;
#[cfg(feature = "k8s-openapi")]
pub use k8s::ObjectExt;
pub use kind::{Kind, Resource};
pub use metric::Metric;
pub use object::{Dynamic, Meta, Metadata, OwnerReference, Raw};
pub use plugin::Plugin;
pub use runtime::{Readiness, ReadinessStatus, config, now, random, readiness, timestamp};
pub use serde_json::{Value, json};
pub use watch::Watch;

/// What most plugins need: `use berth_sdk::prelude::*`.
pub mod prelude {
    #[cfg(feature = "k8s-openapi")]
    pub use crate::ObjectExt;
    pub use crate::{
        Access, Action, Admission, Api, Cache, Conditions, Context, Controller, Conversion, Crd,
        Decision, Dynamic, Error, Event, Kind, Meta, Metadata, Operation, Plugin, Raw, Resource,
        Result, ResultExt, Value, Watch, Webhook, api, cache, config, debug, error, info, json,
        plugin, resource, trace, warn,
    };
}

/// What the macros expand to. Not a part of the interface.
#[doc(hidden)]
pub mod __private {
    pub use crate::log::log;
    pub use crate::plugin::{admit, convert, describe, handle, map_events, reconcile};
}
