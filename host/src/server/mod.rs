//! The HTTP ports: one for probes, status and metrics, one for the plugins' handlers, and one for their webhooks.

mod accept;
pub mod api;
mod checks;
#[cfg(test)]
mod compat;
#[cfg(test)]
pub mod examples;
mod failing;
pub mod findings;
mod handler;
mod metrics;
mod page;
mod probes;
mod renderer;
mod webhooks;

use std::sync::Arc;

use axum::response::Response;
use axum::{Router, middleware};
use berth_model::history::{FailingKey, KeyPosition, KeyReport};
use berth_model::status::{PluginObject, Snapshot};
use http::{HeaderValue, StatusCode, header};
use tokio::net::TcpListener;

pub use self::failing::{MAX_LIMIT, Page};
pub use self::handler::{Certificate, serve_handlers};
pub use self::metrics::LOG_LINES_DROPPED;
pub use self::webhooks::serve_webhooks;

/// Where the status port gets its facts. It is called on threads that may block.
pub trait Source: Send + Sync + 'static {
    /// Cheap enough to call for each request.
    fn snapshot(&self) -> Snapshot;

    /// One report for each of the plugin's controllers that knows `key`, or `None` if there is no
    /// such plugin. A singleton's key is empty, or its controller's name.
    fn why(&self, plugin: &str, key: &str) -> Option<Vec<KeyReport>>;

    /// In order, from behind `after`. It holds no lock between two of them.
    fn failing_keys(&self, after: KeyPosition) -> Box<dyn Iterator<Item = FailingKey> + '_>;

    fn plugin_objects(&self) -> Vec<PluginObject>;
}

/// Serves probes, status, metrics and the page. Dropping the future closes every connection.
pub async fn serve_status(listener: TcpListener, source: Arc<dyn Source>) {
    accept::serve(listener, status_routes(source), accept::Limits::STATUS).await;
}

fn status_routes(source: Arc<dyn Source>) -> Router {
    let renderer = Arc::new(renderer::Renderer::new(source.clone()));
    probes::routes(source)
        .merge(api::routes().merge(metrics::routes()).with_state(renderer))
        .merge(page::routes())
        .fallback(async || not_found())
        .layer(middleware::map_response(add_common_headers))
}

fn not_found() -> (StatusCode, &'static str) {
    (StatusCode::NOT_FOUND, "404 page not found\n")
}

async fn add_common_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache, private"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// The values of the query parameter `name`. Malformed escapes are read as they stand.
fn parameters<'a>(uri: &'a http::Uri, name: &'a str) -> impl Iterator<Item = String> + 'a {
    form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
        .filter(move |(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}
