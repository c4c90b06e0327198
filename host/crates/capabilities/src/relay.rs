//! Requests that a Kubernetes client in the plugin has made. They are held to its role and its
//! settings, and otherwise reach the server as they are.

use std::sync::Arc;

use berth_engine::Effect;
use berth_kube::cluster::Request;
use berth_model::call::{CallError, Message, Refusal, Reply};
use berth_model::descriptor::Verb;
use berth_model::key::Key;
use berth_model::kind::Kind;
use berth_model::request::{APPLY, Asked, Attributes, Head, authorise};
use berth_model::{apply, child, name};
use futures_util::future::OptionFuture;
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::check_namespace;
use crate::address::Address;
use crate::body::{decode, object_body};
use crate::reader::Reader;
use crate::scope::Scope;
use crate::steps::Note;
use crate::transport::Answer;
use crate::writer::Writer;

/// To create their kinds is to ask a question.
const REVIEW_GROUPS: [&str; 2] = ["authentication.k8s.io", "authorization.k8s.io"];

pub struct Relay {
    pub(crate) scope: Arc<Scope>,
    pub(crate) reader: Reader,
    pub(crate) writer: Arc<Writer>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Identified {
    metadata: Identity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Identity {
    name: String,
    uid: String,
}

impl Relay {
    pub async fn request(&self, message: Message, note: &mut Note) -> Result<Reply, Refusal> {
        let head: Head = decode("head", &message.head)?;
        let answer = match head.asked(&self.scope.set.plugin)? {
            Asked::Discovery => {
                note.subject.clone_from(&head.path);
                self.discover(&head).await?
            }
            Asked::Resource(asked) => {
                let (verb, key) = (asked.verb.as_str(), Key::new(asked.namespace, asked.name));
                note.subject = format!("{verb} {} {key}", asked.resource.qualified());
                self.send(&head, &asked, message.body, note).await?
            }
        };
        let (status, body) = match answer {
            Ok(answer) => answer,
            Err(failure) => {
                let Some(code) = failure.code else { Err(CallError::from(failure))? };
                note.refusal = Some(failure.reason.clone());
                (code, failure.to_status().to_string().into_bytes())
            }
        };
        Ok(Reply::Http(Message { head: json!({"status": status}).to_string(), body }))
    }

    async fn discover(&self, head: &Head) -> Result<Answer, Refusal> {
        let cluster = self.scope.set.environment.cluster.clone();
        let kind = Kind::new("v1", "APIResourceList", None).expect("it is a valid kind");
        let address = Address { cluster, kind, key: Key::default(), subresource: String::new() };
        self.reader.transport.send(&address, Request::get(head.path.clone())).await
    }

    async fn send(
        &self,
        head: &Head,
        asked: &Attributes<'_>,
        mut body: Vec<u8>,
        note: &mut Note,
    ) -> Result<Answer, Refusal> {
        let Attributes { verb, ref resource, namespace, name, subresource, .. } = *asked;
        let set = &self.scope.set;
        let selected = head.selected_name().filter(|_| verb == Verb::List);
        let named = selected.as_deref().unwrap_or(name);
        authorise(&set.descriptor.role, verb.as_str(), (resource, subresource), named)?;
        let is_read = matches!(verb, Verb::Get | Verb::List)
            || (verb == Verb::Create && REVIEW_GROUPS.contains(&resource.group()));
        if !is_read && self.scope.is_read_only() {
            let message = format!("a webhook or a standby may not {} anything", verb.as_str());
            Err(CallError::not_granted(message))?;
        }
        let cluster = set.environment.cluster.clone();
        let (kind, namespaced) = match cluster.kind_of(resource).await {
            Ok(served) => served,
            Err(failure) => return Ok(Err(failure)),
        };
        self.check_scope(asked, &kind, namespaced)?;
        let (key, subresource) = (Key::new(namespace, name), subresource.to_owned());
        let mut address = Address { cluster, kind, key, subresource };
        let method = Method::from_bytes(head.method.as_bytes()).expect("it was checked");
        let mut request = address.request(method);
        for (name, value) in &head.query {
            let is_ours = name == "dryRun" && self.scope.is_dry_run();
            request = request.query(name, if is_ours { "" } else { value });
        }
        let mut is_dry_run = head.query.get("dryRun").is_some_and(|it| !it.is_empty());
        match verb {
            Verb::Get | Verb::List => {}
            Verb::Delete | Verb::DeleteCollection => {
                body = self.delete_options(body, &mut is_dry_run)?
            }
            _ if head.query.get("fieldManager").is_some_and(|it| !it.is_empty()) => {}
            _ => request = request.query("fieldManager", child::field_manager(&set.plugin)),
        }
        if verb == Verb::Create && name.is_empty() {
            let stated =
                serde_json::from_slice::<Identified>(&body).unwrap_or_default().metadata.name;
            address.key =
                Key::new(namespace, if name::is_path_segment(&stated) { &stated } else { "" });
        }
        note.subject = format!("{} {address}", verb.as_str());
        if verb == Verb::Update || asked.content_type == APPLY {
            body = self.keep_from_creating(&address, asked, body).await?;
        }
        let is_held = verb == Verb::DeleteCollection && waits_for_dependants(head, &body);
        if !body.is_empty() {
            request = request.body(asked.content_type, body);
        }

        if is_read || (is_dry_run && !self.scope.is_dry_run()) {
            let turn = (verb == Verb::List).then(|| self.scope.plugin.lists.acquire());
            let _turn = OptionFuture::from(turn).await;
            return self.reader.transport.send(&address, request).await;
        }
        let effect = match verb {
            Verb::DeleteCollection => {
                return self.writer.send_to_collection(&address, request, is_held).await;
            }
            Verb::Delete => Effect::Deleted,
            _ => Effect::Unknown,
        };
        let sent = self.writer.exchange(&address, request, effect, None).await?;
        Ok(sent.map(|sent| (sent.code, sent.body)))
    }

    fn check_scope(
        &self,
        asked: &Attributes<'_>,
        kind: &Kind,
        namespaced: bool,
    ) -> Result<(), CallError> {
        match (namespaced, asked.namespace, asked.verb) {
            (true, "", Verb::List) if self.scope.set.settings.is_confined() => {
                let kind = kind.kind();
                Err(CallError::not_granted(format!(
                    "name one of the plugin's namespaces to list {kind} in"
                )))
            }
            (true, "", Verb::List) => Ok(()),
            (false, "", _) => self.scope.require_cluster_scope(kind),
            (_, namespace, _) => {
                check_namespace(kind.kind(), namespaced, namespace)?;
                self.scope.require_namespace(namespace)
            }
        }
    }

    /// With a body, the server takes no options from the URL.
    fn delete_options(&self, body: Vec<u8>, is_dry_run: &mut bool) -> Result<Vec<u8>, CallError> {
        let text =
            String::from_utf8(body).map_err(|_| CallError::bad_request("the body is not JSON"))?;
        let mut options: serde_json::Map<String, Value> =
            if text.is_empty() { Default::default() } else { decode("body", &text)? };
        if text.is_empty() && !self.scope.is_dry_run() {
            return Ok(Vec::new());
        }
        *is_dry_run = options.get("dryRun").is_some_and(|it| !it[0].is_null());
        if self.scope.is_dry_run() {
            options.insert("dryRun".into(), json!(["All"]));
        }
        Ok(Value::Object(options).to_string().into_bytes())
    }

    /// An update and an apply can create, if the sender may. The sender is often the host, which may
    /// do more than the role allows, so they are then tied to a UID.
    async fn keep_from_creating(
        &self,
        address: &Address,
        asked: &Attributes<'_>,
        body: Vec<u8>,
    ) -> Result<Vec<u8>, Refusal> {
        let role = &self.scope.set.descriptor.role;
        let may_create = authorise(role, "create", (&address.kind, ""), asked.name);
        let Some(refusal) = may_create.err().filter(|_| asked.subresource.is_empty()) else {
            return Ok(body);
        };
        let mut object = object_body(str::from_utf8(&body).map_err(|_| refusal.clone())?)?;
        if object["metadata"]["uid"].as_str().is_none_or(str::is_empty) {
            let found = self.reader.transport.send(address, address.request(Method::GET)).await?;
            let found =
                found.ok().and_then(|(_, it)| serde_json::from_slice::<Identified>(&it).ok());
            let cached = || Some(self.writer.latest(address)?.uid.into());
            let uid = found.map(|it| it.metadata.uid).or_else(cached).filter(|it| !it.is_empty());
            object["metadata"]["uid"] = uid.ok_or(refusal)?.into();
        }
        let text =
            if asked.content_type == APPLY { apply::encode(&object) } else { object.to_string() };
        Ok(text.into_bytes())
    }
}

/// Whether a deletion's options have the garbage collector hold its objects.
fn waits_for_dependants(head: &Head, body: &[u8]) -> bool {
    let options = serde_json::from_slice(body).unwrap_or_else(|_| json!(head.query));
    matches!(options["propagationPolicy"].as_str(), Some("Foreground" | "Orphan"))
        || [json!(true), json!("true")].contains(&options["orphanDependents"])
}
