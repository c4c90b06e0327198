//! Who answers an AdmissionReview, and when.

use std::sync::Arc;
use std::time::Duration;

use berth_engine::Mode;
use berth_model::key::Key;
use berth_model::text;
use berth_model::webhook::admission::{Request, Verdict};
use berth_model::webhook::{Path, Webhook};
use http::StatusCode;

use super::{Rejection, Review};
use crate::context::Context;
use crate::lifecycle::{Stage, State};

/// While a plugin has been loading or syncing for less than this, a request waits for it. Later it
/// fails at once, as waiting would only slow the cluster down.
const YOUTH: Duration = Duration::from_secs(10);
/// How far this replica's watches may be behind those of the API server.
const LAG: Duration = Duration::from_secs(1);

pub async fn answer(review: &mut Review<'_>, text: &str) -> Result<String, Rejection> {
    let request =
        Request::parse(text).map_err(|error| Rejection::new(StatusCode::BAD_REQUEST, error))?;
    let Path { plugin, name, .. } = review.path;
    loop {
        let state = review.plugin();
        let patience = match state.as_ref().is_some_and(is_young) {
            true => review.timeout / 2,
            false => Duration::ZERO,
        };
        let versions = Vec::from_iter(
            state
                .iter()
                .flat_map(|it| [it.running.clone(), it.previous.clone(), it.syncing()])
                .flatten(),
        );
        let named = Vec::from_iter(
            versions.iter().filter_map(|it| Some((it, webhook_at(it, review.path)?))),
        );
        if !named.is_empty() {
            review.count();
        }
        let matching = Vec::from_iter(named.iter().filter(|(context, webhook)| {
            request.is_for(webhook) && is_in_reach(review, context, &request)
        }));
        let found = matching
            .iter()
            .find(|(_, webhook)| webhook.reach.kind.version() == request.resource.version);
        let is_running = versions.first().is_some_and(|it| {
            !matches!(it.plugin.set.gate.mode(), Mode::Candidate | Mode::Stopped)
        });

        let Some((context, webhook)) = found else {
            let was_registered = review
                .supervisor
                .host
                .webhooks
                .as_ref()
                .is_some_and(|it| it.was_registered(review.path));
            if state.is_some() && !is_running {
                review
                    .wait(
                        patience,
                        Rejection::unavailable(format!("the plugin {plugin} is not running")),
                    )
                    .await?;
            } else if !matching.is_empty() {
                let message = format!(
                    "the plugin {plugin} takes another version than {}",
                    text::clip(&request.resource.version, 63)
                );
                review.wait(LAG, Rejection::unavailable(message)).await?;
            } else if named.is_empty() && !was_registered {
                let message = format!("no plugin declares the webhook {}", review.path);
                review.wait(LAG, Rejection::new(StatusCode::NOT_FOUND, message)).await?;
            } else {
                // The registration is behind this replica, or ahead of it.
                let warning = format!(
                    "the webhook {name} of {plugin} was not called, as it is not declared for this request"
                );
                return Ok(request.response(&Verdict::warning(warning), ""));
            }
            continue;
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
        Err(closed @ berth_engine::Closed::Replaced) => {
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

fn webhook_at<'a>(context: &'a Arc<Context>, path: &Path) -> Option<&'a Webhook> {
    context
        .plugin
        .set
        .descriptor
        .webhooks
        .iter()
        .find(|it| it.name == path.name && it.purpose == path.purpose)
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
