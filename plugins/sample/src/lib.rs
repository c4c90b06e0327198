//! Keeps a Deployment for each Foo, and reports how many of its replicas are available.

use berth_sdk::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Foo {
    spec: FooSpec,
}
resource!(Foo, "samplecontroller.k8s.io/v1alpha1", "Foo");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FooSpec {
    deployment_name: String,
    replicas: Option<i32>,
}

/// Only the part of a Deployment that this plugin reads.
#[derive(Default, Deserialize)]
struct Deployment {
    #[serde(default)]
    status: Availability,
}
resource!(Deployment, "apps/v1", "Deployment");

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Availability {
    available_replicas: i32,
}

plugin!(describe);

fn describe() -> Result<Plugin> {
    Ok(Plugin::new()
        .version(env!("CARGO_PKG_VERSION"))
        .description(env!("CARGO_PKG_DESCRIPTION"))
        .crd(Crd::yaml(include_str!("../crd.yaml")))
        .controller(Controller::new("foo", reconcile).owns::<Deployment>().writes_status()))
}

fn reconcile(Foo { spec }: Foo, cx: &Context) -> Result<Action> {
    // The read subscribes to this name, whoever holds it now.
    let current = cache::<Deployment>().namespace(cx.namespace()).get(&spec.deployment_name)?;

    match cx.children::<Deployment>().apply(&deployment(cx.name(), &spec)) {
        Err(error) if error.is("NotOwned") => {
            let name = &spec.deployment_name;
            let message = format!("the Deployment {name} exists and does not belong to this Foo");
            Event::warning("ErrResourceExists", &message).record();
            return Err(Error::terminal(message));
        }
        applied => applied?,
    };

    cx.set_status(&current.unwrap_or_default().status)?;
    // Pruning removes the old Deployment when `deploymentName` changes.
    Ok(Action::done().prune())
}

fn deployment(owner: &str, spec: &FooSpec) -> Value {
    let labels = json!({"app": "nginx", "controller": owner});
    json!({
        "metadata": {"name": spec.deployment_name},
        "spec": {
            "replicas": spec.replicas.unwrap_or(1),
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "nginx", "image": "nginx:latest"}]},
            },
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deployment_selects_its_own_pods_and_has_one_by_default() {
        let wanted = deployment("a", &FooSpec { deployment_name: "web".into(), replicas: None });
        let spec = &wanted["spec"];
        assert_eq!(wanted["metadata"]["name"], "web");
        assert_eq!(spec["replicas"], 1);
        assert_eq!(spec["selector"]["matchLabels"], spec["template"]["metadata"]["labels"]);
    }
}
