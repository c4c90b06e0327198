//! The controllers that one reconcile declares.

use std::collections::HashSet;
use std::sync::Arc;

use berth_engine::Reconciler;
use berth_model::call::{CallError, Refusal, Reply};
use berth_model::descriptor::{self, Declaration};
use berth_model::grant;
use berth_model::kind::Kind;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::body::decode;
use crate::scope::Scope;
use crate::steps::Note;

/// Makes what calls the plugin for the keys of a declared set.
pub trait Reconcilers: Send + Sync {
    fn with_parameters(&self, parameters: Value) -> Arc<dyn Reconciler>;
}

pub struct Declarations {
    scope: Arc<Scope>,
    /// Only in a reconcile of one of the descriptor's own controllers.
    reconcilers: Option<Arc<dyn Reconcilers>>,
    names: Mutex<HashSet<String>>,
}

impl Declarations {
    pub(crate) fn new(scope: Arc<Scope>, reconcilers: Option<Arc<dyn Reconcilers>>) -> Self {
        let reconcilers = reconcilers.filter(|_| Arc::ptr_eq(&scope.set, &scope.plugin.set));
        Self { scope, reconcilers, names: Mutex::default() }
    }

    /// Stops the key's sets that this call has not declared.
    pub fn stop_others(&self) {
        if let Some(job) = self.scope.job.as_ref().filter(|_| self.reconcilers.is_some()) {
            self.scope.plugin.declared.keep_only(job, &self.names.lock());
        }
    }

    pub async fn declare(&self, text: &str, note: &mut Note) -> Result<Reply, Refusal> {
        let (job, plugin) = (self.scope.require_job("declare")?, &self.scope.plugin);
        let Some(reconcilers) = &self.reconcilers else {
            return Err(CallError::bad_request(
                "a run-time controller cannot declare further ones",
            )
            .into());
        };
        if plugin.settings().allow.rules.is_none() {
            Err(CallError::not_granted("run-time controllers need allow.rules in the settings"))?;
        }
        if text.len() > descriptor::MAX_BYTES {
            Err(CallError::too_large("a declaration is at most 256 KiB"))?;
        }
        let (name, reason) = match plugin.declared.running(job, text) {
            Some(name) => (name, None),
            None => {
                let resolved = self.with_resources(decode("declaration", text)?).await.to_string();
                let declaration = Declaration::parse(
                    &self.scope.set.plugin,
                    &self.scope.set.descriptor,
                    &resolved,
                );
                let declaration = declaration.map_err(CallError::bad_request)?;
                note.subject.clone_from(&declaration.name);
                let authorised = grant::authorise(&declaration.descriptor, plugin.settings(), true);
                authorised.map_err(CallError::not_granted)?;
                self.scope.check()?;
                let reconciler = |parameters| reconcilers.with_parameters(parameters);
                (
                    declaration.name.clone(),
                    plugin.declared.start(job, reconciler, declaration, text)?,
                )
            }
        };
        note.subject.clone_from(&name);
        self.names.lock().insert(name);
        Ok(Reply::Json(json!({"ready": reason.is_none(), "reason": reason}).to_string()))
    }

    /// Fills in the plural and the scope of each kind that the server knows.
    async fn with_resources(&self, mut declaration: Value) -> Value {
        let lists = declaration.as_object_mut().into_iter().flatten();
        let lists = lists.filter(|(field, _)| matches!(field.as_str(), "watches" | "writes"));
        let entries = Vec::from_iter(lists.filter_map(|(_, list)| list.as_array_mut()).flatten());
        for entry in entries.into_iter().filter(|entry| entry["resource"].is_null()) {
            let text = |field: &str| entry[field].as_str().unwrap_or_default();
            if let Ok(kind) = Kind::new(text("apiVersion"), text("kind"), None)
                && let Ok(served) = self.scope.set.environment.cluster.discover(&kind).await
            {
                entry["resource"] = served.resource.into();
                entry["clusterScoped"] = (!served.namespaced).into();
            }
        }
        declaration
    }
}
