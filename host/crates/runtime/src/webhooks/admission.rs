//! Who answers an AdmissionReview, and when.

use std::sync::Arc;
use std::time::Duration;

use berth_engine::{Closed, Mode};
use berth_model::key::Key;
use berth_model::text;
use berth_model::webhook::admission::{Request, Verdict};
use berth_model::webhook::{Path, Purpose, Webhook};
use http::StatusCode;

use super::{Rejection, Review};
use crate::context::Context;
use crate::lifecycle::{Stage, State};

/// While a plugin has been loading or syncing for less than this, a request waits for it. Later it
/// fails at once, as waiting would only slow the cluster down.
const YOUTH: Duration = Duration::from_secs(10);
/// How far this replica's watches may be behind those of the API server.
const LAG: Duration = Duration::from_secs(1);

/// What is to be done with a request now.
enum Route<'a> {
    Call(&'a Context, &'a Webhook),
    /// The registration is behind this replica, or ahead of it.
    NotDeclared,
    /// For so long at most.
    Wait(Duration, Rejection),
}

pub async fn answer(review: &mut Review<'_>, text: &str) -> Result<String, Rejection> {
    let request =
        Request::parse(text).map_err(|error| Rejection::new(StatusCode::BAD_REQUEST, error))?;
    let Path { plugin, name, .. } = review.path;
    loop {
        let state = review.plugin();
        let patience =
            if state.as_ref().is_some_and(is_young) { review.timeout / 2 } else { Duration::ZERO };
        let versions = state.map(|it| {
            Vec::from_iter(
                [it.running.clone(), it.previous.clone(), it.syncing()].into_iter().flatten(),
            )
        });
        let (context, webhook) = match route(review, versions.as_deref(), &request, patience) {
            Route::Call(context, webhook) => (context, webhook),
            Route::NotDeclared => {
                let warning = format!(
                    "the webhook {name} of {plugin} was not called, as it is not declared for this request"
                );
                return Ok(request.response(&Verdict::warning(warning), ""));
            }
            Route::Wait(longest, rejection) => {
                review.wait(longest, rejection).await?;
                continue;
            }
        };
        let Some(outcome) = ask(review, context, webhook, &request, patience).await else {
            continue;
        };
        let kind = webhook.reach.kind.kind();
        if !context.plugin.settings().dry_run {
            return outcome.map(|verdict| request.response(&verdict, kind));
        }
        let (words, warnings) = match outcome {
            Ok(verdict) => (verdict.in_words(), verdict.warnings),
            Err(rejection) => (Some(format!("would fail: {}", rejection.message)), Vec::new()),
        };
        let words = words.map(|it| format!("dry run: the webhook {name} of {plugin} {it}"));
        let verdict =
            Verdict { warnings: words.into_iter().chain(warnings).collect(), ..Verdict::default() };
        return Ok(request.response(&verdict, kind));
    }
}

