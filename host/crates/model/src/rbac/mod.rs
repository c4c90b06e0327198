//! The least RBAC under which a host runs some plugins, and who must hold it.

mod print;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::descriptor::{Descriptor, Reach};
use super::grant;
use super::rule::{self, Rule};
use super::settings::{ServiceAccount, Settings};
use super::webhook::configuration::Identity;

/// What one subject may do, by namespace; under `None`, across the cluster.
#[derive(Debug, Default, PartialEq)]
pub struct Rights(BTreeMap<Option<String>, Vec<Rule>>);

#[derive(Debug, Default)]
pub struct Plan {
    pub host: Rights,
    /// Of the accounts that the host impersonates, by namespace and name.
    pub accounts: BTreeMap<(String, String), Rights>,
    /// Of the user in each member's kubeconfig.
    pub members: Rights,
    /// Whether the host needs [`Self::add_webhooks`].
    pub has_webhooks: bool,
}

impl Rights {
    /// `namespaces` is empty for all.
    fn add(&mut self, namespaces: &[String], rule: Rule) {
        if namespaces.is_empty() {
            return self.0.entry(None).or_default().push(rule);
        }
        for namespace in namespaces {
            self.0.entry(Some(namespace.clone())).or_default().push(rule.clone());
        }
    }

    /// The rules of each role. A namespace's repeat nothing that the cluster's allow.
    pub fn roles(&self) -> Vec<(Option<&str>, Vec<Rule>)> {
        let everywhere = self.0.get(&None).map(Vec::as_slice).unwrap_or_default();
        let roles = self.0.iter().map(|(namespace, rules)| match namespace {
            None => (None, rule::compact(rules)),
            Some(namespace) => (Some(namespace.as_str()), rule::missing(rules, everywhere)),
        });
        roles.filter(|(_, rules)| !rules.is_empty()).collect()
    }
}

impl Plan {
    /// Adds an authorised plugin. `declares`: its module can start controllers at run time.
    pub fn add_plugin(&mut self, descriptor: &Descriptor, settings: &Settings, declares: bool) {
        for need in grant::needs(descriptor) {
            let everywhere = &settings.namespaces[..];
            let namespaces = need.reach.map_or(everywhere, |it| grant::namespaces(it, settings));
            if !need.reach.is_some_and(|reach| reach.members) {
                self.add_own(settings, namespaces, need.rule);
            } else if settings.allow.members {
                self.members.add(namespaces, need.rule);
            }
        }
        self.add_owners(descriptor, settings);
        if declares {
            self.add_granted(descriptor, settings);
        }
        self.add_services(descriptor, settings);
    }

    /// What the host needs to run the Plugin that a grant admits from `namespace`.
    pub fn add_grant(&mut self, namespace: &str) {
        self.host.add(&[], Rule::new("berth.dev", "plugins", &["get", "list", "watch"]));
        self.host.add(&[], Rule::new("berth.dev", "plugins/status", &["patch"]));
        self.host.add(&[], Rule::new("berth.dev", "plugingrants", &["list", "watch"]));
        // A Plugin with no grant can stand in any namespace.
        self.host.add(&[], Rule::new("", "events", &["create"]));
        self.host.add(&[namespace.to_owned()], Rule::new("", "secrets", &["list", "watch"]));
    }

    /// RBAC cannot limit `create` to a name.
    pub fn add_lease(&mut self, namespace: &str, name: &str) {
        let namespace = [namespace.to_owned()];
        let leases = |verbs| Rule::new("coordination.k8s.io", "leases", verbs);
        self.host.add(&namespace, leases(&["create"]));
        self.host.add(&namespace, named(name, leases(&["get", "update"])));
    }

