//! Standing between a plugin and its host, for recordings and for test cases.

use std::sync::Arc;

use async_trait::async_trait;
use berth_sandbox::{Host, Run, Runner};

use super::context::Context;

#[async_trait]
pub trait Witness: Send + Sync {
    /// Makes the call, with `host` or with a wrapper around it.
    async fn reconcile(&self, call: Witnessed<'_>, host: Arc<dyn Host>) -> Run<String>;
}

/// A reconcile that is about to be made.
#[derive(Clone, Copy)]
pub struct Witnessed<'a> {
    pub context: &'a Context,
    pub runner: &'a Runner,
    pub request: &'a str,
}

impl Context {
    pub(super) async fn reconcile(&self, request: &str, host: Arc<dyn Host>) -> Run<String> {
        let runner = &self.runner;
        match self.witness.get() {
            None => runner.reconcile(request, host).await,
            Some(witness) => {
                witness.reconcile(Witnessed { context: self, runner, request }, host).await
            }
        }
    }
}
