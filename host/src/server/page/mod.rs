//! The page at `/`. It is static, and its scripts read `/v1`.

use axum::Router;
use axum::routing::get;
use http::header;

/// Only the page's own files may load, and no string may become markup or code.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'; require-trusted-types-for 'script'";

const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/page/style.css", "text/css; charset=utf-8", include_str!("style.css")),
    ("/page/icon.svg", "image/svg+xml", include_str!("icon.svg")),
    ("/page/main.js", SCRIPT, include_str!("main.js")),
    ("/page/address.js", SCRIPT, include_str!("address.js")),
    ("/page/api.js", SCRIPT, include_str!("api.js")),
    ("/page/details.js", SCRIPT, include_str!("details.js")),
    ("/page/dom.js", SCRIPT, include_str!("dom.js")),
    ("/page/filter.js", SCRIPT, include_str!("filter.js")),
    ("/page/format.js", SCRIPT, include_str!("format.js")),
    ("/page/graph.js", SCRIPT, include_str!("graph.js")),
    ("/page/keys.js", SCRIPT, include_str!("keys.js")),
    ("/page/panels.js", SCRIPT, include_str!("panels.js")),
    ("/page/patch.js", SCRIPT, include_str!("patch.js")),
    ("/page/summary.js", SCRIPT, include_str!("summary.js")),
    ("/page/tones.js", SCRIPT, include_str!("tones.js")),
];

pub fn routes() -> Router {
    FILES.iter().fold(Router::new(), |routes, &(path, content_type, content)| {
        let headers =
            [(header::CONTENT_TYPE, content_type), (header::CONTENT_SECURITY_POLICY, POLICY)];
        routes.route(path, get(async move || (headers, content)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::examples::{Fixed, get, healthy, start};

    #[tokio::test]
    async fn every_file_that_the_page_names_is_served_under_the_policy() {
        let (address, _server) = start(Fixed(healthy())).await;
        let quoted = FILES.iter().flat_map(|(_, _, content)| content.split('"'));
        let named: Vec<_> =
            quoted.filter_map(|it| it.strip_prefix("./").or(it.strip_prefix("page/"))).collect();
        assert!(named.len() >= FILES.len() - 1);
        for file in named {
            let answer = get(address, &format!("/page/{file}")).await;
            assert_eq!(answer.headers()["content-security-policy"], POLICY, "{file}");
        }
    }
}
