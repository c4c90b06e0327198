//! Applying manifests to a local control plane.

use std::time::{Duration, Instant};

use berth_kube::cluster::{Cluster, Failure, Request};
use berth_model::crd::Crd;
use berth_model::kind::Kind;
use http::Method;
use serde_json::Value;

/// How long a kind may take to be served after its CRD was applied.
const TIMEOUT: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_millis(100);

/// Applies an object whose names have been checked.
pub async fn apply(cluster: &Cluster, object: &Value) -> Result<(), Failure> {
    // A new control plane also takes a moment to make its namespaces.
    while_not_found(|| async {
        let request = request(cluster, Method::PATCH, object).await?;
        let request = request.query("fieldManager", "berth-dev").query("force", true);
        cluster.send(&request.body("application/apply-patch+yaml", object.to_string())).await
    })
    .await
}

pub async fn delete(cluster: &Cluster, object: &Value) -> Result<(), Failure> {
    match cluster.send(&request(cluster, Method::DELETE, object).await?).await {
        Err(failure) if !failure.is_absent() => Err(failure),
        _ => Ok(()),
    }
}

/// Applies a CRD, and waits until its versions are served.
pub async fn crd(cluster: &Cluster, crd: &Crd) -> Result<(), Failure> {
    apply(cluster, &crd.object).await?;
    for (kind, _) in crd.served() {
        while_not_found(|| cluster.resolve(&kind)).await?;
    }
    Ok(())
}

async fn request(cluster: &Cluster, method: Method, object: &Value) -> Result<Request, Failure> {
    let text =
        |pointer| object.pointer(pointer).and_then(Value::as_str).filter(|it| !it.is_empty());
    let kind = |resource| {
        Kind::new(
            text("/apiVersion").unwrap_or_default(),
            text("/kind").unwrap_or_default(),
            resource,
        )
        .map_err(Failure::not_served)
    };
    let served = cluster.discover(&kind(None)?).await?;
    let namespace = text("/metadata/namespace").unwrap_or("default");
    let path =
        kind(Some(&served.resource))?.collection(if served.namespaced { namespace } else { "" });
    Ok(Request::new(method, path).segment(text("/metadata/name").unwrap_or_default()))
}

async fn while_not_found<T, F>(attempt: impl Fn() -> F) -> Result<(), Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    let deadline = Instant::now() + TIMEOUT;
    while let Err(failure) = attempt().await.map(drop) {
        if failure.code != Some(404) || Instant::now() > deadline {
            return Err(failure);
        }
        tokio::time::sleep(RETRY).await;
    }
    Ok(())
}
