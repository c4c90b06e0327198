//! An OpenID provider. It takes the client's secret only in the form, and each refresh token once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Json, Router};
use berth_tests::json;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::net::TcpListener;

/// A JWT whose `exp` is 1.
pub const EXPIRED: &str = "e30.eyJleHAiOjF9.c2ln";

pub struct Issuer {
    pub url: String,
    pub spent: Arc<Mutex<BTreeSet<String>>>,
}

impl Issuer {
    /// For the refresh token `refresh-X` it gives `id_token` and `refresh-X-next`.
    pub async fn start(id_token: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let issuer = Self { url, spent: Arc::default() };
        let discovery = json!({"token_endpoint": format!("{}/token", issuer.url)});
        let spent = issuer.spent.clone();
        let token = async move |form: String| {
            let form = BTreeMap::from_iter(form_urlencoded::parse(form.as_bytes()).into_owned());
            let given = &form["refresh_token"];
            let is_good = form.get("client_secret").is_some_and(|it| it == "s&cret")
                && given.starts_with("refresh-")
                && spent.lock().insert(given.clone());
            let next = format!("{given}-next");
            let answer = json!({"access_token": "a", "id_token": id_token, "refresh_token": next});
            is_good.then_some(Json(answer)).ok_or(StatusCode::BAD_REQUEST)
        };
        let routes = Router::new()
            .route("/.well-known/openid-configuration", get(async move || Json(discovery)))
            .route("/token", post(token));
        tokio::spawn(axum::serve(listener, routes).into_future());
        issuer
    }
}
