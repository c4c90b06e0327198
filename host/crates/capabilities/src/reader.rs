//! Reads that go to the API server. They subscribe to nothing.

use std::sync::Arc;

use berth_kube::cluster::Failure;
use berth_kube::informer::{Form, Object, Page};
use berth_model::call::{Refusal, Reply};
use berth_model::descriptor::Verb;
use berth_model::field_selector::FieldSelector;
use berth_model::protocol::Target;
use futures_util::future::OptionFuture;
use http::Method;

use crate::access;
use crate::address::Address;
use crate::scope::Scope;
use crate::steps::Note;
use crate::transport::{Transport, surface};

const DEFAULT_PAGE: usize = 250;
const LARGEST_PAGE: usize = 2000;

#[derive(Clone)]
pub struct Reader {
    pub(crate) scope: Arc<Scope>,
    pub(crate) transport: Arc<dyn Transport>,
}

impl Reader {
    pub async fn get(&self, target: Target, note: &mut Note) -> Result<Reply, Refusal> {
        let address = access::address(&self.scope, &target, &[Verb::Get], note).await?;
        let body = match self.transport.send(&address, address.request(Method::GET)).await? {
            Err(failure) if failure.is_absent() => {
                note.outcome = Some("absent");
                return Ok(Reply::Nothing);
            }
            answer => surface(answer)?.1,
        };
        let object = Object::parse(&body, Form::whole(None));
        let object = surface(object.map_err(|error| Failure::garbled("object", error)))?;
        Ok(Reply::Json(object.json().into_owned()))
    }

    pub async fn list(&self, target: Target, note: &mut Note) -> Result<Reply, Refusal> {
        let address = access::address(&self.scope, &target, &[Verb::List], note).await?;
        let request = (address.collection(Method::GET))
            .query("labelSelector", target.label_selector.unwrap_or_default())
            .query("fieldSelector", target.field_selector.unwrap_or_default())
            .query(
                "limit",
                target.limit.filter(|n| *n > 0).unwrap_or(DEFAULT_PAGE).min(LARGEST_PAGE),
            )
            .query("continue", target.next.unwrap_or_default());
        // A member has turns of its own, and must not hold up the lists of others.
        let turn = address.cluster.member().is_none().then(|| self.scope.plugin.lists.acquire());
        let _turn = OptionFuture::from(turn).await;
        let (_, body) = surface(self.transport.send(&address, request).await?)?;
        let page = surface(Page::parse(&body, Form::whole(Some(&address.kind))))?;
        let items = page.items.iter().map(|object| object.json().into_owned()).collect();
        Ok(Reply::Page { items, next: Some(page.metadata.next).filter(|next| !next.is_empty()) })
    }

    /// The object as it is now, for the host's own decisions. It is a list by name, which the
    /// rights of a watch allow.
    pub(crate) async fn look_up(&self, address: &Address) -> Result<Option<Object>, Refusal> {
        let by_name = FieldSelector::named(address.key.name());
        let request = address.collection(Method::GET).query("fieldSelector", by_name);
        let (_, body) = surface(self.transport.send(address, request).await?)?;
        let page = surface(Page::parse(&body, Form::whole(Some(&address.kind))))?;
        Ok(page.items.into_iter().find(|object| object.key == address.key))
    }
}
