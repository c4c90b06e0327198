//! Which calls are recorded only on request.

use berth_capabilities::Plugin;
use berth_model::rule::Rule;
use berth_model::settings::Variable;
use berth_model::webhook::Webhook;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::capture::Notes;
use super::format::{Returned, Step, Text};

const SECRETS: &str = "Secrets";
const CONFIG_FROM: &str = "configFrom values";
const HTTP: &str = "outbound HTTP";
const CALLER: &str = "a caller's body, query or headers";

/// Any other header may be a credential.
const HARMLESS: [&str; 7] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "content-length",
    "content-type",
    "host",
    "user-agent",
];

/// The telling fields of a request, a target or an object.
#[derive(Deserialize)]
struct Telling {
    kind: Option<String>,
    subresource: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    object: Option<Telling>,
    previous: Option<Telling>,
    old_object: Option<Telling>,
    #[serde(default)]
    objects: Vec<Telling>,
}

impl Telling {
    fn is_secret(&self) -> bool {
        matches!(self.kind.as_deref(), Some("Secret" | "TokenReview" | "TokenRequest"))
            || self.subresource.as_deref() == Some("token")
    }
}

/// What the call touched that must not reach a disk unasked. `body` is that of a handler's request.
pub fn touched(
    plugin: &Plugin,
    request: &str,
    body: Option<&[u8]>,
    notes: &Notes,
    reused: bool,
) -> Option<&'static str> {
    let settings = plugin.settings();
    // A reused instance may remember all that the plugin can reach, and a run-time controller may
    // have been given it.
    let inherits = reused || has_parameters(request);
    // The settings of a Plugin object do not name its Secrets.
    let has_config_from = serde_json::from_str(plugin.config.json())
        .map_or(true, |all: Map<String, Value>| all.len() > settings.config.len());
    if has_config_from && (notes.read_config || inherits) {
        return Some(CONFIG_FROM);
    }
    let is_from_file =
        |it: &Variable| matches!(it, Variable::Config(key) if !settings.config.contains_key(key));
    if settings.env.values().any(is_from_file) {
        return Some(CONFIG_FROM);
    }
    if inherits && !settings.allow.http.is_empty() {
        return Some(HTTP);
    }
    if inherits && reaches_secrets(plugin) {
        return Some(SECRETS);
    }
    if body.is_some_and(|body| !body.is_empty() || has_callers_words(request)) {
        return Some(CALLER);
    }
    in_call(request, &notes.steps)
}

fn has_callers_words(head: &str) -> bool {
    #[derive(Deserialize)]
    struct Head {
        query: Option<String>,
        headers: Vec<(String, String)>,
    }
    serde_json::from_str(head).map_or(true, |Head { query, headers }| {
        query.is_some() || headers.iter().any(|(name, _)| !HARMLESS.contains(&name.as_str()))
    })
}

fn has_parameters(request: &str) -> bool {
    #[derive(Deserialize)]
    struct Declared {
        parameters: Option<serde::de::IgnoredAny>,
    }
    !matches!(serde_json::from_str(request), Ok(Declared { parameters: None }))
}

fn reaches_secrets(plugin: &Plugin) -> bool {
    let declared = plugin.declared.sets().into_iter().map(|(_, set)| set);
    declared.chain([plugin.set.clone()]).any(|set| {
        let mut writes = set.descriptor.writes.iter();
        let is_told = |it: &Webhook| {
            let kind = Some(it.reach.kind.kind().to_owned());
            Telling { kind, subresource: it.subresource.clone() }.is_secret()
        };
        set.descriptor.watches.iter().any(|watch| watch.reach.kind.is_secret())
            || set.descriptor.role.iter().any(has_secrets)
            || set.descriptor.webhooks.iter().any(is_told)
            || writes
                .any(|it| it.reach.kind.is_secret() || it.subresource.as_deref() == Some("token"))
    })
}

fn has_secrets(rule: &Rule) -> bool {
    let mut resources = rule.resources.iter().map(String::as_str);
    resources.any(|it| matches!(it, "*" | "secrets" | "tokenreviews") || it.ends_with("/token"))
}

fn in_call(request: &str, steps: &[Step]) -> Option<&'static str> {
    if steps.iter().any(|step| step.call == "http.send") {
        return Some(HTTP);
    }
    let in_request = serde_json::from_str(request).map_or(true, |request: Request| {
        let single = [request.object, request.previous, request.old_object];
        single.iter().flatten().chain(&request.objects).any(Telling::is_secret)
    });
    let is_secret = |Text(text): &Text| match serde_json::from_str::<Telling>(text) {
        Ok(telling) => telling.is_secret(),
        Err(_) => text.contains("Secret"),
    };
    let in_step = |step: &Step| {
        // The items of a page are all of one kind.
        let first = step.result.as_ref().map(Returned::texts).and_then(<[Text]>::first);
        let names_secrets = |Text(head): &Text| {
            let head: Value = serde_json::from_str(head).unwrap_or_default();
            let mut parts = head["path"].as_str().unwrap_or("secrets").split('/');
            parts.any(|part| matches!(part, "secrets" | "token" | "tokenreviews"))
        };
        match step.call.as_str() {
            "api.request" => step.args.first().is_some_and(names_secrets),
            _ => step.args.iter().chain(first).any(is_secret),
        }
    };
    (in_request || steps.iter().any(in_step)).then_some(SECRETS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_time_controllers_parameters_are_noticed() {
        assert!(has_parameters(r#"{"parameters": {"token": "t"}}"#));
        assert!(!has_parameters(r#"{"parameters": null, "object": {"parameters": 1}}"#));
    }

    #[test]
    fn a_secret_is_noticed_wherever_it_passes() {
        let step = |call: &str, target: &str, item: &str| {
            let result = Some(Returned::Page { items: vec![Text(item.into())], next: None });
            [Step { call: call.into(), args: vec![Text(target.into())], result }]
        };
        let (secret, plain) = (r#"{"kind": "Secret"}"#, r#"{"kind":"Pod","x":{"kind":"Secret"}}"#);
        assert_eq!(in_call("{}", &step("cache.list", plain, plain)), None);
        assert_eq!(in_call("{}", &step("http.send", "{}", "{}")), Some(HTTP));
        for steps in [
            step("cache.list", r#"{"watch":"w"}"#, secret),
            step("api.apply", secret, "{}"),
            step("api.apply", r#"{"kind":"Secret""#, "{}"),
            step("api.create", r#"{"kind":"ServiceAccount","subresource":"token"}"#, "{}"),
        ] {
            assert_eq!(in_call("{}", &steps), Some(SECRETS));
        }
        let request = |path: &str| step("api.request", &format!(r#"{{"path":"{path}"}}"#), "{}");
        assert_eq!(in_call("{}", &request("/api/v1/namespaces/a/pods/b")), None);
        for path in ["/api/v1/secrets", "/api/v1/namespaces/a/serviceaccounts/b/token"] {
            assert_eq!(in_call("{}", &request(path)), Some(SECRETS));
        }
        for request in [r#"{"object":X}"#, r#"{"object":null,"oldObject":X}"#, r#"{"objects":[X]}"#]
        {
            assert_eq!(in_call(&request.replace('X', secret), &[]), Some(SECRETS));
            assert_eq!(in_call(&request.replace('X', plain), &[]), None);
        }
    }
}
