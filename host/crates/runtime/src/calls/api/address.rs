//! From what a plugin asks for to a URL that it is allowed.

use std::fmt;
use std::sync::Arc;

use berth_engine::{self, Child};
use berth_kube::cluster::{Cluster, Request};
use berth_model::call::CallError;
use berth_model::descriptor::{Verb, Write};
use berth_model::key::Key;
use berth_model::kind::Kind;
use berth_model::protocol::Target;
use berth_model::{grant, name};
use http::Method;
use serde_json::Value;

use crate::calls::invocation::{Invocation, Note};

/// Every part has been checked.
#[derive(Clone)]
pub struct Address {
    pub cluster: Arc<Cluster>,
    pub kind: Kind,
    /// Its name is empty for a list, and for a creation under a generated name.
    pub key: Key,
    /// Empty for the object itself.
    pub subresource: String,
}

/// The same for all versions and subresources of one object.
pub fn id(member: Option<&str>, group: &str, kind: &str, key: &Key) -> u64 {
    berth_engine::hash((member, group, kind, key))
}

impl Address {
    pub fn of(child: &Child) -> Self {
        let (cluster, kind) = (child.informer.cluster.clone(), child.informer.spec.kind.clone());
        Self { cluster, kind, key: child.object.key.clone(), subresource: String::new() }
    }

    pub fn collection(&self, method: Method) -> Request {
        Request::new(method, self.kind.collection(self.key.namespace()))
    }

    pub fn request(&self, method: Method) -> Request {
        self.collection(method).segment(self.key.name()).segment(&self.subresource)
    }

    pub fn id(&self) -> u64 {
        id(self.cluster.member(), self.kind.group(), self.kind.kind(), &self.key)
    }

    /// What a plugin would call it.
    pub fn target(&self) -> Target {
        Target {
            api_version: self.kind.api_version().to_owned(),
            kind: self.kind.kind().to_owned(),
            namespace: Some(self.key.namespace().to_owned()),
            name: Some(self.key.name().to_owned()),
            member: self.cluster.member().map(str::to_owned),
            ..Target::default()
        }
    }

    /// Whether requests and replies have the object's own shape.
    pub fn is_whole(&self) -> bool {
        matches!(self.subresource.as_str(), "" | "status")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(member) = self.cluster.member() {
            write!(f, "{member}: ")?;
        }
        write!(f, "{} {}", self.kind.kind(), self.key)?;
        if self.subresource.is_empty() { Ok(()) } else { write!(f, " {}", self.subresource) }
    }
}

/// Fills in the target's namespace and name from the body, which may name no other object.
pub fn agree(target: &mut Target, body: &Value) -> Result<(), CallError> {
    let differs = |field: &str, stated: &Value, called: &str| {
        let message = format!("the body's {field} is {stated}, but the call is for {called:?}");
        Err(CallError::not_granted(message))
    };
    if target.subresource.as_deref().is_none_or(|subresource| subresource == "status") {
        for (field, called) in [("apiVersion", &target.api_version), ("kind", &target.kind)] {
            if !body[field].is_null() && body[field] != **called {
                return differs(field, &body[field], called);
            }
        }
    }
    for (field, called) in [("namespace", &mut target.namespace), ("name", &mut target.name)] {
        called.take_if(|called| called.is_empty());
        match (&body["metadata"][field], &*called) {
            (Value::Null, _) => {}
            (Value::String(stated), _) if stated.is_empty() => {}
            (Value::String(stated), None) => *called = Some(stated.clone()),
            (stated, Some(called)) if stated == called => {}
            (stated, called) => {
                return differs(field, stated, called.as_deref().unwrap_or_default());
            }
        }
    }
    Ok(())
}

impl Invocation {
    /// Checks `target` against the descriptor and the settings, before any request is made.
    pub(super) async fn address(
        &self,
        target: &Target,
        verbs: &[Verb],
        note: &mut Note,
    ) -> Result<Address, CallError> {
        let namespace = target.namespace.as_deref().unwrap_or_default();
        let name = target.name.as_deref().unwrap_or_default();
        let subresource = target.subresource.clone().unwrap_or_default();
        note.subject = format!("{} {}", target.kind, Key::new(namespace, name));
        if !(namespace.is_empty() || name::is_dns_label(namespace))
            || !(name.is_empty() || name::is_path_segment(name))
        {
            return Err(CallError::not_granted(format!("{:?} is not a valid name", note.subject)));
        }
        let may_lack_name =
            matches!(verbs, [Verb::List] | [Verb::Create]) && subresource.is_empty();
        if name.is_empty() && !may_lack_name {
            return Err(CallError::bad_request(format!("the {} needs a name", target.kind)));
        }
        let mut kinds = Vec::new();
        for verb in verbs {
            kinds.push(&self.authorise(target, *verb, namespace)?.reach.kind);
        }
        let kind = kinds[0].clone();
        if kinds.iter().any(|other| **other != kind) {
            return Err(CallError::not_declared(format!(
                "{} is declared as two resources",
                target.kind
            )));
        }
        let cluster = match &target.member {
            None => self.set.environment.cluster.clone(),
            Some(member) => self.member_cluster(member)?,
        };
        let address = Address { cluster, kind, key: Key::new(namespace, name), subresource };
        note.subject = address.to_string();
        self.check_scope(&address, target, verbs).await?;
        Ok(address)
    }

