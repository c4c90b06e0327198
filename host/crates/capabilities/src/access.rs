//! From what a plugin asks for to an address that it has declared and is granted.

use std::sync::Arc;

use berth_engine::Read;
use berth_kube::cluster::Cluster;
use berth_model::call::CallError;
use berth_model::descriptor::{Reach, Verb, Write};
use berth_model::key::Key;
use berth_model::name;
use berth_model::protocol::Target;

use crate::address::Address;
use crate::scope::Scope;
use crate::steps::Note;

/// Checks `target` against the descriptor and the settings, before any request is made.
pub async fn address(
    scope: &Scope,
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
    let may_lack_name = matches!(verbs, [Verb::List | Verb::Create | Verb::DeleteCollection])
        && subresource.is_empty();
    if name.is_empty() && !may_lack_name {
        return Err(CallError::bad_request(format!("the {} needs a name", target.kind)));
    }
    let mut kinds = Vec::new();
    for verb in verbs {
        kinds.push(&authorise(scope, target, *verb, namespace)?.reach.kind);
    }
    let kind = kinds[0].clone();
    if kinds.iter().any(|other| **other != kind) {
        return Err(CallError::not_declared(format!(
            "{} is declared as two resources",
            target.kind
        )));
    }
    let cluster = match &target.member {
        None => scope.set.environment.cluster.clone(),
        Some(member) => member_cluster(scope, member)?,
    };
    let address = Address { cluster, kind, key: Key::new(namespace, name), subresource };
    note.subject = address.to_string();
    check_scope(scope, &address, target, verbs).await?;
    Ok(address)
}

/// Whether the plugin has declared, and is granted, `verb` for an object that the host found.
pub fn may(scope: &Scope, verb: Verb, address: &Address) -> bool {
    authorise(scope, &address.target(), verb, address.key.namespace()).is_ok()
}

fn authorise<'a>(
    scope: &'a Scope,
    target: &Target,
    verb: Verb,
    namespace: &str,
) -> Result<&'a Write, CallError> {
    let (settings, Target { api_version, kind, subresource, .. }) = (&scope.set.settings, target);
    let mut declared = (scope.set.descriptor.writes.iter())
        .filter(|write| write.reach.kind.is(api_version, kind) && write.verbs.contains(&verb))
        .filter(|w| w.subresource == *subresource && w.reach.members == target.member.is_some())
        .peekable();
    if declared.peek().is_none() {
        let part =
            subresource.as_ref().map(|part| format!(", subresource {part},")).unwrap_or_default();
        let place = if target.member.is_some() { " for members" } else { "" };
        let verb = verb.as_str();
        return Err(CallError::not_declared(format!(
            "declare the verb {verb} on {api_version} {kind}{part}{place} among the writes in describe"
        )));
    }
    scope.require_namespace(namespace)?;
    let reaches = |Reach { namespaces, cluster_scoped, .. }: &Reach| match namespace {
        "" => namespaces.is_empty() && (*cluster_scoped || !settings.is_confined()),
        _ => namespaces.is_empty() || namespaces.iter().any(|it| it == namespace),
    };
    declared.find(|write| reaches(&write.reach)).ok_or_else(|| match namespace {
        "" => CallError::not_granted(format!(
            "{kind} is allowed only in certain namespaces; name one, or declare it clusterScoped"
        )),
        _ => CallError::not_declared(format!("declare the namespace {namespace:?} for {kind}")),
    })
}

/// The descriptor's word on scope counts only if the server agrees.
async fn check_scope(
    scope: &Scope,
    address: &Address,
    target: &Target,
    verbs: &[Verb],
) -> Result<(), CallError> {
    let namespaced = address.cluster.resolve_in_turn(&address.kind).await?.namespaced;
    let (kind, namespace) = (&target.kind, address.key.namespace());
    match namespaced && namespace.is_empty() && verbs == [Verb::List] {
        true if scope.set.settings.is_confined() => Err(CallError::not_granted(format!(
            "name one of the plugin's namespaces to list {kind} in"
        ))),
        true => Ok(()),
        false => check_namespace(kind, namespaced, namespace),
    }
}

/// An object has a namespace exactly if its kind is namespaced.
pub fn check_namespace(kind: &str, namespaced: bool, namespace: &str) -> Result<(), CallError> {
    match (namespaced, namespace) {
        (true, "") => Err(CallError::bad_request(format!("a {kind} needs a namespace"))),
        (true, _) | (false, "") => Ok(()),
        (false, _) => Err(CallError::bad_request(format!("a {kind} has no namespace"))),
    }
}

/// Subscribes the key, so that it is woken when a member that refuses it is back.
fn member_cluster(scope: &Scope, name: &str) -> Result<Arc<Cluster>, CallError> {
    scope.require_members()?;
    scope.subscribe(Read::Members);
    let cluster = scope.set.member(name).map(|member| member.cluster);
    cluster.ok_or_else(|| CallError::not_synced(format!("there is no member {name:?}")))
}
