//! Informers list with the host's rights. A plugin with a service account reads their stores only
//! while that account could list and watch the same.

use std::sync::Arc;
use std::time::Duration;

use berth_kube::cluster::{Failure, Request};
use berth_kube::informer::Spec;
use berth_system::pace;
use http::Method;
use serde_json::{Value, json};

use crate::reads::{Read, Source};
use crate::set::ControllerSet;
use crate::view::View;

const WHILE_ALLOWED: Duration = Duration::from_secs(15);
const WHILE_DENIED: Duration = Duration::from_secs(3);

/// Never resolves if the plugin has a service account.
pub(crate) async fn recheck(set: Arc<ControllerSet>) {
    let Some(account) = &set.settings.service_account else { return };
    let mut changes = set.gate.changes();
    while !set.confinement.is_resolved() {
        changes.next().await;
    }
    loop {
        let review = review(&set, &account.user()).await;
        let asked = review.as_ref().err().and_then(|failure| failure.retry_after);
        let denial = match review {
            Ok(denial) => denial,
            // An outage changes no rights, and closes the gate by staleness.
            Err(failure) if failure.code != Some(403) && set.gate.rights().is_ok() => None,
            Err(failure) => Some(failure.message),
        };
        let denied = denial.is_some() || set.views.iter().any(|view| view.denial().is_some());
        let pause = if denied { WHILE_DENIED } else { WHILE_ALLOWED };
        set.gate.set_denial(denial);
        tokio::time::sleep(pace::jitter(pause).max(asked.unwrap_or_default())).await;
    }
}

/// Notes the denials of optional watches, and gives that of a required one.
async fn review(set: &ControllerSet, user: &str) -> Result<Option<String>, Failure> {
    for (position, view) in set.views.iter().enumerate() {
        if view.watch.reach.members {
            continue;
        }
        let denial = loop {
            let namespaces = set.confinement.admitted();
            let denial = denial(set, view.specs(&namespaces), Some(user)).await?;
            // It must not lift what was found of a namespace that has joined meanwhile.
            if !view.watch.optional || denial.is_some() || namespaces == set.confinement.admitted()
            {
                break denial;
            }
        };
        if !view.watch.optional && denial.is_some() {
            return Ok(denial);
        }
        if std::mem::replace(&mut *view.denial.lock(), denial.clone()) != denial {
            let state = Read::State(Source::new(position, None));
            for controller in &set.controllers {
                controller.update(|tracker, now| tracker.wake_readers(state, now));
            }
        }
    }
    Ok(None)
}

/// Fails unless the plugin's service account, if it has one, may read what `view` is to hold.
pub(crate) async fn require(set: &ControllerSet, view: &View) -> Result<(), String> {
    let Some(account) = &set.settings.service_account else { return Ok(()) };
    loop {
        let namespaces = set.confinement.admitted();
        let found = denial(set, view.specs(&namespaces), Some(&account.user())).await;
        match found.map_err(|failure| failure.message)? {
            Some(denial) => return Err(format!("its serviceAccount is refused: {denial}")),
            None if namespaces == set.confinement.admitted() => return Ok(()),
            None => {}
        }
    }
}

/// Why `user`, or without one the host, may not read the required watches in one namespace.
pub(crate) async fn denial_in(
    set: &ControllerSet,
    namespace: &str,
    user: Option<&str>,
) -> Result<Option<String>, Failure> {
    let required = set.views.iter().filter(|view| view.watch.is_required());
    let specs = required.flat_map(|view| view.specs(&[namespace.to_owned()]));
    denial(set, specs.filter(|spec| spec.namespace == namespace).collect(), user).await
}

/// For each optional watch, why the plugin's service account may not read it in `namespaces`.
pub(crate) async fn optional_denials<'a>(
    set: &'a ControllerSet,
    namespaces: &[String],
) -> Vec<(&'a View, String)> {
    let (mut denials, Some(account)) = (Vec::new(), &set.settings.service_account) else {
        return Vec::new();
    };
    for view in set.views.iter().filter(|view| view.watch.optional && !view.watch.reach.members) {
        let found = denial(set, view.specs(namespaces), Some(&account.user())).await;
        denials.extend(found.unwrap_or_else(|failure| Some(failure.message)).map(|it| (view, it)));
    }
    denials
}

async fn denial(
    set: &ControllerSet,
    specs: Vec<Spec>,
    user: Option<&str>,
) -> Result<Option<String>, Failure> {
    for spec in specs {
        for verb in ["list", "watch"] {
            let review = json!({"spec": {"resourceAttributes": {
                "verb": verb, "group": spec.kind.group(), "resource": spec.kind.resource(),
                "namespace": spec.namespace, "name": spec.fields.name(),
            }}});
            let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
            let request = Request::new(Method::POST, path.into()).json(&review);
            let request = request.user(user.map(str::to_owned)).timeout(WHILE_ALLOWED);
            let answer: Value = set.environment.cluster.fetch(&request).await?;
            if answer["status"]["allowed"] != true {
                let place = match spec.namespace.as_str() {
                    "" => "across the cluster".to_owned(),
                    namespace => format!("in the namespace {namespace}"),
                };
                return Ok(Some(format!("it may not {verb} {} {place}", spec.kind.qualified())));
            }
        }
    }
    Ok(None)
}
