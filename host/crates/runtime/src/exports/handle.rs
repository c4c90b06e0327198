//! One request to a plugin's handler.

use std::sync::Arc;
use std::time::Duration;

use berth_capabilities::headers::{self, Pairs};
use berth_capabilities::log::Origin;
use berth_capabilities::{Capabilities, Scope};
use berth_engine::{Closed, Export};
use berth_model::call::Message;
use berth_model::json;
use berth_model::settings::Level;
use berth_model::text::MAX_MESSAGE;
use http::header::AUTHORIZATION;
use http::{Request, Response, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Unanswered;
use crate::context::{Context, charge};
use crate::router::Router;

/// How long a response is kept back for the caches to show the request's writes.
const OWN_WRITES: Duration = Duration::from_secs(5);

/// Who called, as the API server knows them.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    #[serde(alias = "username")]
    pub name: String,
    pub uid: Option<String>,
    pub groups: Vec<String>,
}

#[derive(Serialize)]
struct RequestHead<'a> {
    method: &'a str,
    path: &'a str,
    query: Option<&'a str>,
    headers: Pairs,
    user: Option<&'a User>,
    stale: bool,
    prefix: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ResponseHead {
    status: u16,
    #[serde(default)]
    headers: Pairs,
}

impl Context {
    /// Whether its handler may be called.
    pub fn may_serve(&self) -> Result<(), Closed> {
        self.plugin.set.gate.check(&Export::Handle)
    }

    /// Calls the handler with a request for a path under `/NAME`. Await it on the guests' threads.
    pub async fn handle(
        &self,
        request: Request<Vec<u8>>,
        user: Option<&User>,
    ) -> Result<Response<Vec<u8>>, Unanswered> {
        self.may_serve().map_err(|_| Unanswered::Closed)?;
        let (mut parts, body) = request.into_parts();
        parts.headers.remove(AUTHORIZATION);
        let head = RequestHead {
            method: parts.method.as_str(),
            path: parts.uri.path().get(1 + self.plugin.set.plugin.len()..).unwrap_or_default(),
            query: parts.uri.query(),
            headers: headers::for_plugin(&parts.headers),
            user,
            stale: self.plugin.set.gate.unsynced().is_some(),
            prefix: format!("/{}", self.plugin.name()),
        };
        let head = serde_json::to_string(&head).expect("plain data serialises");

        let scope = Scope::of_request(self.plugin.clone(), Export::Handle);
        let router = Arc::new(Router(Capabilities::new(scope, None)));
        let (request, interceptor) =
            (Message { head, body }, self.observers.interceptor.as_deref());
        let run = self.guest.handle(&self.plugin, request, router.clone(), interceptor).await;
        charge(&router.0.scope, &run);
        router.0.writer.wait_until_seen(OWN_WRITES).await;
        response(run.result?)
            .map_err(|error| Unanswered::Failed(format!("its response is invalid: {error}")))
    }

    /// Tells the operator what a caller is not told.
    pub fn report_failed_request(&self, error: &str) {
        let error = self.plugin.config.shown_error(error, MAX_MESSAGE);
        let fields = json!({"error": error}).to_string();
        self.plugin.log.write(Level::Warn, Origin::default(), "request failed", &fields);
        self.plugin.account.record_error("handler", "", error);
    }
}

fn response(Message { head, body }: Message) -> Result<Response<Vec<u8>>, String> {
    let head: ResponseHead = json::decode(&head).map_err(|error| error.to_string())?;
    let status = StatusCode::from_u16(head.status).ok();
    let status = status.filter(|status| (200..600).contains(&status.as_u16()));
    let mut response = Response::new(body);
    *response.status_mut() = status.ok_or("the status is not from 200 to 599")?;
    *response.headers_mut() = headers::from_plugin(&head.headers).map_err(|e| e.to_string())?;
    Ok(response)
}
