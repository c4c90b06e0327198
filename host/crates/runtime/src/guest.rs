//! A plugin's code, as the rest of the runtime sees it.

use std::sync::Arc;

use async_trait::async_trait;
use berth_capabilities::Plugin;
use berth_model::call::Message;
use berth_model::settings::Limits;
use berth_sandbox::{Host, Module, Run, Runner};

/// It has a method for each export that a running plugin is called by.
#[async_trait]
pub trait Guest: Send + Sync {
    fn digest(&self) -> &str;

    async fn reconcile(
        &self,
        plugin: &Plugin,
        request: &str,
        host: Arc<dyn Host>,
        interceptor: Option<&dyn Interceptor>,
    ) -> Run<String>;

    async fn handle(&self, request: Message, host: Arc<dyn Host>) -> Run<Message>;
}

/// Stands between a plugin and its host, for recordings and for test cases.
#[async_trait]
pub trait Interceptor: Send + Sync {
    /// Makes the call, with `host` or with a wrapper around it.
    async fn reconcile(&self, call: Intercepted<'_>, host: Arc<dyn Host>) -> Run<String>;
}

/// A reconcile that is about to be made.
#[derive(Clone, Copy)]
pub struct Intercepted<'a> {
    pub plugin: &'a Plugin,
    pub module: &'a Module,
    pub runner: &'a Runner,
    pub request: &'a str,
}

/// A module that runs in the sandbox.
pub struct Sandboxed {
    module: Module,
    runner: Runner,
}

impl Sandboxed {
    pub fn new(module: Module, limits: Limits, reuse: bool) -> Self {
        Self { runner: Runner::new(module.clone(), limits, reuse), module }
    }
}

#[async_trait]
impl Guest for Sandboxed {
    fn digest(&self) -> &str {
        self.module.digest()
    }

    async fn reconcile(
        &self,
        plugin: &Plugin,
        request: &str,
        host: Arc<dyn Host>,
        interceptor: Option<&dyn Interceptor>,
    ) -> Run<String> {
        let Self { module, runner } = self;
        match interceptor {
            None => runner.reconcile(request, host).await,
            Some(it) => it.reconcile(Intercepted { plugin, module, runner, request }, host).await,
        }
    }

    async fn handle(&self, request: Message, host: Arc<dyn Host>) -> Run<Message> {
        self.runner.handle(request, host).await
    }
}
