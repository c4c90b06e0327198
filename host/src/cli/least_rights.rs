//! `berth dev --rbac`: a host that has only the rights that `berth rbac` prints.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use berth_controlplane::Access;
use berth_kube::cluster::{Cluster, Failure, LeaseName, Request};
use berth_model::rbac::Plan;
use berth_model::settings::ServiceAccount;
use berth_model::yaml::{self, Format};
use berth_runtime::source::{Listing, Source};
use berth_runtime::{Loaded, Survey};
use berth_sandbox::Sandbox;
use http::Method;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::Unusable;
use crate::install;

const NAMESPACE: &str = "default";
const ACCOUNT: &str = "berth";
const TOKEN_SECONDS: u64 = 366 * 24 * 3600;
const FORMAT: Format = Format { max_bytes: 64 << 20, max_depth: 10, last_key_wins: false };

/// Makes the host's service account, and gives its kubeconfig.
pub async fn kubeconfig(admin: &Cluster, access: &Access) -> Result<NamedTempFile, Unusable> {
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": ACCOUNT}});
    install::apply(admin, &account).await?;
    let path = format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{ACCOUNT}/token");
    let request = Request::new(Method::POST, path)
        .json(&json!({"spec": {"expirationSeconds": TOKEN_SECONDS}}));
    let answer: Value = admin.fetch(&request).await?;
    let token = answer["status"]["token"].as_str().unwrap_or_default().to_owned();
    let mut file = NamedTempFile::new()?;
    write!(file, "{}", Access { token, ..access.clone() }.kubeconfig())?;
    Ok(file)
}

/// Gives out each listing once the roles are those that its plugins need.
pub struct Granting<S> {
    source: S,
    sandbox: Sandbox,
    /// Absent if the host keeps the rights that it has.
    admin: Option<Arc<Cluster>>,
    last: Listing,
    /// A plugin that cannot be loaded keeps running as it was, and so keeps its rights.
    loaded: Vec<(String, Loaded)>,
    applied: Vec<Value>,
}

impl<S> Granting<S> {
    pub fn new(source: S, sandbox: Sandbox, admin: Option<Arc<Cluster>>) -> Self {
        let (last, loaded, applied) = Default::default();
        Self { source, sandbox, admin, last, loaded, applied }
    }

    async fn grant(&mut self, admin: &Cluster) -> Result<(), Failure> {
        let mut older = std::mem::take(&mut self.loaded);
        for (name, loaded) in Survey::of(&self.sandbox, self.last.clone(), false).await.plugins {
            let running = || older.extract_if(.., |(its, _)| *its == name).next();
            self.loaded.extend(loaded.ok().map(|it| (name.clone(), it)).or_else(running));
        }
        let mut plan = Plan::default();
        for (_, Loaded { descriptor, settings, module, .. }) in &self.loaded {
            plan.add_plugin(descriptor, settings, module.imports_declare());
        }
        // `berth dev` always serves them.
        plan.add_webhooks(NAMESPACE, &LeaseName::default().name);
        let text =
            plan.manifests(&ServiceAccount { namespace: NAMESPACE.into(), name: ACCOUNT.into() });
        let roles = yaml::Source::new(Path::new("the roles"), text.as_bytes(), FORMAT);
        let roles = roles.and_then(|it| it.documents::<Value>()).map_err(Failure::unreachable)?;
        let roles = Vec::from_iter(roles.into_iter().map(|document| document.value));
        for role in roles.iter().filter(|role| !self.applied.contains(role)) {
            if let name @ Value::String(_) = &role["metadata"]["namespace"] {
                let namespace =
                    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
                install::apply(admin, &namespace).await?;
            }
            install::apply(admin, role).await?;
        }
        let is_wanted = |old: &Value| {
            roles.iter().any(|it| it["kind"] == old["kind"] && it["metadata"] == old["metadata"])
        };
        for role in self.applied.iter().filter(|old| !is_wanted(old)) {
            install::delete(admin, role).await?;
        }
        self.applied = roles;
        Ok(())
    }
}

#[async_trait]
impl<S: Source> Source for Granting<S> {
    async fn next(&mut self) -> Listing {
        let listing = self.source.next().await;
        if let Some(admin) = self.admin.clone().filter(|_| listing != self.last) {
            self.last = listing.clone();
            if let Err(error) = self.grant(&admin).await {
                tracing::error!(%error, "cannot apply the host's roles");
                self.last = Listing::default();
            }
        }
        listing
    }
}
