//! A plugin's code, as the rest of the runtime sees it.

use std::sync::Arc;

use async_trait::async_trait;
use berth_capabilities::Plugin;
use berth_model::call::Message;
use berth_model::descriptor::Descriptor;
use berth_model::settings::Limits;
use berth_sandbox::{Environment, Host, Module, Run, Runner};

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

    async fn handle(
        &self,
        plugin: &Plugin,
        request: Message,
        host: Arc<dyn Host>,
        interceptor: Option<&dyn Interceptor>,
    ) -> Run<Message>;

    async fn admit(
        &self,
        plugin: &Plugin,
        request: &str,
        host: Arc<dyn Host>,
        interceptor: Option<&dyn Interceptor>,
    ) -> Run<String>;

    async fn convert(
        &self,
        plugin: &Plugin,
        request: &str,
        host: Arc<dyn Host>,
        interceptor: Option<&dyn Interceptor>,
    ) -> Run<String>;

    async fn map(
        &self,
        request: &str,
        objects: &[String],
        host: Arc<dyn Host>,
        interceptor: Option<&dyn Interceptor>,
    ) -> Run<String>;

    /// Has the next call make its single instance anew.
    async fn restart(&self) {}
}

/// Stands between a plugin and its host, for recordings and for test cases. Each method makes
/// the call, with `host` or with a wrapper around it.
#[async_trait]
pub trait Interceptor: Send + Sync {
    async fn reconcile(
        &self,
        callee: Callee<'_>,
        request: &str,
        host: Arc<dyn Host>,
    ) -> Run<String>;

    async fn handle(
        &self,
        callee: Callee<'_>,
        request: Message,
        host: Arc<dyn Host>,
    ) -> Run<Message>;

    async fn admit(&self, callee: Callee<'_>, request: &str, host: Arc<dyn Host>) -> Run<String>;

    async fn convert(&self, callee: Callee<'_>, request: &str, host: Arc<dyn Host>) -> Run<String>;

    async fn map(
        &self,
        runner: &Runner,
        request: &str,
        objects: &[String],
        host: Arc<dyn Host>,
    ) -> Run<String> {
        runner.map(request, objects, host).await
    }
}

/// What is about to be called.
#[derive(Clone, Copy)]
pub struct Callee<'a> {
    pub plugin: &'a Plugin,
    pub module: &'a Module,
    pub runner: &'a Runner,
}

/// A module that runs in the sandbox.
pub struct Sandboxed {
    module: Module,
    runner: Runner,
    /// Each export for webhooks has a share of its own, as an admission may wait for a conversion.
    admission: Runner,
    conversion: Runner,
}

impl Sandboxed {
    pub fn new(module: Module, limits: Limits, descriptor: &Descriptor, env: &Environment) -> Self {
        let reserved = |is_used| {
            Runner::reserved(module.clone(), limits, descriptor.reuse && is_used)
                .with_env(env.clone())
        };
        let runner = match descriptor.single {
            true => Runner::single(module.clone(), limits),
            false => Runner::new(module.clone(), limits, descriptor.reuse),
        };
        Self {
            runner: runner.with_env(env.clone()),
            admission: reserved(!descriptor.webhooks.is_empty()),
            conversion: reserved(!descriptor.conversions.is_empty()),
            module,
        }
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
        let Self { module, runner, .. } = self;
        match interceptor {
            None => runner.reconcile(request, host).await,
            Some(it) => it.reconcile(Callee { plugin, module, runner }, request, host).await,
        }
    }

    async fn handle(
        &self,
        plugin: &Plugin,
        request: Message,
        host: Arc<dyn Host>,
        interceptor: Option<&dyn Interceptor>,
    ) -> Run<Message> {
        let Self { module, runner, .. } = self;
        match interceptor {
            None => runner.handle(request, host).await,
            Some(it) => it.handle(Callee { plugin, module, runner }, request, host).await,
        }
    }

    async fn admit(
        &self,
        plugin: &Plugin,
        request: &str,
        host: Arc<dyn Host>,
        interceptor: Option<&dyn Interceptor>,
    ) -> Run<String> {
        let Self { module, admission: runner, .. } = self;
        match interceptor {
            None => runner.admit(request, host).await,
            Some(it) => it.admit(Callee { plugin, module, runner }, request, host).await,
        }
    }

    async fn convert(
        &self,
        plugin: &Plugin,
        request: &str,
        host: Arc<dyn Host>,
        interceptor: Option<&dyn Interceptor>,
    ) -> Run<String> {
        let Self { module, conversion: runner, .. } = self;
        match interceptor {
            None => runner.convert(request, host).await,
            Some(it) => it.convert(Callee { plugin, module, runner }, request, host).await,
        }
    }

    async fn map(
        &self,
        request: &str,
        objects: &[String],
        host: Arc<dyn Host>,
        interceptor: Option<&dyn Interceptor>,
    ) -> Run<String> {
        match interceptor {
            None => self.runner.map(request, objects, host).await,
            Some(it) => it.map(&self.runner, request, objects, host).await,
        }
    }

    async fn restart(&self) {
        self.runner.restart().await;
    }
}
