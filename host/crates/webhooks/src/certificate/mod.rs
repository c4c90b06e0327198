//! Keeping a certificate that API servers trust, through every change of its authority.

mod authority;
mod files;
mod secret;

use berth_model::webhook::configuration::Endpoint;

pub use self::files::Files;
use crate::Options;
use crate::shared::Shared;
use crate::watched::Api;

/// Never resolves.
pub async fn keep(api: &Api, options: &Options, shared: &Shared) {
    match &options.files {
        Some(files) => files.follow(shared, options.endpoint.is_some()).await,
        None => {
            secret::follow(api, &options.identity, &names(options.endpoint.as_ref()), shared).await
        }
    }
}

/// Those by which an API server calls the host.
fn names(endpoint: Option<&Endpoint>) -> Vec<String> {
    match endpoint {
        Some(Endpoint::Service { namespace, name, conversion, .. }) => {
            [name, conversion].map(|it| format!("{it}.{namespace}.svc")).into()
        }
        Some(Endpoint::Url(url)) => {
            let url = url::Url::parse(url).ok();
            Vec::from_iter(
                url.as_ref()
                    .and_then(|it| it.host_str())
                    .map(|it| it.trim_matches(['[', ']']).to_owned()),
            )
        }
        None => ["localhost", "127.0.0.1", "::1"].map(str::to_owned).into(),
    }
}
