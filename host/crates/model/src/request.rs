//! A request as a Kubernetes client has made it, and what it asks for in the terms of RBAC.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::call::CallError;
use crate::descriptor::Verb;
use crate::field_selector::FieldSelector;
use crate::kind::{Kind, is_tunnel};
use crate::rule::Rule;
use crate::{child, name, text};

pub const JSON: &str = "application/json";
pub const APPLY: &str = "application/apply-patch+yaml";
const PATCHES: [&str; 4] = [
    APPLY,
    "application/json-patch+json",
    "application/merge-patch+json",
    "application/strategic-merge-patch+json",
];

/// The head of a call of `api.request`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Head {
    pub method: String,
    /// Not percent-encoded.
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub content_type: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Asked<'a> {
    /// What every user may read: the server's version, and its groups and resources.
    Discovery,
    Resource(Attributes<'a>),
}

/// Each part is fit for a URL, or empty.
#[derive(Debug, PartialEq)]
pub struct Attributes<'a> {
    pub verb: Verb,
    /// Its resource stands in for the name of the kind, which only the server knows.
    pub resource: Kind,
    pub namespace: &'a str,
    pub name: &'a str,
    pub subresource: &'a str,
    /// Of the body.
    pub content_type: &'static str,
}

impl Head {
    /// `plugin` is the caller's name.
    pub fn asked(&self, plugin: &str) -> Result<Asked<'_>, CallError> {
        let unknown = || {
            let (method, path) = (text::clip(&self.method, 16), text::clip(&self.path, 200));
            CallError::not_granted(format!("{method} {path:?} is not a request for a resource"))
        };
        let parts = Vec::from_iter(self.path.strip_prefix('/').ok_or_else(unknown)?.split('/'));
        if !parts.iter().all(|part| name::is_path_segment(part)) {
            return Err(unknown());
        }
        let (api_version, rest) = match parts[..] {
            ["api", version, ref rest @ ..] if !rest.is_empty() => (version.to_owned(), rest),
            ["apis", group, version, ref rest @ ..] if !rest.is_empty() => {
                (format!("{group}/{version}"), rest)
            }
            ["version"] | ["api" | "apis", ..]
                if self.method == "GET" && parts.iter().all(|it| name::is_dns_subdomain(it)) =>
            {
                return Ok(Asked::Discovery);
            }
            _ => return Err(unknown()),
        };
        let (namespace, rest) = match *rest {
            ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, ref rest @ ..] if !rest.is_empty() => (namespace, rest),
            _ => ("", rest),
        };
        let part = |at: usize| rest.get(at).copied().unwrap_or_default();
        let (name, subresource) = (part(1), part(2));
        if is_tunnel(subresource) {
            let message = format!("plugins cannot use {subresource}; see allow.http");
            return Err(CallError::not_granted(message));
        }
        let is_label = |part: &str| part.is_empty() || name::is_dns_label(part);
        // The server reads these two as verbs.
        let is_verb = matches!(part(0), "watch" | "proxy");
        if rest.len() > 3 || is_verb || !is_label(namespace) || !is_label(subresource) {
            return Err(unknown());
        }
        let verb = match (self.method.as_str(), name.is_empty()) {
            ("GET", true) => Verb::List,
            ("GET", false) => Verb::Get,
            ("POST", is_collection) if is_collection == subresource.is_empty() => Verb::Create,
            ("PUT", false) => Verb::Update,
            ("PATCH", false) => Verb::Patch,
            ("DELETE", true) => Verb::DeleteCollection,
            ("DELETE", false) => Verb::Delete,
            _ => return Err(unknown()),
        };
        self.check_query(plugin)?;
        let resource = Kind::new(&api_version, part(0), Some(part(0))).map_err(|_| unknown())?;
        let content_type = self.checked_type(verb)?;
        Ok(Asked::Resource(Attributes {
            verb,
            resource,
            namespace,
            name,
            subresource,
            content_type,
        }))
    }

    fn check_query(&self, plugin: &str) -> Result<(), CallError> {
        let is_word = |it: &String| !it.is_empty() && it.chars().all(|c| c.is_ascii_alphanumeric());
        if !self.query.keys().all(is_word) {
            return Err(CallError::bad_request("the names in a query are letters and digits"));
        }
        let is_on = |name: &str| self.query.get(name).is_some_and(|it| it != "false");
        if let Some(name) = ["watch", "follow"].into_iter().find(|name| is_on(name)) {
            return Err(CallError::bad_request(format!(
                "a request cannot {name}, as it has one answer; read the host's caches instead"
            )));
        }
        // Berth takes such a manager for proof of who wrote a child.
        let manager = self.query.get("fieldManager").map_or("", String::as_str);
        if manager.starts_with(&child::field_manager("")) && manager != child::field_manager(plugin)
        {
            let manager = text::clip(manager, 128);
            return Err(CallError::not_granted(format!("{manager:?} is another plugin's manager")));
        }
        Ok(())
    }

    fn checked_type(&self, verb: Verb) -> Result<&'static str, CallError> {
        let given = self.content_type.as_deref().unwrap_or(JSON);
        let known: &[&str] = if verb == Verb::Patch { &PATCHES } else { &[JSON] };
        known.iter().copied().find(|known| *known == given).ok_or_else(|| {
            let (given, known) = (text::clip(given, 80), known.join(" or "));
            CallError::bad_request(format!("the body is {given:?}; send {known}"))
        })
    }

    /// The one name that a list is limited to.
    pub fn selected_name(&self) -> Option<String> {
        let selector: FieldSelector = self.query.get("fieldSelector")?.parse().ok()?;
        selector.name().map(str::to_owned)
    }
}

