//! Judging an object's status for a plugin.

use std::sync::Arc;

use berth_kube::readiness;
use berth_model::call::{CallError, Reply};
use berth_model::kind::Kind;
use serde_json::{Value, json};

use crate::scope::Scope;

pub struct Readiness {
    pub(crate) scope: Arc<Scope>,
}

impl Readiness {
    /// The verdict of `berth wait`.
    pub async fn judge(&self, object: &Value) -> Result<Reply, CallError> {
        let judge = |has_status_subresource| {
            let mode = readiness::Mode::Waiting { has_status_subresource, exists_is_enough: false };
            readiness::judge(object, mode, jiff::Timestamp::now())
        };
        let text = |field: &str| object[field].as_str().unwrap_or_default();
        let (mut verdict, stricter) = (judge(false), judge(true));
        // Only a custom object that has reported nothing needs the API server's word on its kind.
        if stricter != verdict
            && let Ok(kind) = Kind::new(text("apiVersion"), text("kind"), None)
        {
            match self.scope.set.environment.cluster.discover(&kind).await {
                Ok(served) if served.has_status => verdict = stricter,
                Err(failure) if failure.code != Some(404) => return Err(failure.into()),
                _ => {}
            }
        }
        Ok(Reply::Json(json!({"status": verdict.status, "message": verdict.message}).to_string()))
    }
}
