//! The JSON under `/v1`.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::Response;
use axum::routing::{MethodRouter, get};
use berth_model::status::{Contact, InformerStatus, Leadership, PluginStatus, Snapshot};
use berth_model::yaml::nearest;
use http::{StatusCode, Uri};
use serde::{Deserialize, Serialize};

use super::checks::Checks;
use super::failing::Query;
use super::renderer::{Answer, Renderer};
use super::{Source, findings, parameters};

/// The reason of a member that no plugin watches, until its first check has ended.
pub const NOT_CHECKED: &str = "NotChecked";

#[derive(Debug, Serialize, Deserialize)]
pub struct List<T> {
    pub items: Vec<T>,
}

/// The body of a 400 or a 404.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub message: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Host {
    pub version: String,
    /// Whether `/readyz` passes.
    pub ready: bool,
    pub shutting_down: bool,
    pub leadership: Option<Leadership>,
    pub problems: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    pub name: String,
    /// Why its kubeconfig cannot be used.
    pub error: Option<String>,
    /// Why it, or one of its informers, is not usable.
    pub reason: Option<String>,
    pub informers: usize,
    pub synced: usize,
}

pub(super) fn routes() -> Router<Arc<Renderer>> {
    Router::new()
        .route("/v1/host", view(|it| host(&it.snapshot())))
        .route("/v1/plugins", view(|it| List { items: plugins(it.snapshot()) }))
        .route("/v1/plugins/{name}", get(plugin))
        .route("/v1/plugins/{name}/why", get(why))
        .route("/v1/failing-keys", get(failing_keys))
        .route("/v1/plugin-objects", view(|it| List { items: it.plugin_objects() }))
        .route("/v1/informers", view(|it| List { items: informers(it.snapshot()) }))
        .route("/v1/members", view(|it| List { items: members(&it.snapshot()) }))
        .route("/v1/findings", view(|it| List { items: findings::all(it) }))
}

fn view<T: Serialize + 'static>(of: fn(&dyn Source) -> T) -> MethodRouter<Arc<Renderer>> {
    get(async move |State(renderer): State<Arc<Renderer>>| {
        renderer.answer(move |source| json(StatusCode::OK, &of(source))).await
    })
}

async fn plugin(State(renderer): State<Arc<Renderer>>, Path(name): Path<String>) -> Response {
    renderer
        .answer(move |source| match source.snapshot().plugins.iter().find(|it| it.name == name) {
            Some(plugin) => json(StatusCode::OK, plugin),
            None => no_plugin(&name, source.snapshot()),
        })
        .await
}

async fn why(
    State(renderer): State<Arc<Renderer>>,
    Path(name): Path<String>,
    uri: Uri,
) -> Response {
    let key = parameters(&uri, "key").next().unwrap_or_default();
    renderer
        .answer(move |source| match source.why(&name, &key) {
            Some(items) => json(StatusCode::OK, &List { items }),
            None => no_plugin(&name, source.snapshot()),
        })
        .await
}

async fn failing_keys(State(renderer): State<Arc<Renderer>>, uri: Uri) -> Response {
    let answer = move |source: &dyn Source| {
        let query = match Query::parse(&uri) {
            Ok(query) => query,
            Err(cause) => return json(StatusCode::BAD_REQUEST, &Refusal { message: cause.into() }),
        };
        if let Some(name) = &query.plugin {
            let snapshot = source.snapshot();
            if snapshot.plugins.iter().all(|it| it.name != *name) {
                return no_plugin(name, snapshot);
            }
        }
        json(StatusCode::OK, &query.page(source))
    };
    renderer.answer(answer).await
}

fn json(status: StatusCode, value: &impl Serialize) -> Answer {
    let mut body = serde_json::to_vec(value).expect("status types have only plain keys");
    body.push(b'\n');
    Answer { status, content_type: "application/json", body }
}

fn no_plugin(name: &str, snapshot: Snapshot) -> Answer {
    let name: String = name.chars().take(64).collect();
    let known: Vec<_> = snapshot.plugins.iter().map(|plugin| plugin.name.as_str()).collect();
    let message = match nearest(&name, &known) {
        Some(other) => format!("no plugin is named {name:?}; did you mean {other:?}?"),
        None => format!("no plugin is named {name:?}; `berth status` lists them"),
    };
    json(StatusCode::NOT_FOUND, &Refusal { message })
}

fn host(snapshot: &Snapshot) -> Host {
    Host {
        version: env!("CARGO_PKG_VERSION").into(),
        ready: Checks::readiness(snapshot).iter().all(|check| check.failure().is_none()),
        shutting_down: snapshot.shutting_down,
        leadership: snapshot.leadership.clone(),
        problems: problems(snapshot).cloned().collect(),
    }
}

/// All trouble that belongs to no plugin.
pub(super) fn problems(snapshot: &Snapshot) -> impl Iterator<Item = &String> {
    snapshot.problems.iter().chain(snapshot.webhook_server.iter().flat_map(|it| &it.problems))
}

fn plugins(mut snapshot: Snapshot) -> Vec<PluginStatus> {
    snapshot.plugins.sort_by(|a, b| a.name.cmp(&b.name));
    snapshot.plugins
}

fn informers(mut snapshot: Snapshot) -> Vec<InformerStatus> {
    snapshot.informers.sort_by_cached_key(|it| (it.member.clone(), it.check.clone(), scope(it)));
    snapshot.informers
}

