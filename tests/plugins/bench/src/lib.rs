//! The benchmark's controllers and validator, step for step as its peers have them.
//! The config chooses one.

use berth_sdk::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Config {
    Pods(Options),
    Images(Options),
    Foos(Options),
    Budget(Options),
}

#[derive(Deserialize)]
struct Options {
    #[serde(default)]
    reuse: bool,
}

plugin!(describe);

fn describe() -> Result<Plugin> {
    let plugin = |Options { reuse }| if reuse { Plugin::new().reuse() } else { Plugin::new() };
    Ok(match config()? {
        Config::Pods(options) => plugin(options).controller(Controller::new("pods", check_pod)),
        Config::Images(options) => {
            let pods = Watch::of::<Pod>().project_to::<Pod>();
            plugin(options).controller(Controller::watching("images", pods, check_pod))
        }
        Config::Foos(options) => plugin(options).controller(
            Controller::watching("foos", Watch::of::<Foo>().on_generation(), sync_foo)
                .owns::<Deployment>()
                .writes_status(),
        ),
        Config::Budget(options) => {
            plugin(options).webhook(Webhook::validating("budget", check_budget).reads::<Claim>())
        }
    })
}

#[derive(Deserialize)]
struct Pod {
    spec: PodSpec,
}
resource!(Pod, "v1", "Pod");

#[derive(Deserialize)]
struct PodSpec {
    containers: Vec<Container>,
}

#[derive(Deserialize)]
struct Container {
    image: Option<String>,
}

fn check_pod(pod: Pod, _: &Context) -> Result<Action> {
    match pod.spec.containers.iter().all(|container| container.image.is_some()) {
        true => Ok(Action::done()),
        false => Err(Error::new("a container has no image")),
    }
}

#[derive(Deserialize)]
struct Foo {
    spec: FooSpec,
    status: Option<Availability>,
}
resource!(Foo, "samplecontroller.k8s.io/v1alpha1", "Foo");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FooSpec {
    deployment_name: String,
    replicas: i32,
}

#[derive(Deserialize)]
struct Deployment {
    spec: Scale,
    status: Availability,
}
resource!(Deployment, "apps/v1", "Deployment");

#[derive(Deserialize)]
struct Scale {
    replicas: i32,
}

#[derive(Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Availability {
    available_replicas: i32,
}

fn sync_foo(Foo { spec, status }: Foo, cx: &Context) -> Result<Action> {
    let FooSpec { deployment_name: name, replicas } = spec;
    let current = cache::<Deployment>().namespace(cx.namespace()).get(&name)?;
    match &current {
        None => {
            drop(cx.children::<Deployment>().create(&deployment(&name, cx.name(), replicas))?)
        }
        Some(current) if current.spec.replicas != replicas => {
            let patch = json!({"spec": {"replicas": replicas}});
            api::<Deployment>().namespace(cx.namespace()).patch(&name, &patch)?;
        }
        Some(_) => {}
    }
    let available = current.map(|current| current.status).unwrap_or_default();
    if status.as_ref() != Some(&available) {
        cx.set_status(&available)?;
    }
    Ok(Action::done())
}

fn deployment(name: &str, owner: &str, replicas: i32) -> Value {
    let labels = json!({"app": "nginx", "controller": owner});
    let pod = json!({"containers": [{"name": "nginx", "image": "nginx:latest"}]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec =
        json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    json!({"metadata": {"name": name}, "spec": spec})
}

/// The most replicas that the Foos of a namespace may have together.
const BUDGET: i32 = 25;

/// A Foo, as the validator needs it.
#[derive(Deserialize)]
struct Claim {
    metadata: Name,
    spec: Scale,
}
resource!(Claim, "samplecontroller.k8s.io/v1alpha1", "Foo");

#[derive(Deserialize)]
struct Name {
    name: String,
}

fn check_budget(request: &Admission<Claim>) -> Result<Decision> {
    let mut sum = request.object.spec.replicas;
    for other in cache::<Claim>().namespace(&request.namespace).list() {
        let other = other?;
        if other.metadata.name != request.name {
            sum += other.spec.replicas;
        }
    }
    Ok(match sum > BUDGET {
        true => Decision::deny(format!("{sum} replicas are over the budget of {BUDGET}")),
        false => Decision::allow(),
    })
}