/// `versions` has the running one first, and is absent if there is no such plugin.
fn route<'a>(
    review: &mut Review<'_>,
    versions: Option<&'a [Arc<Context>]>,
    request: &Request,
    patience: Duration,
) -> Route<'a> {
    let (path @ Path { plugin, .. }, all) = (review.path, versions.unwrap_or_default());
    let webhooks = all.iter().flat_map(|context| {
        context.plugin.set.descriptor.webhooks.iter().map(move |it| (&**context, it))
    });
    let webhooks = webhooks.filter(|(_, it)| it.purpose == path.purpose);
    let is_named = webhooks.clone().any(|(_, it)| it.name == path.name);
    let was_registered =
        || review.supervisor.host.webhooks.as_ref().is_some_and(|it| it.was_registered(path));
    let is_known = is_named || was_registered();
    if is_known {
        review.count();
    }
    let covering = webhooks
        .filter(|(context, it)| request.is_for(it) && is_in_reach(review, context, request));
    let mut named = covering.clone().filter(|(_, it)| it.name == path.name);
    let has_version = |(_, it): &(_, &Webhook)| it.reach.kind.version() == request.resource.version;
    if let Some((context, webhook)) = named.clone().find(has_version) {
        return Route::Call(context, webhook);
    }
    let is_running =
        |it: &Arc<Context>| !matches!(it.plugin.set.gate.mode(), Mode::Candidate | Mode::Stopped);
    if versions.is_some() && !all.first().is_some_and(is_running) {
        return Route::Wait(
            patience,
            Rejection::unavailable(format!("the plugin {plugin} is not running")),
        );
    }
    if named.next().is_some() {
        let version = text::clip(&request.resource.version, 63);
        return Route::Wait(
            LAG,
            Rejection::unavailable(format!(
                "the plugin {plugin} takes another version than {version}"
            )),
        );
    }
    if !is_known {
        return Route::Wait(
            LAG,
            Rejection::new(StatusCode::NOT_FOUND, format!("no plugin declares the webhook {path}")),
        );
    }
    // It may have been renamed. Asking a validator twice does no harm.
    let is_always_called = |it: &Webhook| {
        it.namespace_selector.is_empty()
            && it.object_selector.is_empty()
            && it.match_conditions.is_empty()
    };
    let stand_in = covering
        .filter(has_version)
        .find(|(_, it)| it.purpose == Purpose::Validating && is_always_called(it));
    stand_in.map_or(Route::NotDeclared, |(context, webhook)| Route::Call(context, webhook))
}

/// None if it is to be tried again.
async fn ask(
    review: &Review<'_>,
    context: &Context,
    webhook: &Webhook,
    request: &Request,
    patience: Duration,
) -> Option<Result<Verdict, Rejection>> {
    let wait = async |longest, cause: &str| {
        let message = format!("the plugin {} is not ready: {cause}", review.path.plugin);
        review.wait(longest, Rejection::unavailable(message)).await.err().map(Err)
    };
    let Some(_serving) = review.enter(context) else { return wait(LAG, "it is stopping").await };
    match context.may_admit(webhook) {
        Err(closed @ Closed::Replaced) => {
            return wait(patience.max(LAG), &closed.to_string()).await;
        }
        Err(closed) => return wait(patience, &closed.to_string()).await,
        Ok(()) => {}
    }
    if !webhook.reach.cluster_scoped && !context.plugin.set.confinement.admits(&request.namespace) {
        return wait(2 * LAG, "it has not synced this namespace").await;
    }
    let key = Key::new(&request.namespace, &request.name);
    let Some(verdict) =
        review.call(context, &text::clip(key.as_str(), 400), context.admit(webhook, request)).await
    else {
        return wait(review.timeout, "its gate closed").await;
    };
    review
        .ticket
        .iter()
        .zip(&verdict)
        .for_each(|(ticket, verdict)| ticket.succeed(verdict.denial.is_none()));
    Some(verdict)
}

/// A configuration can be edited, so the host itself keeps from a plugin what it may not see.
fn is_in_reach(review: &Review<'_>, context: &Context, request: &Request) -> bool {
    let (settings, namespace) = (context.plugin.settings(), &request.namespace);
    let mut spared =
        review.supervisor.host.webhooks.iter().flat_map(|it| it.identity().spared(settings));
    namespace.is_empty()
        || ((settings.namespaces.is_empty() || settings.namespaces.contains(namespace))
            && !spared.any(|it| it == namespace))
}

/// Whether what keeps it from answering may soon be over.
fn is_young(state: &State) -> bool {
    let candidate = state
        .candidate
        .iter()
        .filter(|it| state.is_falling_back || !matches!(it.stage, Stage::Refused(_)));
    let mut times = candidate.map(|it| it.since).chain(state.running.iter().map(|it| it.started));
    (state.running.is_none() && state.candidate.is_none())
        || times.any(|since| since.elapsed() < YOUTH)
}
