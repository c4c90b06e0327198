//! Whether the settings allow what a descriptor declares.

mod webhooks;

pub use self::webhooks::{conversion, hook, webhook_needs};
use super::descriptor::{Descriptor, Reach};
use super::rule::{self, Rule};
use super::settings::Settings;

/// One right that a descriptor asks for, and where.
#[derive(Clone, Debug, PartialEq)]
pub struct Need<'a> {
    pub rule: Rule,
    /// Absent for the descriptor's extra rules and its role.
    pub reach: Option<&'a Reach>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("it declares more than is granted; add to allow.rules: {}", list(.0))]
    Rules(Vec<Rule>),
    #[error("with namespaces or namespaceSelector set, cluster-scoped kinds need a grant; set allow.rules: {}", list(.0))]
    ClusterScoped(Vec<Rule>),
    #[error("it declares {resource} in namespace {namespace:?}; add that to namespaces")]
    Namespace { resource: String, namespace: String },
    #[error("it declares webhooks; set allow.webhooks: true")]
    Webhooks,
    #[error(
        "a webhook on {0} could keep the cluster from starting; set allow.systemWebhooks: true to accept that"
    )]
    System(String),
    #[error(
        "a conversion sees all namespaces; add {0} to allow.crds, or lift the limit on namespaces"
    )]
    Conversion(String),
    #[error("webhooks cannot be confined by < or >; name the values in namespaceSelector")]
    Selector,
}

fn list(rules: &[Rule]) -> String {
    format!("[{}]", Vec::from_iter(rules.iter().map(Rule::to_string)).join(", "))
}

/// Every right that the host uses on the descriptor's behalf, events aside.
pub fn needs<'a>(descriptor: &'a Descriptor) -> Vec<Need<'a>> {
    let need = |reach: &'a Reach, subresource: Option<&str>, verbs: &[&str], name: Option<&str>| {
        let Reach { kind, .. } = reach;
        let resource = match subresource {
            Some(subresource) => format!("{}/{subresource}", kind.resource()),
            None => kind.resource().to_owned(),
        };
        let resource_names = name.map(str::to_owned).into_iter().collect();
        let rule = Rule { resource_names, ..Rule::new(kind.group(), &resource, verbs) };
        Need { rule, reach: Some(reach) }
    };
    let mut needs = Vec::new();
    for watch in &descriptor.watches {
        needs.push(need(&watch.reach, None, &["list", "watch"], watch.fields.name()));
    }
    for controller in descriptor.controllers.iter().filter(|c| c.finalizer.is_some()) {
        let watch = controller.primary.map(|primary| &descriptor.watches[primary]);
        needs.extend(watch.map(|watch| need(&watch.reach, None, &["patch"], watch.fields.name())));
    }
    for write in &descriptor.writes {
        let verbs = Vec::from_iter(write.verbs.iter().map(|verb| verb.as_str()));
        needs.push(need(&write.reach, write.subresource.as_deref(), &verbs, None));
    }
    let rules = descriptor.rules.iter().chain(&descriptor.role);
    needs.extend(rules.map(|rule| Need { rule: rule.clone(), reach: None }));
    needs
}

/// With `rules_required`, settings without `allow.rules` grant nothing.
pub fn authorise(
    descriptor: &Descriptor,
    settings: &Settings,
    rules_required: bool,
) -> Result<(), Error> {
    if descriptor.has_webhooks() && !settings.allow.webhooks {
        return Err(Error::Webhooks);
    }
    let needs = [needs(descriptor), webhook_needs(descriptor)].concat();
    let wanted = Vec::from_iter(needs.iter().map(|need| need.rule.clone()));
    let reaches = || needs.iter().filter_map(|need| need.reach);
    for reach in reaches().filter(|_| !settings.namespaces.is_empty()) {
        if let Some(outside) = reach.namespaces.iter().find(|n| !settings.namespaces.contains(n)) {
            let resource = reach.kind.qualified();
            return Err(Error::Namespace { resource, namespace: outside.clone() });
        }
    }
    if settings.allow.rules.is_some() || rules_required {
        let missing = rule::missing(&wanted, settings.allow.rules.as_deref().unwrap_or_default());
        if !missing.is_empty() {
            return Err(Error::Rules(rule::compact(&missing)));
        }
    } else if settings.is_confined() && reaches().any(|reach| reach.cluster_scoped) {
        return Err(Error::ClusterScoped(rule::compact(&wanted)));
    }
    webhooks::authorise(descriptor, settings)
}

