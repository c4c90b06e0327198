//! One request to a plugin's admission webhook.

use std::sync::Arc;

use berth_capabilities::{Capabilities, Scope};
use berth_engine::{Closed, Export};
use berth_model::text::MAX_MESSAGE;
use berth_model::webhook::Webhook;
use berth_model::webhook::admission::{Request, Verdict};

use super::Unanswered;
use crate::context::{Context, charge};
use crate::router::Router;

impl Context {
    /// Whether the caches that `webhook` reads may be read.
    pub fn may_admit(&self, webhook: &Webhook) -> Result<(), Closed> {
        self.plugin.set.gate.check(&Export::Admit { reads: webhook.reads.clone() })
    }

    /// The plugin's own verdict, whether or not it runs dry. Await it on threads for guests.
    pub async fn admit(&self, webhook: &Webhook, request: &Request) -> Result<Verdict, Unanswered> {
        self.may_admit(webhook).map_err(|_| Unanswered::Closed)?;
        let scope =
            Scope::of_request(self.plugin.clone(), Export::Admit { reads: webhook.reads.clone() });
        let router = Arc::new(Router(Capabilities::new(scope.clone(), None)));
        let (given, interceptor) =
            (request.for_plugin(webhook), self.observers.interceptor.as_deref());
        let run = self.guest.admit(&self.plugin, &given, router, interceptor).await;
        charge(&scope, &run);
        let shown = |text: &str| self.plugin.config.shown(text, MAX_MESSAGE);
        request.judge(webhook, &run.result?, shown).map_err(Unanswered::Failed)
    }
}
