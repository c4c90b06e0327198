//! `berth inspect`: what a module watches, writes and asks for.

mod grant;
mod text;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use berth_model::descriptor::{self, Descriptor, Reach};
use berth_model::grant::{namespaces, needs, webhook_needs};
use berth_model::rule::{self, Rule};
use berth_model::settings::Settings;
use berth_model::text::printable;
use berth_model::webhook::{self, FailurePolicy, MatchCondition, Operation, Purpose, system};
use berth_runtime::Loaded;
use serde::Serialize;

use super::inputs::Described;
use super::options::dns_label;
use super::remote::Format;
use super::screen::Screen;
use super::{Unusable, print};

const AFTER_HELP: &str = "\
Examples:
  berth inspect sample.wasm
  berth inspect replicator.wasm --settings team-a.yaml -o json
  berth inspect oci://registry.example/team-a/backup:1.4.0 --grant team-a

Exit codes: 0 shown, 1 the module or the settings would be refused, 2 a file is missing.";

/// Show what a module watches, writes and asks for, without a cluster
#[derive(Debug, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[arg(value_name = "FILE.wasm|REF", help = "The module, as a file or as oci://REFERENCE")]
    module: PathBuf,

    /// Print the least PluginGrant for a Plugin in this namespace
    #[arg(long, value_name = "NAMESPACE", value_parser = dns_label, conflicts_with = "output")]
    grant: Option<String>,

    /// The format of the output
    #[arg(short, long, value_enum, default_value_t = Format::Text, value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    described: Described,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    name: &'a str,
    digest: &'a str,
    version: Option<&'a str>,
    description: Option<&'a str>,
    controllers: Vec<Controller<'a>>,
    watches: Vec<Watch<'a>>,
    writes: Vec<Write<'a>>,
    webhooks: Vec<Webhook<'a>>,
    conversions: Vec<Conversion<'a>>,
    /// The resources that it may hook only with `allow.systemWebhooks`.
    system_webhooks: BTreeSet<String>,
    /// The system's namespaces that its webhooks name.
    #[serde(skip)]
    system_namespaces: BTreeSet<&'a str>,
    handler: bool,
    mapper: bool,
    single: bool,
    /// What its requests, and the watches that its reads start, may reach.
    role: &'a [Rule],
    /// Whether it can make outbound requests at all.
    http: bool,
    members: bool,
    /// The least `allow.rules` with which it loads.
    rules: Vec<Rule>,
    /// The names of those that it carries.
    crds: Vec<&'a str>,
    /// Those among them that a host refuses to apply, as they name a webhook that is not the plugin's.
    #[serde(skip)]
    foreign_crds: Vec<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Controller<'a> {
    name: &'a str,
    primary: Option<&'a str>,
    owns: Vec<&'a str>,
    finalizer: Option<&'a str>,
    mapped: bool,
    wake_on_own_writes: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Watch<'a> {
    name: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
    label_selector: Option<String>,
    field_selector: Option<String>,
    metadata_only: bool,
    projection: Option<Vec<String>>,
    optional: bool,
    mapped: bool,
    mapped_indexes: &'a [String],
}

#[derive(Serialize)]
struct Write<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    subresource: Option<&'a str>,
    verbs: Vec<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Webhook<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    purpose: Purpose,
    #[serde(flatten)]
    place: Place<'a>,
    subresource: Option<&'a str>,
    operations: &'a [Operation],
    /// Its own `namespaceSelector`. That of the place is from the settings.
    namespace_labels: Option<String>,
    object_selector: Option<String>,
    match_conditions: &'a [MatchCondition],
    failure_policy: FailurePolicy,
    timeout_seconds: u8,
    reads: Vec<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Conversion<'a> {
    crd: String,
    api_versions: Vec<&'a str>,
    optional: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Place<'a> {
    api_version: &'a str,
    kind: &'a str,
    resource: &'a str,
    cluster_scoped: bool,
    namespaces: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace_selector: Option<String>,
    members: bool,
}

pub fn run(args: Args) -> ExitCode {
    super::block_on(inspect(args))
}

async fn inspect(args: Args) -> Result<ExitCode, Unusable> {
    let reference = args.module.to_str().and_then(|text| text.parse().ok());
    let (name, loaded) = match args.described.load(args.module).await? {
        Ok(loaded) => loaded,
        Err(fault) => {
            eprintln!("error: {}", printable(&fault.message));
            return Ok(ExitCode::FAILURE);
        }
    };
    let report = Report::new(&name, &loaded);
    if let Some(namespace) = &args.grant {
        print(&report.grant(namespace, reference.or(loaded.settings.reference())));
        if let Some(resources) = some_joined(&report.system_webhooks) {
            eprintln!(
                "warning: a webhook on {resources} could keep the cluster from starting, so this \
                 grant does not admit the plugin; uncomment systemWebhooks to accept that"
            );
        }
        if let Some(namespaces) = some_joined(&report.system_namespaces) {
            eprintln!(
                "warning: this grant lets webhooks refuse writes in {namespaces}, which could keep \
                 the cluster from starting"
            );
        }
        return Ok(ExitCode::SUCCESS);
    }
    print(&match args.output {
        Format::Json => serde_json::to_string_pretty(&report)? + "\n",
        Format::Text => report.text(Screen::for_stdout()),
    });
    Ok(ExitCode::SUCCESS)
}

