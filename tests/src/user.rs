//! Users with chosen rights.

use serde_json::{Value, json};

use crate::{Access, Api, Cluster, eventually, unique};

const RBAC: &str = "rbac.authorization.k8s.io";

/// A service account in the test's namespace, with a role of its own.
pub struct User {
    name: String,
    access: Access,
    admin: Api,
}

impl User {
    pub(crate) async fn create(cluster: &Cluster) -> Self {
        let name = unique("user");
        cluster
            .create(
                json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}),
            )
            .await;
        let access = cluster.service_account_access(cluster.namespace(), &name).await;
        Self { name, access, admin: Api::clone(cluster) }
    }

    pub fn access(&self) -> &Access {
        &self.access
    }

    /// A client that acts as this user.
    pub async fn api(&self) -> Api {
        Api::connect(&self.access).await
    }

    /// `NAMESPACE/NAME`, as the setting `serviceAccount` takes it.
    pub fn service_account(&self) -> String {
        format!("{}/{}", self.access.namespace, self.name)
    }

    /// The name by which the API server knows this user.
    pub fn username(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.access.namespace, self.name)
    }

    /// Replaces the user's cluster-wide rules, and waits until the new ones are in force.
    pub async fn set_rules(&self, rules: Value) {
        self.bind("ClusterRole", &self.access.namespace, rules).await;
    }

    /// Replaces the user's rules in one namespace, and waits until the new ones are in force.
    pub async fn set_rules_in(&self, namespace: &str, rules: Value) {
        self.bind("Role", namespace, rules).await;
    }

    /// Deletes the account. The API server may honour its token for ten seconds more.
    pub async fn revoke(&self) {
        self.admin.delete("serviceaccounts", &self.name).await;
    }

    async fn bind(&self, kind: &str, namespace: &str, mut rules: Value) {
        // RBAC is answered from a cache. A rule for a made-up kind shows when it has this version.
        let marker = unique("marker");
        let rule =
            json!({"apiGroups": ["tests.berth.dev"], "resources": [marker], "verbs": ["get"]});
        rules.as_array_mut().expect("the rules are an array").push(rule);

        let (version, metadata) = (format!("{RBAC}/v1"), json!({"name": self.name}));
        let role =
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules});
        let binding = json!({
            "apiVersion": version,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": self.name},
            "subjects": [{"apiGroup": RBAC, "kind": "User", "name": self.username()}],
        });
        self.admin.within(namespace).apply(json!([role, binding])).await;

        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {"user": self.username(), "resourceAttributes": {
                "namespace": namespace, "group": "tests.berth.dev", "resource": marker, "verb": "get",
            }},
        });
        eventually("the rules to be in force", async || {
            self.admin.create(&review).await["status"]["allowed"] == true
        })
        .await;
    }
}
