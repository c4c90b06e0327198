//! `berth release`: takes a plugin's finalizers off every object, without its module.

use std::collections::HashSet;
use std::process::ExitCode;

use berth_capabilities::finalizers;
use berth_kube::cluster::{Cluster, Failure, Request};
use berth_kube::informer::{Object, Spec};
use berth_model::descriptor::is_finalizer_of;
use berth_model::text::printable;
use berth_model::{child, name};
use futures_util::StreamExt;
use http::Method;

use super::options::ClusterOptions;
use super::{Unusable, print};

const AFTER_HELP: &str = "\
Remove or retire the plugin first, or it puts its finalizers back. Its clean-up is not run.

Examples:
  berth release protector --dry-run
  berth release protector

Exit codes: 0 done, 1 some objects may still hold one, 2 bad input or no cluster.";

const LISTS_AT_ONCE: usize = 4;
/// For a list that is throttled or expires, and for an object whose finalizers keep changing.
const ATTEMPTS: usize = 5;

/// Remove a plugin's finalizers from all objects of all kinds
#[derive(Debug, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The plugin, whose finalizers are berth.dev/NAME and berth.dev/NAME.CONTROLLER
    #[arg(value_parser = plugin_name)]
    name: String,

    /// Only list the objects that hold them
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    cluster: ClusterOptions,
}

fn plugin_name(text: &str) -> Result<String, String> {
    let refusal = || format!("a plugin's name is {}", name::DNS_LABEL);
    name::is_dns_label(text).then(|| text.to_owned()).ok_or_else(refusal)
}

pub fn run(args: Args) -> ExitCode {
    super::block_on(release_all(args))
}

async fn release_all(Args { name, dry_run, cluster }: Args) -> Result<ExitCode, Unusable> {
    let cluster = Cluster::connect(cluster.into()).await?;
    let catalog = cluster.catalog(&["list", "patch"]).await;
    let catalog = catalog.map_err(|failure| format!("{}: {failure}", cluster.address()))?;
    let mut failures = 0;
    let mut fail = |message: String| {
        failures += 1;
        eprintln!("error: {}", printable(&message));
    };
    for (api_version, cause) in &catalog.unknown {
        fail(format!("cannot discover the kinds of {api_version}: {cause}"));
    }

    let (cluster, name) = (&*cluster, name.as_str());
    let lists = futures_util::stream::iter(catalog.kinds).map(|kind| async move {
        let spec = Spec { metadata_only: true, ..Spec::all(kind, "") };
        (list(cluster, &spec, name).await, spec)
    });
    let (mut lists, mut seen, mut count) = (lists.buffered(LISTS_AT_ONCE), HashSet::new(), 0);
    while let Some((listed, spec)) = lists.next().await {
        let resource = spec.kind.qualified();
        let objects = listed.unwrap_or_else(|failure| {
            fail(format!("cannot list {resource}: {failure}"));
            Vec::new()
        });
        // Events are served by two groups.
        for object in objects.into_iter().filter(|object| seen.insert(object.uid.clone())) {
            let mut held = object.finalizers.to_vec();
            held.retain(|finalizer| is_finalizer_of(name, finalizer));
            let (subject, held) = (format!("{resource} {}", object.key), held.join(", "));
            if !dry_run && let Err(failure) = release(cluster, &spec, object, name).await {
                let failure =
                    if spec.kind.is_secret() { failure.without_values() } else { failure };
                fail(format!("cannot release {subject}: {failure}"));
                continue;
            }
            count += 1;
            print(&format!("{}\n", printable(&format!("{subject}: {held}"))));
        }
    }

    let objects = if count == 1 { "object" } else { "objects" };
    eprintln!("{count} {objects} {}", if dry_run { "would be released" } else { "released" });
    if failures > 0 {
        eprintln!(
            "others may hold finalizers of {name}: mend the errors above, and run this again"
        );
    }
    Ok(u8::from(failures > 0).into())
}

async fn list(cluster: &Cluster, spec: &Spec, plugin: &str) -> Result<Vec<Object>, Failure> {
    let mut attempt = 0;
    loop {
        attempt += 1;
        match finalizers::list_objects(cluster, spec, |finalizer| {
            is_finalizer_of(plugin, finalizer)
        })
        .await
        {
            Err(failure) if attempt < ATTEMPTS && matches!(failure.code, Some(410 | 429)) => {
                tokio::time::sleep(failure.retry_after.unwrap_or_default()).await;
            }
            listed => return listed,
        }
    }
}

/// An object that has gone, or has been made again under its name, needs nothing.
async fn release(
    cluster: &Cluster,
    spec: &Spec,
    mut object: Object,
    plugin: &str,
) -> Result<(), Failure> {
    let (key, uid) = (object.key.clone(), object.uid.clone());
    let request =
        |method| Request::new(method, spec.kind.collection(key.namespace())).segment(key.name());
    let attempts = async {
        for attempt in 1.. {
            let (ours, others): (Vec<_>, Vec<_>) = (object.finalizers.iter().cloned())
                .partition(|finalizer| is_finalizer_of(plugin, finalizer));
            if ours.is_empty() || object.uid != uid {
                break;
            }
            let patch = request(Method::PATCH).query("fieldManager", child::field_manager(plugin));
            match cluster.send(&finalizers::patch(patch, &object, &others, None)).await {
                Ok(_) => break,
                Err(failure) if attempt < ATTEMPTS && matches!(failure.code, Some(422 | 429)) => {
                    tokio::time::sleep(failure.retry_after.unwrap_or_default()).await;
                }
                Err(failure) => return Err(failure),
            }
            let now = cluster.send(&request(Method::GET)).await?.bytes().await?;
            object = Object::parse(&now, spec.form())
                .map_err(|error| Failure::garbled("object", error))?;
        }
        Ok(())
    };
    attempts.await.or_else(|failure| if failure.is_absent() { Ok(()) } else { Err(failure) })
}