/// Refuses what `role` does not allow. `name` and `subresource` may be empty.
pub fn authorise(
    role: &[Rule],
    verb: &str,
    (kind, subresource): (&Kind, &str),
    name: &str,
) -> Result<(), CallError> {
    let resource = match subresource {
        "" => kind.resource().to_owned(),
        _ => format!("{}/{subresource}", kind.resource()),
    };
    let name = Some(name).filter(|name| !name.is_empty());
    if role.iter().any(|rule| rule.allows(kind.group(), &resource, verb, name)) {
        return Ok(());
    }
    let rule = Rule::new(kind.group(), &resource, &[verb]);
    Err(CallError::not_declared(format!("its role lacks this right; add the rule {rule}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn head(line: &str) -> Head {
        let (method, target) = line.split_once(' ').unwrap();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let query = query.split_once('=').map(|(name, value)| (name.into(), value.into()));
        let content_type = (method == "PATCH").then(|| APPLY.into());
        let (method, path) = (method.into(), path.into());
        Head { method, path, query: query.into_iter().collect(), content_type }
    }

    fn read(line: &str) -> Result<String, String> {
        Ok(match head(line).asked("me").map_err(|error| error.message)? {
            Asked::Discovery => "discovery".into(),
            Asked::Resource(Attributes {
                verb, resource, namespace, name, subresource, ..
            }) => {
                format!(
                    "{} {} {namespace}|{name}|{subresource}",
                    verb.as_str(),
                    resource.qualified()
                )
            }
        })
    }

    #[test]
    fn a_path_is_read_as_the_server_reads_it() {
        for (line, expected) in [
            ("GET /apis", "discovery"),
            ("GET /api/v1", "discovery"),
            ("GET /apis/apps/v1", "discovery"),
            ("GET /version", "discovery"),
            ("GET /api/v1/pods?watch=false", "list pods ||"),
            ("GET /api/v1/namespaces/n", "get namespaces |n|"),
            ("PUT /api/v1/namespaces/n/finalize", "update namespaces |n|finalize"),
            ("DELETE /api/v1/namespaces/n/pods", "deletecollection pods n||"),
            ("POST /api/v1/namespaces/n/pods/a/eviction", "create pods n|a|eviction"),
            (
                "PATCH /apis/apps/v1/namespaces/n/deployments/a?fieldManager=berth/me",
                "patch deployments.apps n|a|",
            ),
        ] {
            assert_eq!(read(line).as_deref(), Ok(expected), "{line}");
        }
    }

    #[test]
    fn nothing_leads_past_the_resource_that_is_named() {
        for (line, cause) in [
            ("GET /metrics", "not a request"),
            ("POST /apis", "not a request"),
            ("GET /apis/a?b/v1", "not a request"),
            ("GET /api/v1/namespaces/n/pods/../secrets", "not a request"),
            ("GET /api/v1/namespaces/n/pods/a%2F/log", "not a request"),
            ("GET /api/v1/namespaces//pods", "not a request"),
            ("GET /api/v1/watch/secrets", "not a request"),
            ("POST /api/v1/namespaces/n/pods/a", "not a request"),
            ("GET /api/v1/nodes/a/proxy/metrics", "cannot use proxy"),
            ("POST /api/v1/namespaces/n/pods/a/exec", "cannot use exec"),
            ("GET /api/v1/pods?watch=1", "cannot watch"),
            ("GET /api/v1/namespaces/n/pods/a/log?follow=true", "cannot follow"),
            ("GET /api/v1/pods?a&watch=1", "letters and digits"),
            ("POST /api/v1/namespaces?fieldManager=berth/other", "another plugin's"),
        ] {
            let line = line.replace("a?b", "a#b");
            assert!(read(&line).is_err_and(|it| it.contains(cause)), "{line}: {:?}", read(&line));
        }
    }

    #[test]
    fn a_refusal_names_the_missing_rule() {
        let (role, kind) =
            ([Rule::new("", "pods", &["get"])], Kind::new("v1", "Pod", None).unwrap());
        assert_eq!(authorise(&role, "get", (&kind, ""), "a"), Ok(()));
        let refusal = authorise(&role, "get", (&kind, "log"), "a").unwrap_err().message;
        assert!(refusal.ends_with(r#"{apiGroups: [""], resources: [pods/log], verbs: [get]}"#));
    }
}