    /// Whether the plugin has declared, and is granted, `verb` for an object that the host found.
    pub(super) fn may(&self, verb: Verb, address: &Address) -> bool {
        self.authorise(&address.target(), verb, address.key.namespace()).is_ok()
    }

    fn authorise(&self, target: &Target, verb: Verb, namespace: &str) -> Result<&Write, CallError> {
        let (settings, Target { api_version, kind, subresource, .. }) =
            (&self.set.settings, target);
        let mut declared = (self.set.descriptor.writes.iter())
            .filter(|write| write.reach.kind.is(api_version, kind) && write.verbs.contains(&verb))
            .filter(|w| w.subresource == *subresource && w.reach.members == target.member.is_some())
            .peekable();
        if declared.peek().is_none() {
            let part = subresource
                .as_ref()
                .map(|part| format!(", subresource {part},"))
                .unwrap_or_default();
            let place = if target.member.is_some() { " for members" } else { "" };
            let verb = verb.as_str();
            return Err(CallError::not_declared(format!(
                "declare the verb {verb} on {api_version} {kind}{part}{place} among the writes in describe"
            )));
        }
        let within =
            |allowed: &[String]| allowed.is_empty() || allowed.iter().any(|n| n == namespace);
        let granted = namespace.is_empty() || within(&settings.namespaces);
        let entry =
            declared.find(|write| granted && within(grant::namespaces(&write.reach, settings)));
        entry.ok_or_else(|| match (namespace, granted) {
            ("", _) => CallError::not_granted(format!(
                "{kind} is allowed only in certain namespaces; name one, or declare it clusterScoped"
            )),
            (_, false) => CallError::not_granted(format!("{namespace:?} is not among the plugin's namespaces")),
            (_, true) => CallError::not_declared(format!("declare the namespace {namespace:?} for {kind}")),
        })
    }

    /// The descriptor's word on scope counts only if the server agrees.
    async fn check_scope(
        &self,
        address: &Address,
        target: &Target,
        verbs: &[Verb],
    ) -> Result<(), CallError> {
        let namespaced = address.cluster.resolve_in_turn(&address.kind).await?.namespaced;
        let kind = &target.kind;
        match (namespaced, address.key.namespace()) {
            (true, "") if verbs != [Verb::List] => {
                Err(CallError::bad_request(format!("a {kind} needs a namespace")))
            }
            (true, "") if !self.set.settings.namespaces.is_empty() => Err(CallError::not_granted(
                format!("name one of the plugin's namespaces to list {kind} in"),
            )),
            (true, _) | (false, "") => Ok(()),
            (false, _) => Err(CallError::bad_request(format!("a {kind} has no namespace"))),
        }
    }

    /// Subscribes the key, so that it is woken when a member that refuses it is back.
    fn member_cluster(&self, name: &str) -> Result<Arc<Cluster>, CallError> {
        self.require_members()?;
        self.subscribe(berth_engine::Read::Members);
        let cluster = self.set.member(name).map(|member| member.cluster);
        cluster.ok_or_else(|| CallError::not_synced(format!("there is no member {name:?}")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_body_may_complete_the_target_but_not_contradict_it() {
        let agreed = |body: Value| {
            let (api_version, kind, name) = ("v1".into(), "Pod".into(), Some("a".into()));
            let mut target = Target { api_version, kind, name, ..Target::default() };
            agree(&mut target, &body).map(|()| target.namespace)
        };
        assert_eq!(agreed(json!({"metadata": {"namespace": "n"}})), Ok(Some("n".into())));
        for body in [
            json!({"kind": "Secret"}),
            json!({"metadata": {"name": "b"}}),
            json!({"metadata": {"namespace": 1}}),
        ] {
            assert!(agreed(body).unwrap_err().is_denial());
        }
    }
}
