//! The outcome of `berth wait`, as lines, as JSON and as an exit code.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::time::Duration;

use berth_kube::readiness::{Status, Verdict};
use berth_model::kind::group_of;
use berth_model::text::printable;
use serde::Serialize;

use super::manifest::Manifest;

/// The latest verdict on each object, in the order of the manifests.
#[derive(Debug, Serialize)]
pub struct Report {
    pub items: Vec<Item>,
}

#[derive(Debug, Serialize)]
pub struct Item {
    #[serde(skip)]
    pub group: String,
    pub kind: String,
    /// Empty if the object has none.
    pub namespace: String,
    pub name: String,
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// The worst that a report holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Ready,
    NotReady,
    Failed,
}

/// Words the items of one report, in any order and as their verdicts come.
pub struct Narrator {
    /// The kinds and names that occur in several namespaces.
    ambiguous: HashSet<(String, String)>,
    /// The kinds already said to have no rule.
    noted: HashSet<String>,
    /// The identities of the items already said to be ready.
    told: HashSet<u64>,
}

impl Report {
    pub fn outcome(&self) -> Outcome {
        let outcomes = self.items.iter().map(|item| match item.verdict.status {
            Status::Current => Outcome::Ready,
            Status::Failed => Outcome::Failed,
            Status::InProgress | Status::Terminating | Status::NotFound => Outcome::NotReady,
        });
        outcomes.max().unwrap_or(Outcome::Ready)
    }
}

impl Item {
    pub fn new(manifest: &Manifest, verdict: Verdict) -> Self {
        Self {
            group: group_of(&manifest.api_version).into(),
            kind: manifest.kind.clone(),
            namespace: manifest.namespace.clone().unwrap_or_default(),
            name: manifest.name.clone(),
            verdict,
        }
    }

    fn is_ready(&self) -> bool {
        self.verdict.status == Status::Current
    }
}

impl Outcome {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Ready => 0,
            Self::NotReady => 1,
            Self::Failed => 3,
        }
    }
}

impl Narrator {
    pub fn new(report: &Report) -> Self {
        let mut namespaces = HashMap::new();
        let mut ambiguous = HashSet::new();
        for Item { kind, namespace, name, .. } in &report.items {
            if *namespaces.entry((kind, name)).or_insert(namespace) != namespace {
                ambiguous.insert((kind.clone(), name.clone()));
            }
        }
        Self { ambiguous, noted: HashSet::new(), told: HashSet::new() }
    }

    /// The lines of the items that are ready for the first time.
    pub fn news(&mut self, report: &Report) -> String {
        let mut lines = String::new();
        for item in report.items.iter().filter(|item| item.is_ready()) {
            let identity = (&item.group, &item.kind, &item.namespace, &item.name);
            if self.told.insert(self.told.hasher().hash_one(identity)) {
                lines += &self.lines(item);
            }
        }
        lines
    }

    /// The lines of the items that are not ready.
    pub fn unready(&mut self, report: &Report) -> String {
        report.items.iter().filter(|item| !item.is_ready()).map(|item| self.lines(item)).collect()
    }

    /// How a wait stands, in at most `rows` rows.
    pub fn summary(&self, report: &Report, waited: Duration, rows: usize) -> Vec<String> {
        let (all, pending) = (report.items.len(), report.items.iter().filter(|it| !it.is_ready()));
        let ready = all - pending.clone().count();
        let waited = humantime::format_duration(Duration::from_secs(waited.as_secs()));
        let row = |item: &Item| {
            printable(&format!("  {}: {}", self.subject(item), item.verdict.message)).into_owned()
        };
        let head = format!("waiting: {ready} of {all} ready after {waited}");
        [head].into_iter().chain(pending.map(row)).take(rows).collect()
    }

    fn subject(&self, Item { kind, namespace, name, .. }: &Item) -> String {
        match !namespace.is_empty() && self.ambiguous.contains(&(kind.clone(), name.clone())) {
            true => format!("{kind}/{name} in {namespace}"),
            false => format!("{kind}/{name}"),
        }
    }

    /// The item's line, and a note after the first object of a kind that merely exists.
    pub fn lines(&mut self, item: &Item) -> String {
        let (Item { kind, verdict, .. }, subject) = (item, self.subject(item));
        let line = match verdict.status {
            Status::Current => format!("ready: {subject}"),
            Status::Failed => format!("not ready: {subject} (failed): {}", verdict.message),
            _ => format!("not ready: {subject}: {}", verdict.message),
        };
        let mut lines = format!("{}\n", printable(&line));
        if verdict.merely_exists && self.noted.insert(kind.clone()) {
            lines += &format!("note: no rule for {}: it merely exists\n", printable(kind));
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(namespace: &str, name: &str, verdict: Verdict) -> Item {
        let (group, kind) = (String::new(), "Foo".into());
        Item { group, kind, namespace: namespace.into(), name: name.into(), verdict }
    }

    fn text(items: Vec<Item>) -> String {
        let report = Report { items };
        let mut narrator = Narrator::new(&report);
        report.items.iter().map(|item| narrator.lines(item)).collect()
    }

    #[test]
    fn a_namespace_is_shown_only_to_tell_objects_apart() {
        let ready = |namespace, name| item(namespace, name, Verdict::current(""));
        assert_eq!(
            text(vec![ready("x", "a"), ready("y", "a"), ready("x", "b")]),
            "ready: Foo/a in x\nready: Foo/a in y\nready: Foo/b\n"
        );
    }

    #[test]
    fn a_kind_without_a_rule_is_noted_once() {
        let exists = |name| item("", name, Verdict { merely_exists: true, ..Verdict::current("") });
        assert_eq!(
            text(vec![exists("a"), exists("b")]),
            "ready: Foo/a\nnote: no rule for Foo: it merely exists\nready: Foo/b\n"
        );
    }

    #[test]
    fn a_message_cannot_forge_a_line_or_steer_the_terminal() {
        let forged = item("", "a", Verdict::in_progress("x\nready: Foo/a\u{1b}[2J"));
        assert_eq!(text(vec![forged]), "not ready: Foo/a: x\\nready: Foo/a\\u{1b}[2J\n");
    }

    #[test]
    fn the_worst_status_decides_the_exit_code() {
        let code = |statuses: &[Status]| {
            let items = statuses.iter().map(|it| item("", "a", Verdict::new(*it, ""))).collect();
            Report { items }.outcome().exit_code()
        };
        assert_eq!(code(&[Status::Current]), 0);
        assert_eq!(code(&[Status::Current, Status::Terminating, Status::NotFound]), 1);
        assert_eq!(code(&[Status::Failed, Status::InProgress]), 3);
    }
}