/// The namespaces that an authorised watch or write reaches. Empty for all, or for none at all
/// if the kind is cluster-scoped.
pub fn namespaces<'a>(reach: &'a Reach, settings: &'a Settings) -> &'a [String] {
    if reach.cluster_scoped || !reach.namespaces.is_empty() {
        &reach.namespaces
    } else {
        &settings.namespaces
    }
}

/// Whether `new` takes away something that a plugin running under `old` may do now.
pub fn narrows(old: &Settings, new: &Settings, running: &[&Descriptor], required: bool) -> bool {
    let fewer_namespaces = !new.namespaces.is_empty()
        && (old.namespaces.is_empty()
            || old.namespaces.iter().any(|n| !new.namespaces.contains(n)));
    let narrower_selector = new
        .namespace_selector
        .as_ref()
        .is_some_and(|new| old.namespace_selector.as_ref().is_none_or(|old| !old.is_within(new)));
    let fewer_signers = !new.keys.is_empty()
        && (old.keys.is_empty() || old.keys.iter().any(|key| !new.keys.contains(key)));
    // All but the first descriptor were declared at run time, which always needs rules.
    let refused = |(at, descriptor): (usize, &&Descriptor)| {
        authorise(descriptor, new, required || at > 0).is_err()
    };
    // Rules that no descriptor uses yet would still admit a later declaration.
    let [old_rules, new_rules] = [old, new].map(|it| it.allow.rules.as_deref().unwrap_or_default());
    fewer_namespaces
        || narrower_selector
        || !new.allows_source_of(old)
        || fewer_signers
        || !rule::missing(old_rules, new_rules).is_empty()
        || running.iter().enumerate().any(refused)
        || (old.allow.members && !new.allow.members)
        || (old.allow.system_webhooks && !new.allow.system_webhooks)
        || old.allow.http.iter().any(|grant| !new.allow.http.contains(grant))
        || (new.service_account.is_some() && old.service_account != new.service_account)
        || (old.handler.public && !new.handler.public)
        || (new.dry_run && !old.dry_run)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn descriptor() -> Descriptor {
        let json = r#"{"watches": [{"name": "n", "apiVersion": "v1", "kind": "Node", "clusterScoped": true}],
            "controllers": [{"name": "c", "primary": "n", "finalizer": "plugin"}],
            "writes": [{"apiVersion": "v1", "kind": "Pod", "subresource": "status", "verbs": ["patch"], "namespaces": ["a"]}]}"#;
        Descriptor::parse("demo", json).unwrap()
    }

    fn settings(yaml: &str) -> Settings {
        Settings::parse(Path::new("demo.yaml"), yaml.as_bytes()).unwrap()
    }

    #[test]
    fn without_rules_a_plugin_gets_what_it_declares_unless_rules_are_required() {
        assert_eq!(authorise(&descriptor(), &settings(""), false), Ok(()));
        assert!(matches!(authorise(&descriptor(), &settings(""), true), Err(Error::Rules(_))));
    }

    #[test]
    fn the_printed_rules_are_enough() {
        let Err(Error::Rules(missing)) = authorise(&descriptor(), &settings(""), true) else {
            panic!("nothing is granted");
        };
        let granted = settings(&format!("allow: {{rules: {}}}", list(&missing)));
        assert_eq!(authorise(&descriptor(), &granted, true), Ok(()));
    }

    #[test]
    fn confinement_refuses_other_namespaces_and_ungranted_cluster_scope() {
        let refusal = |yaml| authorise(&descriptor(), &settings(yaml), false);
        assert!(matches!(refusal("namespaces: [b]"), Err(Error::Namespace { .. })));
        assert!(matches!(refusal("namespaces: [a]"), Err(Error::ClusterScoped(_))));
    }

    #[test]
    fn only_taking_rights_away_narrows() {
        let narrows =
            |old: &str, new: &str| narrows(&settings(old), &settings(new), &[&descriptor()], false);
        assert!(narrows("", "allow: {rules: []}") && narrows("allow: {members: true}", ""));
        let all = "{apiGroups: [''], resources: ['*'], verbs: ['*']}";
        let unused = "{apiGroups: [apps], resources: [deployments], verbs: [patch]}";
        let [wide, tight] = [format!("{all}, {unused}"), all.into()]
            .map(|rules| format!("allow: {{rules: [{rules}]}}"));
        assert!(narrows(&wide, &tight) && !narrows(&tight, &wide));
        assert!(!narrows("", "workers: 9") && !narrows("", "allow: {members: true}"));
    }
}
