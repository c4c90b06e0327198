//! `berth inspect`: what a module watches, writes and asks for.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use berth_model::descriptor::{self, Descriptor, Reach};
use berth_model::reference::Reference;
use berth_model::rule::{self, Rule};
use berth_model::settings::Settings;
use berth_model::webhook::{self, FailurePolicy, MatchCondition, Operation, Purpose, system};
use berth_model::{grant, objects, text};
use berth_runtime::Loaded;
use serde::Serialize;

use super::inputs::Described;
use super::options::dns_label;
use super::remote::Format;
use super::screen::{Screen, Tone};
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
struct Controller<'a> {
    name: &'a str,
    primary: Option<&'a str>,
    owns: Vec<&'a str>,
    finalizer: Option<&'a str>,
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
    optional: bool,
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
            eprintln!("error: {}", text::printable(&fault.message));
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
        };
        let watch = |it: &'a descriptor::Watch| Watch {
            name: &it.name,
            place: Place::new(&it.reach, settings),
            label_selector: Some(it.labels.to_string()).filter(|text| !text.is_empty()),
            field_selector: Some(it.fields.to_string()).filter(|text| !text.is_empty()),
            metadata_only: it.metadata_only,
            optional: it.optional,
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
        let needs = [grant::needs(descriptor), grant::webhook_needs(descriptor)].concat();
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
            crds: descriptor.crds.iter().map(|crd| crd.name.as_str()).collect(),
            http: module.imports_http(),
            members: needs.iter().filter_map(|need| need.reach).any(|reach| reach.members),
            rules: rule::compact(&Vec::from_iter(needs.into_iter().map(|need| need.rule))),
        }
    }

    fn has_webhooks(&self) -> bool {
        !self.webhooks.is_empty() || !self.conversions.is_empty()
    }

    /// The CRDs that it converts and does not carry. Confined, it needs them in `allow.crds` too.
    fn only_converted(&self) -> impl Iterator<Item = &str> {
        self.conversions.iter().map(|it| it.crd.as_str()).filter(|it| !self.crds.contains(it))
    }

    /// Names have been checked, and are quoted all the same: `no` and `123` are valid ones.
    fn grant(&self, namespace: &str, reference: Option<Reference>) -> String {
        let places =
            self.watches.iter().map(|it| &it.place).chain(self.writes.iter().map(|it| &it.place));
        let places = places.chain(self.webhooks.iter().map(|it| &it.place));
        let mut namespaces = BTreeSet::new();
        for place in places.filter(|place| !place.cluster_scoped) {
            namespaces.extend(
                place
                    .namespaces
                    .iter()
                    .map(String::as_str)
                    .chain(place.namespaces.is_empty().then_some(namespace)),
            );
        }
        namespaces.extend(namespaces.is_empty().then_some(namespace));
        let source = reference
            .map_or_else(|| format!("registry.example/{namespace}/{}", self.name), |it| it.name());
        let mut lines = vec![
            format!(
                "apiVersion: {}\nkind: PluginGrant\nmetadata:\n  name: {:?}\nspec:",
                objects::API_VERSION,
                self.name
            ),
            format!("  from: {{namespace: {namespace:?}}}\n  sources: [{source:?}]"),
            format!("  namespaces: {:?}\n  allow:", Vec::from_iter(namespaces)),
            format!("    rules:{}", if self.rules.is_empty() { " []" } else { "" }),
        ];
        lines.extend(self.rules.iter().map(|rule| format!("      - {rule}")));
        lines.extend(some_joined(self.only_converted()).map(|crds| {
            format!("    # To convert {crds}. This also lets a later release replace such a CRD.")
        }));
        let carried = self.crds.iter().copied().filter(|it| !self.foreign_crds.contains(it));
        let crds = Vec::from_iter(carried.chain(self.only_converted()));
        lines.extend((!crds.is_empty()).then(|| format!("    crds: {crds:?}")));
        lines.extend(self.has_webhooks().then(|| "    webhooks: true".into()));
        lines.extend(some_joined(&self.system_webhooks).map(|resources| {
            format!("    # systemWebhooks: true # For {resources}. It could keep the cluster from starting.")
        }));
        lines.extend(self.members.then(|| "    members: true".into()));
        lines.extend(self.http.then(|| {
            "    http: [] # It can send HTTP requests: list the hosts that it may call.".into()
        }));
        lines.join("\n") + "\n"
    }

    fn text(&self, mut screen: Screen) -> String {
        let version = self.version.unwrap_or_default();
        screen.line([Tone::Strong.of(self.name), Tone::Plain.of(format!(" {version}"))]);
        if let Some(description) = self.description {
            screen.line([Tone::Plain.of(description)]);
        }
        screen.line([Tone::Faint.of(self.digest)]);

        let controllers = self.controllers.iter().map(|it| {
            let primary = it.primary.map_or("singleton".into(), |watch| format!("for {watch}"));
            let owns = (!it.owns.is_empty()).then(|| format!("owns {}", it.owns.join(", ")));
            let finalizer = it.finalizer.map(|finalizer| format!("finalizer {finalizer}"));
            [it.name.into(), primary, joined([owns, finalizer])]
        });
        section(&mut screen, "Controllers", controllers);
        let watches = self.watches.iter().map(|it| {
            let notes = joined([
                it.label_selector.as_ref().map(|selector| format!("labels {selector}")),
                it.field_selector.as_ref().map(|selector| format!("fields {selector}")),
                it.metadata_only.then(|| "metadata only".into()),
                it.optional.then(|| "optional".into()),
            ]);
            [it.name.into(), it.place.kind(), it.place.scope(), notes]
        });
        section(&mut screen, "Watches", watches);
        let writes = self.writes.iter().map(|it| {
            let part = it.subresource.map(|part| format!(" {part}")).unwrap_or_default();
            [it.place.kind() + &part, it.verbs.join(", "), it.place.scope()]
        });
        section(&mut screen, "Writes and live reads", writes);
        section(&mut screen, "Webhooks", self.webhooks.iter().map(Webhook::row));
        let conversions = self.conversions.iter().map(|it| {
            let notes = joined([
                it.optional.then(|| "optional".into()),
                (!self.crds.contains(&it.crd.as_str()))
                    .then(|| "needs allow.crds, if it is confined to namespaces".into()),
            ]);
            [it.crd.clone(), it.api_versions.join(", "), notes]
        });
        section(&mut screen, "Conversions", conversions);
        let [resources, namespaces] =
            [some_joined(&self.system_webhooks), some_joined(&self.system_namespaces)]
                .map(|it| it.map(|names| format!("hooks {names}")).unwrap_or_default());
        let abilities = [
            (self.has_webhooks(), "has webhooks", "needs --webhooks and allow.webhooks"),
            (
                !resources.is_empty(),
                &resources,
                "needs allow.systemWebhooks, and could keep the cluster from starting",
            ),
            (
                !namespaces.is_empty(),
                &namespaces,
                "needs that in namespaces, and could keep the cluster from starting",
            ),
            (self.handler, "serves HTTP", "needs --serve"),
            (self.http, "sends HTTP requests", "needs allow.http"),
            (self.members, "reaches member clusters", "needs allow.members"),
        ];
        let abilities = abilities.into_iter().filter(|(has, ..)| *has);
        section(&mut screen, "Also", abilities.map(|(_, what, need)| [what.into(), need.into()]));
        section(
            &mut screen,
            "Carries (allow.crds)",
            self.crds.iter().map(|name| [(*name).to_owned()]),
        );
        let rules = self.rules.iter().map(|rule| [format!("- {rule}")]);
        section(&mut screen, "Asks for (allow.rules)", rules);
        screen.into_text()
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

impl Webhook<'_> {
    fn row(&self) -> [String; 6] {
        let part = self.subresource.map(|part| format!(" {part}")).unwrap_or_default();
        let operations = Vec::from_iter(self.operations.iter().map(|it| format!("{it:?}")));
        let conditions = some_joined(self.match_conditions.iter().map(|it| &it.name));
        let notes = joined([
            Some(format!("failure policy {:?}", self.failure_policy)),
            self.namespace_labels.as_ref().map(|selector| format!("namespace labels {selector}")),
            self.object_selector.as_ref().map(|selector| format!("labels {selector}")),
            conditions.map(|names| format!("conditions {names}")),
            some_joined(&self.reads).map(|watches| format!("reads {watches}")),
        ]);
        [
            self.name.into(),
            format!("{:?}", self.purpose).to_lowercase(),
            self.place.kind() + &part,
            operations.join(", ").to_lowercase(),
            self.place.scope(),
            notes,
        ]
    }
}

