//! One request to convert objects, which may take several calls.

use std::sync::Arc;

use berth_capabilities::{Capabilities, Scope};
use berth_engine::Export;
use berth_model::webhook::Conversion;
use berth_model::webhook::conversion::Request;
use serde_json::value::RawValue;

use super::Unanswered;
use crate::context::{Context, charge};
use crate::router::Router;

impl Context {
    /// Gives the objects of all the request's batches. Await it on threads for guests.
    pub async fn convert(
        &self,
        conversion: &Conversion,
        request: &Request<'_>,
    ) -> Result<Vec<Box<RawValue>>, Unanswered> {
        let mut converted = Vec::new();
        for batch in request.batches() {
            let scope = Scope::of_request(self.plugin.clone(), Export::Convert);
            scope.check().map_err(|_| Unanswered::Closed)?;
            let router = Arc::new(Router(Capabilities::new(scope.clone(), None)));
            let given = request.for_plugin(conversion.kinds[0].kind(), &batch);
            let run = self
                .guest
                .convert(&self.plugin, &given, router, self.observers.interceptor.as_deref())
                .await;
            charge(&scope, &run);
            converted.extend(request.complete(&batch, &run.result?).map_err(Unanswered::Failed)?);
            // A call that is quick never gives way by itself.
            tokio::task::consume_budget().await;
        }
        Ok(converted)
    }
}
