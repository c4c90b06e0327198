//! Derives the watches and writes that controllers need, in the form that the host takes.

use serde::Serialize;

use crate::action::milliseconds;
use crate::controller::Bound;
use crate::{Access, Watch};

/// The part that a descriptor and a run-time declaration share.
#[derive(Default, Serialize)]
pub(crate) struct Needs {
    pub watches: Vec<Watch>,
    controllers: Vec<Entry>,
    writes: Vec<Access>,
    /// Keeps a declaration's watch names apart from the descriptor's and from each other's.
    #[serde(skip)]
    prefix: String,
    /// For each of `watches`, the watch as it was given.
    #[serde(skip)]
    given: Vec<Watch>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    primary: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    owns: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    finalizer: Option<&'static str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    previous: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    wake_on_own_writes: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    debounce: Option<Debounce>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Debounce {
    quiet_ms: u64,
    longest_ms: u64,
}

impl Needs {
    pub fn of_declaration(name: &str) -> Self {
        Self { prefix: format!("{name}."), ..Self::default() }
    }

    pub fn add_controller(&mut self, controller: &Bound) {
        let entry = Entry {
            name: controller.name.clone(),
            primary: controller.primary.as_ref().map(|watch| self.add_watch(watch)),
            owns: controller.owns.iter().map(|watch| self.add_watch(watch)).collect(),
            finalizer: controller.finalizer.as_ref().map(|(whose, _)| *whose),
            previous: controller.previous,
            wake_on_own_writes: controller.own_writes,
            debounce: controller.debounce.map(|(quiet, longest)| Debounce {
                quiet_ms: milliseconds(quiet),
                longest_ms: milliseconds(longest),
            }),
        };
        self.controllers.push(entry);
        for watch in &controller.reads {
            self.add_watch(watch);
        }
        for (watch, _) in &controller.maps {
            let position = self.position_of(watch);
            self.watches[position].mapped = true;
        }
        for watch in &controller.owns {
            self.add_access(&Access::to_watched(watch).apply().delete());
        }
        if let Some(primary) = controller.primary.as_ref().filter(|_| controller.status) {
            self.add_access(&Access::to_watched(primary).subresource("status").patch());
        }
        for access in &controller.access {
            self.add_access(access);
        }
    }

    pub fn add_access(&mut self, access: &Access) {
        access.add_to(&mut self.writes);
    }

    /// Gives the watch's name. Equal watches are one.
    pub fn add_watch(&mut self, watch: &Watch) -> String {
        let position = self.position_of(watch);
        self.watches[position].name.clone().unwrap_or_default()
    }

    fn position_of(&mut self, watch: &Watch) -> usize {
        if let Some(position) = self.given.iter().position(|given| given == watch) {
            return position;
        }
        let name = watch.name.clone().unwrap_or_else(|| self.free_name(watch));
        self.given.push(watch.clone());
        self.watches.push(watch.clone().named(name));
        self.watches.len() - 1
    }

    fn free_name(&self, watch: &Watch) -> String {
        let mut base = format!("{}{}", self.prefix, watch.kind.name().to_ascii_lowercase());
        for part in [watch.kind.group(), if watch.members { "members" } else { "" }] {
            if !part.is_empty() {
                base = format!("{base}.{part}");
            }
        }
        let (mut name, mut number) = (base.clone(), 1);
        while self.watches.iter().any(|other| other.name.as_ref() == Some(&name)) {
            number += 1;
            name = format!("{base}-{number}");
        }
        name
    }
}
