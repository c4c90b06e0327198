//! Deleting all objects that match selectors.

use std::sync::Arc;

use berth_engine::Effect;
use berth_kube::cluster::Request;
use berth_kube::informer::{Form, Page};
use berth_model::call::{CallError, Refusal, Reply};
use berth_model::descriptor::Verb;
use berth_model::protocol::{Propagation, Target};
use berth_model::settings::Level;
use http::Method;
use serde_json::json;

use super::{Version, Writer};
use crate::access;
use crate::address::Address;
use crate::steps::Note;
use crate::transport::{Answer, surface};

impl Writer {
    pub async fn delete_collection(
        &self,
        target: Target,
        note: &mut Note,
    ) -> Result<Reply, Refusal> {
        let address =
            access::address(&self.scope, &target, &[Verb::DeleteCollection], note).await?;
        let [labels, fields] =
            [target.label_selector, target.field_selector].map(Option::unwrap_or_default);
        // One that config happened to leave empty must not select everything.
        if labels.trim().is_empty() && fields.trim().is_empty() {
            let remedy = "for all objects, give the fieldSelector metadata.name!=";
            Err(CallError::bad_request(format!("delete-collection needs a selector; {remedy}")))?;
        }
        note.subject = format!("{address}* {labels} {fields}").trim_end().to_owned();
        let propagation = target.propagation.unwrap_or(Propagation::Background);
        let options = json!({
            "apiVersion": "v1", "kind": "DeleteOptions",
            "propagationPolicy": propagation,
            "dryRun": self.scope.is_dry_run().then_some(["All"]),
        });
        let request = address.collection(Method::DELETE).metadata_list();
        let request = request.query("labelSelector", labels).query("fieldSelector", fields);
        let is_held = !matches!(propagation, Propagation::Background);
        surface(self.send_to_collection(&address, request.json(&options), is_held).await?)?;
        Ok(Reply::Nothing)
    }

    /// The answer lists the objects as they were, so reads can be told only of those that must have
    /// gone. `is_held`: the garbage collector is to hold each for a while.
    pub(crate) async fn send_to_collection(
        &self,
        address: &Address,
        request: Request,
        is_held: bool,
    ) -> Result<Answer, Refusal> {
        self.throttle.wait(&self.scope).await;
        let answer = self.transport.send(address, request).await?;
        let Ok((_, body)) = &answer else { return Ok(answer) };
        let page =
            Page::parse(body, Form { metadata_only: true, ..Form::whole(Some(&address.kind)) });
        self.scope.usage().writes += u64::from(!self.scope.is_dry_run());
        let may_linger = is_held
            || address.kind.is("v1", "Pod")
            || address.kind.is("apiextensions.k8s.io/v1", "CustomResourceDefinition");
        let mut written = Vec::new();
        for object in page.into_iter().flat_map(|page| page.items).map(Arc::new) {
            let address = Address { key: object.key.clone(), ..address.clone() };
            if self.scope.is_dry_run() {
                self.scope.usage().dry_run_changes += 1;
                self.scope.log(Level::Info, &format!("dry run: would delete {address}"), "");
            } else {
                let outdated = Version { uid: object.uid.clone(), resource_version: "".into() };
                self.versions.lock().insert(address.id(), outdated);
                if !may_linger && !object.deleting && object.finalizers.is_empty() {
                    written.extend(self.announce(&address, &object, None, Effect::Deleted, true));
                }
            }
        }
        if let Some(job) = &self.scope.job {
            let has_changed = !written.is_empty();
            job.end_write(written, has_changed);
        } else {
            self.unseen.lock().end(written);
        }
        Ok(answer)
    }
}
