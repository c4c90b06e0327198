//! Who answers a ConversionReview. It waits for no cache, no Lease and no hand-over.

use std::sync::Arc;
use std::time::Duration;

use berth_model::text;
use berth_model::webhook::conversion::Request;
use berth_model::webhook::{Conversion, Path};
use http::StatusCode;

use super::{Rejection, Review};
use crate::context::Context;
use crate::lifecycle::Stage;

/// Another replica may have applied a CRD whose release is yet to come here.
const LAG: Duration = Duration::from_secs(2);

pub async fn answer(review: &mut Review<'_>, text: &str) -> Result<String, Rejection> {
    let request =
        Request::parse(text).map_err(|error| Rejection::new(StatusCode::BAD_REQUEST, error))?;
    let Path { plugin, name, .. } = review.path;
    loop {
        let state = review.plugin();
        let versions = Vec::from_iter(
            state.iter().flat_map(|it| [it.running.clone(), it.syncing()]).flatten(),
        );
        let named =
            Vec::from_iter(versions.iter().filter_map(|it| Some((it, conversion_of(it, name)?))));
        if !named.is_empty() {
            review.count();
        }
        for (context, conversion) in
            named.iter().filter(|(_, it)| request.versions().all(|version| it.knows(version)))
        {
            let Some(_serving) = review.enter(context) else { continue };
            if let Some(converted) =
                review.call(context, "", context.convert(conversion, &request)).await
            {
                let response = request.response(&converted?);
                review.ticket.iter().for_each(|ticket| ticket.succeed(true));
                return Ok(response);
            }
        }
        // No failure policy stands in for it, so a module that is being compiled is waited for.
        let is_loading = state.is_some_and(|state| match &state.candidate {
            Some(candidate) => state.is_falling_back || matches!(candidate.stage, Stage::Loading),
            None => state.running.is_none(),
        });
        let unknown =
            request.versions().find(|version| !named.iter().any(|(_, it)| it.knows(version)));
        let message = match unknown.filter(|_| !named.is_empty()) {
            Some(version) => {
                format!("the plugin {plugin} does not convert {}", text::clip(version, 320))
            }
            None => format!("no running version of the plugin {plugin} converts {name}"),
        };
        review
            .wait(if is_loading { review.timeout } else { LAG }, Rejection::unavailable(message))
            .await?;
    }
}

fn conversion_of<'a>(context: &'a Arc<Context>, crd: &str) -> Option<&'a Conversion> {
    context.plugin.set.descriptor.conversions.iter().find(|it| it.crd() == crd)
}
