//! A plan as manifests, or as the chart's values. Names have been checked, and are quoted all the
//! same: `no` and `123` are valid namespaces.

use super::{Plan, Rights};
use crate::rule::Rule;
use crate::settings::ServiceAccount;

const RBAC: &str = "rbac.authorization.k8s.io";

impl Plan {
    /// The roles and bindings for the host's cluster.
    pub fn manifests(&self, host: &ServiceAccount) -> String {
        let role = format!("berth:{}:{}", host.namespace, host.name);
        let accounts = self.accounts.iter().map(|((namespace, name), rights)| {
            let account = ServiceAccount { namespace: namespace.clone(), name: name.clone() };
            rights.manifests(&format!("{role}:as:{namespace}:{name}"), &account)
        });
        self.host.manifests(&role, host) + &String::from_iter(accounts)
    }

    /// The roles and bindings for each member, where the host is known as `account`.
    pub fn member_manifests(&self, account: &ServiceAccount) -> String {
        let role = format!("berth:{}:{}:member", account.namespace, account.name);
        self.members.manifests(&role, account)
    }

    /// The value `rbac.roles`, of the release or of one of its groups.
    pub fn values(&self, group: Option<&str>) -> String {
        let accounts = self.accounts.iter();
        let accounts = accounts.map(|((at, name), rights)| (Some(format!("{at}/{name}")), rights));
        let mut roles = String::new();
        for (account, rights) in [(None, &self.host)].into_iter().chain(accounts) {
            for (namespace, rules) in rights.roles() {
                let mut fields = Vec::new();
                fields.extend(account.as_ref().map(|it| format!("serviceAccount: {it:?}\n")));
                fields.extend(namespace.map(|it| format!("namespace: {it:?}\n")));
                fields.push(list(&rules));
                roles += &format!("- {}", indent(&fields.concat(), 2).trim_start());
            }
        }
        let rbac = match roles.as_str() {
            "" => "rbac:\n  roles: []\n".to_owned(),
            roles => format!("rbac:\n  roles:\n{}", indent(roles, 4)),
        };
        group.map_or(rbac.clone(), |group| format!("groups:\n  {group:?}:\n{}", indent(&rbac, 4)))
    }
}

impl Rights {
    fn manifests(&self, name: &str, subject: &ServiceAccount) -> String {
        let pair = |(namespace, rules): (Option<&str>, Vec<Rule>)| {
            let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
            let place = namespace.map(|it| format!("  namespace: {it:?}\n")).unwrap_or_default();
            let head = |kind: &str| {
                format!(
                    "---\napiVersion: {RBAC}/v1\nkind: {kind}\nmetadata:\n  name: {name:?}\n{place}"
                )
            };
            let ServiceAccount { namespace, name: account } = subject;
            [
                head(kind),
                list(&rules),
                head(&format!("{kind}Binding")),
                format!("roleRef: {{apiGroup: {RBAC}, kind: {kind}, name: {name:?}}}\n"),
                "subjects:\n".to_owned(),
                format!(
                    "  - {{kind: ServiceAccount, namespace: {namespace:?}, name: {account:?}}}\n"
                ),
            ]
            .concat()
        };
        self.roles().into_iter().map(pair).collect()
    }
}

fn list(rules: &[Rule]) -> String {
    format!("rules:\n{}", String::from_iter(rules.iter().map(|rule| format!("  - {rule}\n"))))
}

fn indent(text: &str, by: usize) -> String {
    text.lines().map(|line| format!("{:by$}{line}\n", "")).collect()
}