impl<'a> Report<'a> {
    fn new(name: &'a str, Loaded { module, settings, descriptor, .. }: &'a Loaded) -> Self {
        let watch_name = |position: &usize| descriptor.watches[*position].name.as_str();
        let controller = |it: &'a descriptor::Controller| Controller {
            name: &it.name,
            primary: it.primary.as_ref().map(watch_name),
            owns: it.owns.iter().map(watch_name).collect(),
            finalizer: it.finalizer.as_deref(),
            mapped: it.mapped,
            wake_on_own_writes: it.wake_on_own_writes,
        };
        let watch = |it: &'a descriptor::Watch| Watch {
            name: &it.name,
            place: Place::new(&it.reach, settings),
            label_selector: Some(it.labels.to_string()).filter(|text| !text.is_empty()),
            field_selector: Some(it.fields.to_string()).filter(|text| !text.is_empty()),
            metadata_only: it.metadata_only,
            projection: it.chosen.shown.listed(),
            optional: it.optional,
            mapped: it.mapped,
            mapped_indexes: &it.mapped_indexes,
        };
        let write = |it: &'a descriptor::Write| Write {
            place: Place::new(&it.reach, settings),
            subresource: it.subresource.as_deref(),
            verbs: it.verbs.iter().map(|verb| verb.as_str()).collect(),
        };
        let webhook = |it: &'a webhook::Webhook| Webhook {
            name: &it.name,
            purpose: it.purpose,
            place: Place::new(&it.reach, settings),
            subresource: it.subresource.as_deref(),
            operations: &it.operations,
            namespace_labels: Some(it.namespace_selector.to_string()).filter(|it| !it.is_empty()),
            object_selector: Some(it.object_selector.to_string()).filter(|it| !it.is_empty()),
            match_conditions: &it.match_conditions,
            failure_policy: it.failure_policy,
            timeout_seconds: it.timeout_seconds,
            reads: it.reads.iter().map(watch_name).collect(),
        };
        let conversion = |it: &'a webhook::Conversion| Conversion {
            crd: it.crd(),
            api_versions: it.kinds.iter().map(|kind| kind.api_version()).collect(),
            optional: it.optional,
        };
        let hooked = descriptor.webhooks.iter().flat_map(|it| &it.reach.namespaces);
        let is_converted = |name: &str| descriptor.conversions.iter().any(|it| it.crd() == name);
        let foreign =
            descriptor.crds.iter().filter(|it| it.has_webhook() && !is_converted(&it.name));
        let needs = [needs(descriptor), webhook_needs(descriptor)].concat();
        Self {
            name,
            digest: module.digest(),
            version: descriptor.version.as_deref(),
            description: descriptor.description.as_deref(),
            controllers: descriptor.controllers.iter().map(controller).collect(),
            watches: descriptor.watches.iter().map(watch).collect(),
            writes: descriptor.writes.iter().map(write).collect(),
            webhooks: descriptor.webhooks.iter().map(webhook).collect(),
            conversions: descriptor.conversions.iter().map(conversion).collect(),
            system_webhooks: system_resources(descriptor),
            system_namespaces: hooked
                .map(String::as_str)
                .filter(|it| system::NAMESPACES.contains(it))
                .collect(),
            foreign_crds: foreign.map(|crd| crd.name.as_str()).collect(),
            handler: descriptor.handler,
            mapper: descriptor.mapper,
            single: descriptor.single,
            role: &descriptor.role,
            crds: descriptor.crds.iter().map(|crd| crd.name.as_str()).collect(),
            http: module.imports_http(),
            members: needs.iter().filter_map(|need| need.reach).any(|reach| reach.members),
            rules: rule::compact(&Vec::from_iter(needs.into_iter().map(|need| need.rule))),
        }
    }

    fn has_webhooks(&self) -> bool {
        !self.webhooks.is_empty() || !self.conversions.is_empty()
    }
}

/// An optional conversion is not among them, as the plugin loads without it.
fn system_resources(descriptor: &Descriptor) -> BTreeSet<String> {
    let converted = descriptor.conversions.iter().filter(|it| !it.optional).map(|it| &it.kinds[0]);
    let kinds = descriptor.webhooks.iter().map(|it| &it.reach.kind).chain(converted);
    kinds
        .filter(|it| system::includes(it.group(), it.resource()))
        .map(|it| it.qualified())
        .collect()
}

impl<'a> Place<'a> {
    fn new(reach: &'a Reach, settings: &'a Settings) -> Self {
        Self {
            api_version: reach.kind.api_version(),
            kind: reach.kind.kind(),
            resource: reach.kind.resource(),
            cluster_scoped: reach.cluster_scoped,
            namespaces: namespaces(reach, settings),
            namespace_selector: settings
                .namespace_selector
                .as_ref()
                .filter(|_| !reach.cluster_scoped)
                .map(ToString::to_string),
            members: reach.members,
        }
    }
}

/// None if there are no names.
fn some_joined(names: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let names = Vec::from_iter(names.into_iter().map(|name| name.to_string()));
    (!names.is_empty()).then(|| names.join(", "))
}