pub(super) fn members(snapshot: &Snapshot) -> Vec<Member> {
    let mut members = BTreeMap::new();
    for status in &snapshot.members {
        let (name, error) = (status.name.clone(), status.error.clone());
        let reason = match &status.contact {
            _ if error.is_some() => Some("InvalidKubeconfig".into()),
            Contact::Unchecked => Some(NOT_CHECKED.into()),
            Contact::Answers => None,
            Contact::Fails(reason, _) => Some(format!("{reason:?}")),
        };
        members.insert(&status.name, Member { name, error, reason, ..Member::default() });
    }
    for informer in &snapshot.informers {
        let Some(member) = informer.member.as_ref().and_then(|name| members.get_mut(name)) else {
            continue;
        };
        member.informers += 1;
        // An informer says more than a check that is still under way.
        member.reason.take_if(|reason| reason == NOT_CHECKED);
        match informer.trouble() {
            None => member.synced += 1,
            trouble if member.reason.as_deref().is_none_or(|it| it == "Syncing") => {
                member.reason = trouble;
            }
            Some(_) => {}
        }
    }
    members.into_values().collect()
}

/// What tells an informer from the others of its check, such as `v1 namespace=a metadata`.
pub fn scope(informer: &InformerStatus) -> String {
    let mut scope = informer.api_version.clone();
    for (name, value) in [
        ("namespace", &informer.namespace),
        ("labels", &informer.label_selector),
        ("fields", &informer.field_selector),
    ] {
        if let Some(value) = value {
            scope += &format!(" {name}={value}");
        }
    }
    if informer.metadata_only {
        scope += " metadata";
    }
    if let Some(paths) = &informer.projection {
        scope += &format!(" projection={}", &berth_model::child::short_hash(&paths.join(","))[..8]);
    }
    scope
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use berth_model::status::{Contact, MemberStatus, Reason, Snapshot};
    use serde_json::{Value, json};

    use crate::server::examples::{Fixed, get, start, troubled};

    async fn get_json(address: SocketAddr, path: &str, status: u16) -> Value {
        let answer = get(address, path).await;
        assert_eq!(answer.status(), status, "{path}");
        assert_eq!(answer.headers()["content-type"], "application/json");
        serde_json::from_str(answer.body()).unwrap()
    }

    #[tokio::test]
    async fn plugins_are_listed_by_name_and_served_singly() {
        let (address, _server) = start(Fixed(troubled())).await;
        let list = get_json(address, "/v1/plugins", 200).await;
        let sample = get_json(address, "/v1/plugins/sample", 200).await;
        assert_eq!((&list["items"][0]["name"], &list["items"][2]), (&json!("broken"), &sample));
        assert_eq!(sample["state"], "waiting");
        assert_eq!(sample["informers"][1]["reason"], "KindNotServed");
        assert_eq!(sample["reconciles"], json!({"success": 0, "error": 0}));
    }

    #[tokio::test]
    async fn a_mistyped_plugin_gets_a_suggestion() {
        let (address, _server) = start(Fixed(troubled())).await;
        for path in
            ["/v1/plugins/smaple", "/v1/plugins/smaple/why?key=a", "/v1/failing-keys?plugin=smaple"]
        {
            let message = r#"no plugin is named "smaple"; did you mean "sample"?"#;
            assert_eq!(get_json(address, path, 404).await, json!({"message": message}));
        }
    }

    #[tokio::test]
    async fn a_member_sums_up_its_informers() {
        let (address, _server) = start(Fixed(troubled())).await;
        let members = get_json(address, "/v1/members", 200).await;
        let east =
            json!({"name": "east", "error": null, "reason": null, "informers": 1, "synced": 1});
        assert_eq!(members["items"][0], east);
        assert_eq!(members["items"][1]["reason"], "InvalidKubeconfig");
        assert_eq!(get_json(address, "/v1/host", 200).await["ready"], false);
    }

    #[test]
    fn a_member_without_informers_is_well_only_once_it_has_answered() {
        let reason = |contact| {
            let members = vec![MemberStatus { contact, ..MemberStatus::default() }];
            super::members(&Snapshot { members, ..Snapshot::default() }).remove(0).reason
        };
        assert_eq!(reason(Contact::Unchecked).unwrap(), "NotChecked");
        assert_eq!(
            reason(Contact::Fails(Reason::Unauthorized, "no".into())).unwrap(),
            "Unauthorized"
        );
        assert_eq!(reason(Contact::Answers), None);
    }

    #[tokio::test]
    async fn a_bad_limit_or_token_is_refused_by_name() {
        let (address, _server) = start(Fixed(troubled())).await;
        for query in ["limit=0", "limit=-1", "limit=many", "continue=%00", "continue=e30"] {
            let refusal = get_json(address, &format!("/v1/failing-keys?{query}"), 400).await;
            let (name, _) = query.split_once('=').unwrap();
            assert!(refusal["message"].as_str().unwrap().starts_with(name), "{refusal}");
        }
    }

    #[tokio::test]
    async fn why_takes_its_key_from_the_query() {
        let (address, _server) = start(Fixed(troubled())).await;
        let known = get_json(address, "/v1/plugins/reloader/why?key=default%2Fweb", 200).await;
        assert_eq!(known["items"][0]["key"], "default/web");
        let unknown = get_json(address, "/v1/plugins/reloader/why?key=other", 200).await;
        assert_eq!(unknown, json!({"items": []}));
    }
}
