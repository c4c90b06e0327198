//! Replacing an object that the plugin has read.

use berth_engine::Effect;
use berth_model::call::{CallError, Refusal, Reply};
use berth_model::descriptor::Verb;
use berth_model::protocol::Target;
use http::Method;

use super::{Mutation, Writer};
use crate::access;
use crate::body::{agree, complete, object_body, reply};
use crate::steps::Note;
use crate::transport::surface;

impl Writer {
    pub async fn update(
        &self,
        mut target: Target,
        object: &str,
        note: &mut Note,
    ) -> Result<Reply, Refusal> {
        let mut body = object_body(object)?;
        agree(&mut target, &body)?;
        let address = &access::address(&self.scope, &target, &[Verb::Update], note).await?;
        // Without the first it would overwrite what it has not seen, and without the second it could create.
        for field in ["resourceVersion", "uid"] {
            if body["metadata"][field].as_str().is_none_or(str::is_empty) {
                let remedy = "send the object that was read, with its changes, or use apply";
                Err(CallError::bad_request(format!("an update needs metadata.{field}; {remedy}")))?;
            }
        }
        if self.required_uid(&target).is_some_and(|uid| body["metadata"]["uid"] != uid) {
            let message = format!("{address} is not the object that is being reconciled");
            Err(CallError::new(409, "Conflict", message))?;
        }
        complete(&mut body, address);
        self.cache.subscribe_to(address);
        let request = address.request(Method::PUT).json(&body);
        let effect = Effect::Updated(
            body["metadata"]["resourceVersion"].as_str().unwrap_or_default().into(),
        );
        let mutation = Mutation { address, request, effect, manager: &self.scope.set.plugin };
        Ok(reply(&*surface(self.mutate(mutation, None).await?)?))
    }
}
