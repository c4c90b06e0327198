//! The report, for people.

use super::{Place, Report, Webhook, some_joined};
use crate::cli::screen::{Screen, Tone};

impl Report<'_> {
    pub(super) fn text(&self, mut screen: Screen) -> String {
        let version = self.version.unwrap_or_default();
        screen.line([Tone::Strong.of(self.name), Tone::Plain.of(format!(" {version}"))]);
        if let Some(description) = self.description {
            screen.line([Tone::Plain.of(description)]);
        }
        screen.line([Tone::Faint.of(self.digest)]);

        let controllers = self.controllers.iter().map(|it| {
            let keys = if it.mapped { "keys from the mapper" } else { "singleton" };
            let primary = it.primary.map_or(keys.into(), |watch| format!("for {watch}"));
            let owns = (!it.owns.is_empty()).then(|| format!("owns {}", it.owns.join(", ")));
            let finalizer = it.finalizer.map(|finalizer| format!("finalizer {finalizer}"));
            let wakes =
                (it.wake_on_own_writes && !it.mapped).then(|| "woken by its own writes".into());
            [it.name.into(), primary, joined([owns, finalizer, wakes])]
        });
        section(&mut screen, "Controllers", controllers);
        let watches = self.watches.iter().map(|it| {
            let notes = joined([
                it.label_selector.as_ref().map(|selector| format!("labels {selector}")),
                it.field_selector.as_ref().map(|selector| format!("fields {selector}")),
                it.metadata_only.then(|| "metadata only".into()),
                it.projection.as_ref().map(|paths| format!("only {}", paths.join(", "))),
                it.optional.then(|| "optional".into()),
                it.mapped.then(|| "mapped".into()),
                some_joined(it.mapped_indexes).map(|names| format!("mapped indexes {names}")),
            ]);
            [it.name.into(), it.place.kind(), it.place.scope(), notes]
        });
        section(&mut screen, "Watches", watches);
        let writes = self.writes.iter().map(|it| {
            let part = it.subresource.map(|part| format!(" {part}")).unwrap_or_default();
            [it.place.kind() + &part, it.verbs.join(", "), it.place.scope()]
        });
        section(&mut screen, "Writes and live reads", writes);
        let role = self.role.iter().map(|rule| [format!("- {rule}")]);
        section(&mut screen, "Role, for its own requests and the watches that reads start", role);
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
            (self.mapper, "has a mapper", "it turns events into keys itself"),
            (self.single, "has a single instance", "its calls take turns, and share memory"),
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

impl Place<'_> {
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