    /// What the host whose Lease that is needs to keep its authority, and to register webhooks.
    pub fn add_webhooks(&mut self, namespace: &str, lease: &str) {
        let identity =
            Identity { namespace: namespace.into(), name: lease.into(), homes: Vec::new() };
        let (namespace, secrets) =
            ([namespace.to_owned()], |verbs| Rule::new("", "secrets", verbs));
        self.host.add(&namespace, secrets(&["create"]));
        self.host.add(&namespace, named(&identity.secret(), secrets(&["list", "watch", "update"])));
        for resource in ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"] {
            let verbs = ["list", "watch", "create", "update", "delete"];
            self.host.add(&[], Rule::new("admissionregistration.k8s.io", resource, &verbs));
        }
    }

    /// A right that the plugin uses in the host's cluster. Informers always use the host's rights.
    fn add_own(&mut self, settings: &Settings, namespaces: &[String], rule: Rule) {
        let Some(ServiceAccount { namespace, name }) = &settings.service_account else {
            return self.host.add(namespaces, rule);
        };
        if rule.verbs.iter().any(|verb| verb == "watch" || verb == "*") {
            let verbs = vec!["list".into(), "watch".into()];
            self.host.add(namespaces, Rule { verbs, ..rule.clone() });
        }
        self.accounts.entry((namespace.clone(), name.clone())).or_default().add(namespaces, rule);
    }

    /// Children block their owner's deletion. Where OwnerReferencesPermissionEnforcement is on,
    /// only those who may update the owner's finalizers can ask for that.
    fn add_owners(&mut self, descriptor: &Descriptor, settings: &Settings) {
        let owners = descriptor.controllers.iter().filter(|it| !it.owns.is_empty());
        for primary in owners.filter_map(|controller| controller.primary) {
            let reach @ Reach { kind, .. } = &descriptor.watches[primary].reach;
            let rule =
                Rule::new(kind.group(), &format!("{}/finalizers", kind.resource()), &["update"]);
            self.add_own(settings, grant::namespaces(reach, settings), rule);
        }
        // In a Plugin's next release, any kind that it may watch can be an owner.
        let granted = settings.allow.rules.iter().flatten().filter(|_| settings.sources.is_some());
        for watched in
            granted.filter(|it| it.verbs.iter().any(|verb| verb == "watch" || verb == "*"))
        {
            let kinds = watched.resources.iter().filter(|it| !it.contains('/'));
            let resources = Vec::from_iter(kinds.map(|it| format!("{it}/finalizers")));
            if !resources.is_empty() {
                self.add_own(
                    settings,
                    &settings.namespaces,
                    Rule { resources, verbs: vec!["update".into()], ..watched.clone() },
                );
            }
        }
    }

    /// What run-time controllers will ask for is known only by its bound, `allow.rules`.
    fn add_granted(&mut self, descriptor: &Descriptor, settings: &Settings) {
        let needs = grant::needs(descriptor);
        let cluster_scoped = needs.iter().filter(|it| it.reach.is_some_and(|it| it.cluster_scoped));
        let cluster_scoped = Vec::from_iter(cluster_scoped.map(|need| need.rule.clone()));
        // Those have their place already, which no Role could give them.
        let granted = settings.allow.rules.as_deref().unwrap_or_default();
        for rule in rule::missing(granted, &cluster_scoped) {
            if settings.allow.members {
                self.members.add(&settings.namespaces, rule.clone());
            }
            self.add_own(settings, &settings.namespaces, rule);
        }
    }

    /// What the host does for a plugin in its own name.
    fn add_services(&mut self, descriptor: &Descriptor, settings: &Settings) {
        let events = Rule::new("", "events", &["create", "patch"]);
        let needs = grant::needs(descriptor);
        if needs.iter().any(|need| need.reach.is_some_and(|reach| reach.cluster_scoped)) {
            // That is where events about cluster-scoped objects go.
            self.host.add(&["default".into()], events.clone());
        }
        self.host.add(&settings.namespaces, events);
        for name in &settings.allow.crds {
            let crds = Rule::new(
                "apiextensions.k8s.io",
                "customresourcedefinitions",
                &["get", "create", "patch"],
            );
            self.host.add(&[], named(name, crds));
        }
        if settings.allow.webhooks {
            // The next release of a Plugin may convert any CRD that it may apply.
            let later = settings.allow.crds.iter().filter(|_| settings.sources.is_some()).cloned();
            for name in descriptor.conversions.iter().map(|it| it.crd()).chain(later) {
                let crds = Rule::new(
                    "apiextensions.k8s.io",
                    "customresourcedefinitions",
                    &["list", "watch", "patch"],
                );
                self.host.add(&[], named(&name, crds));
            }
            self.has_webhooks |= descriptor.has_webhooks() || settings.sources.is_some();
        }
        if settings.namespace_selector.is_some() {
            self.host.add(&[], Rule::new("", "namespaces", &["list", "watch"]));
        }
        // The next release of a Plugin may have a handler.
        if (descriptor.handler || settings.sources.is_some()) && !settings.handler.public {
            self.host.add(&[], Rule::new("authentication.k8s.io", "tokenreviews", &["create"]));
            self.host
                .add(&[], Rule::new("authorization.k8s.io", "subjectaccessreviews", &["create"]));
        }
        if let Some(ServiceAccount { namespace, name }) = &settings.service_account {
            let rule = named(name, Rule::new("", "serviceaccounts", &["impersonate"]));
            self.host.add(std::slice::from_ref(namespace), rule);
        }
    }
}

fn named(name: &str, rule: Rule) -> Rule {
    Rule { resource_names: vec![name.to_owned()], ..rule }
}