impl<'a> Place<'a> {
    fn new(reach: &'a Reach, settings: &'a Settings) -> Self {
        Self {
            api_version: reach.kind.api_version(),
            kind: reach.kind.kind(),
            resource: reach.kind.resource(),
            cluster_scoped: reach.cluster_scoped,
            namespaces: grant::namespaces(reach, settings),
            namespace_selector: settings
                .namespace_selector
                .as_ref()
                .filter(|_| !reach.cluster_scoped)
                .map(ToString::to_string),
            members: reach.members,
        }
    }

    fn kind(&self) -> String {
        format!("{} {}", self.api_version, self.kind)
    }

    fn scope(&self) -> String {
        let mut scope = match self.namespaces {
            _ if self.cluster_scoped => "cluster-scoped".to_owned(),
            [] => "all namespaces".to_owned(),
            namespaces => format!("in {}", namespaces.join(", ")),
        };
        scope.extend(self.namespace_selector.as_ref().map(|selector| format!(" with {selector}")));
        if self.members { scope + ", in members" } else { scope }
    }
}

fn joined(notes: impl IntoIterator<Item = Option<String>>) -> String {
    Vec::from_iter(notes.into_iter().flatten()).join("; ")
}

/// None if there are no names.
fn some_joined(names: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let names = Vec::from_iter(names.into_iter().map(|name| name.to_string()));
    (!names.is_empty()).then(|| names.join(", "))
}

/// Left out if it has no rows.
fn section<const N: usize>(
    screen: &mut Screen,
    title: &str,
    rows: impl Iterator<Item = [String; N]>,
) {
    let rows = Vec::from_iter(rows.map(|row| row.map(|cell| Tone::Plain.of(cell))));
    if !rows.is_empty() {
        screen.line([]);
        screen.line([Tone::Strong.of(title)]);
        screen.table(2, rows);
    }
}
