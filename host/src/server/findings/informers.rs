//! The findings about clusters and their informers.

use std::collections::BTreeMap;

use berth_model::status::{Contact, InformerState, InformerStatus, Reason, Snapshot};

use super::{Finding, Severity};

/// One finding for all informers that share a cause: a cluster that is down is one, not hundreds.
pub fn of_all(snapshot: &Snapshot) -> impl Iterator<Item = Finding> {
    let mut causes = BTreeMap::new();
    for member in &snapshot.members {
        let subject = format!("member {}", member.name);
        let finding = match (&member.error, &member.contact) {
            (Some(error), _) => {
                Finding::new(&subject, "InvalidKubeconfig", Some(error), KUBECONFIG_REMEDY)
            }
            (None, Contact::Fails(reason, message)) => {
                let remedy = match reason {
                    Reason::InvalidKubeconfig => KUBECONFIG_REMEDY,
                    Reason::Unauthorized => UNAUTHORIZED_REMEDY,
                    _ => UNREACHABLE_REMEDY,
                };
                Finding::new(&subject, &format!("{reason:?}"), Some(message), remedy)
                    .only_a_warning(true)
            }
            (None, Contact::Unchecked | Contact::Answers) => continue,
        };
        causes.insert((true, subject, finding.reason.clone()), finding);
    }
    // Those that are still synced come last, so that they speak for no cause that has stopped others.
    let stopped = snapshot.informers.iter().filter_map(|it| Some((it, lasting_trouble(it)?)));
    let at_risk = snapshot.informers.iter().filter_map(|it| Some((it, it.risk()?)));
    for (informer, reason) in stopped.chain(at_risk) {
        let is_synced = informer.state == InformerState::Synced;
        let whole_cluster = matches!(
            informer.reason,
            None | Some(Reason::Unreachable | Reason::Unauthorized | Reason::InvalidKubeconfig)
        );
        let subject = match &informer.member {
            _ if !whole_cluster => informer.check.clone(),
            Some(member) => format!("member {member}"),
            None => "cluster".into(),
        };
        let cause = (informer.member.is_some(), subject.clone(), reason.clone());
        let finding = causes.entry(cause).or_insert_with(|| {
            let remedy = informer_remedy(informer) + if is_synced { STILL_SYNCED } else { "" };
            Finding::new(&subject, &reason, informer.message.as_ref(), &remedy).only_a_warning(true)
        });
        if !informer.optional && !is_synced {
            finding.severity = Severity::Error;
        }
        finding.plugins.extend(informer.subscribers.iter().cloned());
    }
    causes.into_values()
}

pub fn lasting_trouble(informer: &InformerStatus) -> Option<String> {
    match (informer.state, informer.reason) {
        (InformerState::Pending | InformerState::Stale, Some(reason)) => {
            Some(format!("{reason:?}"))
        }
        (InformerState::Stale, None) => Some("Stale".into()),
        _ => None,
    }
}

const KUBECONFIG_REMEDY: &str =
    "Mend the kubeconfig or its credential helper. No restart is needed.";
const UNAUTHORIZED_REMEDY: &str =
    "The API server refuses the credentials: renew the token or the certificate.";
const UNREACHABLE_REMEDY: &str =
    "Check that the API server is up, then its address, its CA and network policies.";
const STILL_SYNCED: &str = " Plugins go on with what is cached, until that is stale.";

fn informer_remedy(informer: &InformerStatus) -> String {
    let InformerStatus { resource, api_version, .. } = informer;
    match informer.reason {
        Some(Reason::KindNotServed) => {
            format!(
                "Install the CRD that serves {resource} in {api_version}. No restart is needed."
            )
        }
        Some(Reason::Forbidden) => {
            let place = informer.namespace.as_ref().map(|name| format!("namespace {name}"));
            let place = place.unwrap_or_else(|| "the whole cluster".into());
            format!(
                "Grant list and watch on {resource} ({api_version}) in {place}. \
                 `berth rbac DIR` prints the rules."
            )
        }
        Some(Reason::Unauthorized) => UNAUTHORIZED_REMEDY.into(),
        Some(Reason::Unreachable) => UNREACHABLE_REMEDY.into(),
        Some(Reason::ApiUnavailable) => format!(
            "The server for {api_version} is down or overloaded: see `kubectl get apiservices`."
        ),
        Some(Reason::ListFailed) => {
            "Check the kind's conversion webhook, and that it supports the watch's selectors."
                .into()
        }
        Some(Reason::WatchNotSupported) => format!(
            "{resource} cannot be cached: have the plugin read it live, with `get` or `list` \
             among its writes, and not watch it."
        ),
        Some(Reason::InvalidKubeconfig) => KUBECONFIG_REMEDY.into(),
        Some(Reason::CacheTooLarge) => {
            "Raise the limit that the message names, or have the plugin watch less. It tries again \
             by itself."
                .into()
        }
        Some(Reason::TooManyWatches) => {
            "Raise the host's hard limit on open files, or let it reach the API server over \
             HTTP/2, where watches share connections."
                .into()
        }
        Some(Reason::Unknown) => "Mend what the message names.".into(),
        None => "Watches are silent or slow: check the API server and any proxy before it.".into(),
    }
}
