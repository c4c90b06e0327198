//! Asking a module for its descriptor. It needs no cluster.

use std::sync::Arc;

use async_trait::async_trait;
use berth_capabilities::Config;
use berth_capabilities::log::{Log, Origin};
use berth_model::call::{Call, CallError, Refusal, Reply};
use berth_model::descriptor::Descriptor;
use berth_model::settings::Settings;
use berth_model::text::MAX_MESSAGE;
use berth_sandbox::{Host, Module, Runner};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("describe failed: {0}")]
    Trapped(String),
    #[error("it refuses its config: {0}")]
    Config(String),
    #[error("its descriptor is invalid: {0}")]
    Invalid(String),
    #[error("it declares {declared} but does not export berth:plugin/{interface}")]
    MissingExport { declared: &'static str, interface: &'static str },
}

struct Describing {
    config: Arc<Config>,
    log: Log,
}

#[async_trait]
impl Host for Describing {
    async fn call(&self, call: Call) -> Result<Reply, Refusal> {
        match call {
            Call::Config => Ok(Reply::Json(self.config.json().to_owned())),
            Call::Log { level, message, fields } => {
                self.log.write(
                    level.parse().unwrap_or_default(),
                    Origin::default(),
                    &message,
                    &fields,
                );
                Ok(Reply::Nothing)
            }
            _ => {
                Err(CallError::bad_request(format!("describe may not call {}", call.name())).into())
            }
        }
    }
}

/// Await it on the sandbox's threads.
pub async fn describe(
    plugin: &str,
    module: &Module,
    settings: &Settings,
    config: &Arc<Config>,
) -> Result<Descriptor, Error> {
    let log = Log::new(plugin, settings.log_level, config.clone(), Arc::default());
    let host = Arc::new(Describing { config: config.clone(), log });
    let runner = Runner::new(module.clone(), settings.limits, false).with_env(config.env());
    let run = runner.describe(config.json(), host).await;
    let shown = |text: String| config.shown(&text, MAX_MESSAGE);
    let answer = run.result.map_err(|trap| Error::Trapped(shown(trap.to_string())))?;
    let json = answer.map_err(|message| Error::Config(shown(message)))?;
    let descriptor = Descriptor::parse(plugin, &json);
    let descriptor = descriptor.map_err(|error| Error::Invalid(shown(error.to_string())))?;
    if !descriptor.controllers.is_empty() && !module.has_reconciler() {
        return Err(Error::MissingExport { declared: "controllers", interface: "reconciler" });
    }
    if descriptor.handler && !module.has_handler() {
        return Err(Error::MissingExport { declared: "a handler", interface: "handler" });
    }
    if !descriptor.webhooks.is_empty() && !module.has_admission() {
        return Err(Error::MissingExport { declared: "webhooks", interface: "admission" });
    }
    if !descriptor.conversions.is_empty() && !module.has_conversion() {
        return Err(Error::MissingExport { declared: "conversions", interface: "conversion" });
    }
    if descriptor.mapper && !module.has_mapper() {
        return Err(Error::MissingExport { declared: "a mapper", interface: "mapper" });
    }
    Ok(descriptor)
}
