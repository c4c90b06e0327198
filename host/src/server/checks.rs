//! The health checks that a snapshot amounts to, written as kube-apiserver writes its own.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::ops::Bound;

use berth_model::status::{
    InformerStatus, PluginState, PluginStatus, Snapshot, WebhookServer, WebhookStatus,
};
use berth_model::text::printable;

const SHUTTING_DOWN: &str = "ShuttingDown";
/// The check of the webhook server.
pub const WEBHOOKS: &str = "webhooks";

#[derive(Debug)]
pub struct Check {
    pub name: String,
    pub trouble: Option<Trouble>,
}

#[derive(Debug)]
pub struct Trouble {
    /// Short, and free of servers' messages.
    pub reason: String,
    /// Shown only to those who ask for this one check.
    pub message: Option<String>,
    /// Reported, but no failure.
    pub optional: bool,
}

#[derive(Debug)]
pub struct Checks {
    /// In the order shown.
    all: Vec<Check>,
    /// Each name's place in `all`.
    places: BTreeMap<String, usize>,
}

impl Check {
    pub fn failure(&self) -> Option<&Trouble> {
        self.trouble.as_ref().filter(|trouble| !trouble.optional)
    }

    fn of_host(name: &str, reason: Option<String>) -> Self {
        let trouble = reason.map(|reason| Trouble { reason, message: None, optional: false });
        Self { name: name.into(), trouble }
    }

    /// Of all informers with one name, the one that matters most speaks for the check.
    fn of_informers(name: &str, informers: &[&InformerStatus]) -> Self {
        let worst = informers
            .iter()
            .filter_map(|informer| Some((informer, informer.trouble()?)))
            .min_by_key(|(informer, _)| (informer.optional, informer.reason.is_none()));
        let trouble = worst.map(|(informer, reason)| Trouble {
            reason,
            message: informer.message.clone(),
            optional: informer.optional,
        });
        Self { name: name.into(), trouble }
    }

    fn of_plugin(plugin: &PluginStatus) -> Self {
        use PluginState::{Active, Draining, Failed, Loading, Paused, Standby, Unknown, Waiting};
        let trouble = match plugin.state {
            Standby | Active | Paused | Draining => None,
            Loading | Waiting | Failed | Unknown => Some(Trouble {
                reason: plugin.reason.clone().unwrap_or_else(|| format!("{:?}", plugin.state)),
                message: plugin.message.clone(),
                optional: plugin.optional,
            }),
        };
        Self { name: format!("plugin-{}", plugin.name), trouble }
    }

    fn of_webhook(plugin: &PluginStatus, webhook: &WebhookStatus) -> Self {
        let trouble = webhook.reason.clone().map(|reason| Trouble {
            reason,
            message: webhook.message.clone(),
            optional: plugin.optional || plugin.dry_run || plugin.state == PluginState::Paused,
        });
        Self { name: webhook.check.clone(), trouble }
    }

    /// A problem alone is no failure, as a Plugin object can leave one behind. One that keeps a
    /// webhook from working fails that webhook's own check.
    fn of_webhook_server(server: &WebhookServer) -> Self {
        let message = (!server.problems.is_empty()).then(|| server.problems.join("; "));
        let trouble = match (server.has_certificate, &message) {
            (false, _) => {
                Some(Trouble { reason: "NoCertificate".into(), message, optional: false })
            }
            (true, Some(_)) => Some(Trouble { reason: "Problem".into(), message, optional: true }),
            (true, None) => None,
        };
        Self { name: WEBHOOKS.into(), trouble }
    }
}

impl Checks {
    /// Nothing that a restart would not mend: an answer at all shows that the runtime turns.
    pub fn liveness() -> Self {
        Self::new(vec![Check::of_host("ping", None)])
    }

    pub fn readiness(snapshot: &Snapshot) -> Self {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for informer in &snapshot.informers {
            groups.entry((informer.member.is_some(), &informer.check)).or_default().push(informer);
        }
        let mut plugins: Vec<_> = snapshot.plugins.iter().collect();
        plugins.sort_by_key(|plugin| &plugin.name);

        let mut all = vec![Check::of_host("ping", None)];
        all.extend(groups.iter().map(|((_, name), group)| Check::of_informers(name, group)));
        all.extend(plugins.iter().map(|plugin| Check::of_plugin(plugin)));
        all.extend(snapshot.webhook_server.iter().map(Check::of_webhook_server));
        for plugin in plugins {
            all.extend(plugin.webhooks.iter().map(|webhook| Check::of_webhook(plugin, webhook)));
        }
        all.push(Check::of_host("started", not_started(snapshot)));
        all.push(Check::of_host("shutdown", snapshot.shutting_down.then(|| SHUTTING_DOWN.into())));
        Self::new(all)
    }

    fn new(all: Vec<Check>) -> Self {
        let places = all.iter().enumerate().map(|(at, check)| (check.name.clone(), at)).collect();
        Self { all, places }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Check> {
        self.all.iter()
    }

    pub fn get(&self, name: &str) -> Option<&Check> {
        self.places.get(name).map(|at| &self.all[*at])
    }

    /// Whether the checks pass, those that `exclude` names aside, and the verbose answer of `probe`.
    pub fn report(&self, probe: &str, exclude: &BTreeSet<String>) -> (bool, String) {
        let mut excluded = vec![false; self.all.len()];
        let mut unmatched = Vec::new();
        for pattern in exclude {
            if self.matching(pattern).map(|at| excluded[at] = true).count() == 0 {
                unmatched.push(format!("{pattern:?}"));
            }
        }

        let mut passed = true;
        let mut text = String::new();
        for (check, excluded) in self.all.iter().zip(excluded) {
            let name = printable(&check.name);
            let _ = match &check.trouble {
                _ if excluded => writeln!(text, "[+]{name} excluded: ok"),
                None => writeln!(text, "[+]{name} ok"),
                Some(Trouble { reason, optional: true, .. }) => {
                    writeln!(text, "[+]{name} optional: {}", printable(reason))
                }
                Some(Trouble { reason, .. }) => {
                    passed = false;
                    writeln!(text, "[-]{name} failed: {}", printable(reason))
                }
            };
        }
        if !unmatched.is_empty() {
            let names = unmatched.join(",");
            text +=
                &format!("warn: some health checks cannot be excluded: no matches for {names}\n");
        }
        text += &format!("{probe} check {}\n", if passed { "passed" } else { "failed" });
        (passed, text)
    }

    /// The places of the checks that a name, or a prefix and `*`, stands for.
    fn matching(&self, pattern: &str) -> impl Iterator<Item = usize> {
        let prefix = pattern.strip_suffix('*');
        self.places
            .range::<str, _>((Bound::Included(prefix.unwrap_or(pattern)), Bound::Unbounded))
            .take_while(move |(name, _)| prefix.map_or(*name == pattern, |it| name.starts_with(it)))
            .map(|(_, at)| *at)
    }
}

fn not_started(snapshot: &Snapshot) -> Option<String> {
    if snapshot.shutting_down {
        return Some(SHUTTING_DOWN.into());
    }
    if !snapshot.scanned {
        return Some("Scanning".into());
    }
    // Never for registration, which may be up to a leader that this replica is to replace.
    if snapshot.webhook_server.as_ref().is_some_and(|server| !server.has_certificate) {
        return Some(format!("waiting for {WEBHOOKS}"));
    }
    let first = snapshot.awaited.iter().min()?;
    Some(match snapshot.awaited.len() - 1 {
        0 => format!("waiting for plugin-{first}"),
        more => format!("waiting for plugin-{first} and {more} more"),
    })
}

#[cfg(test)]
mod tests {
    use berth_model::status::{InformerState, Reason};

    use super::*;
    use crate::server::examples::{healthy, hooked, informer, pending, troubled};

    fn report(snapshot: &Snapshot, exclude: &[&str]) -> (bool, String) {
        let exclude = exclude.iter().map(|name| name.to_string()).collect();
        Checks::readiness(snapshot).report("readyz", &exclude)
    }

    #[test]
    fn each_informer_and_plugin_has_a_line_with_a_short_reason() {
        let expected = "\
[+]ping ok
[+]informer-deployments.apps ok
[-]informer-foos.example.dev failed: KindNotServed
[+]federatedinformer-east-secrets ok
[-]federatedinformer-west-secrets failed: InvalidKubeconfig
[-]plugin-broken failed: InvalidSettings
[+]plugin-reloader ok
[-]plugin-sample failed: waiting for informer-foos.example.dev
[-]started failed: waiting for plugin-broken and 1 more
[+]shutdown ok
readyz check failed
";
        assert_eq!(report(&troubled(), &[]), (false, expected.into()));
    }

    #[test]
    fn a_check_fails_if_any_required_informer_of_its_name_does() {
        let mut snapshot = healthy();
        let mut optional = pending("pods", Reason::Forbidden);
        optional.optional = true;
        snapshot.informers = vec![informer("pods"), optional];
        let (passed, text) = report(&snapshot, &[]);
        assert!(passed && text.contains("[+]informer-pods optional: Forbidden\n"), "{text}");

        snapshot.informers[0].state = InformerState::Syncing;
        assert!(report(&snapshot, &[]).1.contains("[-]informer-pods failed: Syncing\n"));
        snapshot.informers.push(pending("pods", Reason::ListFailed));
        assert!(report(&snapshot, &[]).1.contains("[-]informer-pods failed: ListFailed\n"));
    }

    #[test]
    fn an_informer_that_is_reconnecting_passes_until_it_is_stale() {
        let mut snapshot = healthy();
        snapshot.informers[0].reason = Some(Reason::Unreachable);
        assert!(report(&snapshot, &[]).0);
        snapshot.informers[0].state = InformerState::Stale;
        assert!(report(&snapshot, &[]).1.contains(" failed: Stale\n"));
    }

    #[test]
    fn only_required_plugins_that_cannot_run_fail() {
        use PluginState::*;
        for state in [Loading, Waiting, Standby, Active, Paused, Draining, Failed] {
            let mut snapshot = healthy();
            snapshot.plugins[0].state = state;
            assert_eq!(report(&snapshot, &[]).0, !matches!(state, Loading | Waiting | Failed));
            snapshot.plugins[0].optional = true;
            assert!(report(&snapshot, &[]).0, "{state:?}");
        }
    }

    #[test]
    fn started_outlasts_later_faults_and_ends_with_shutdown() {
        let started = |snapshot: &Snapshot| {
            let checks = Checks::readiness(snapshot);
            checks.get("started").unwrap().failure().map(|trouble| trouble.reason.clone())
        };
        assert_eq!(started(&Snapshot::default()).unwrap(), "Scanning");
        let mut snapshot = troubled();
        snapshot.awaited = vec!["sample".into()];
        assert_eq!(started(&snapshot).unwrap(), "waiting for plugin-sample");
        snapshot.awaited.clear();
        assert_eq!(started(&snapshot), None);
        snapshot.shutting_down = true;
        assert_eq!(started(&snapshot).unwrap(), "ShuttingDown");
    }

    #[test]
    fn a_webhook_fails_only_for_a_plugin_that_is_required_and_acts() {
        let mut snapshot = hooked();
        assert!(
            report(&snapshot, &[]).1.contains("[+]webhooks ok\n[+]webhook-reloader.guard ok\n")
        );
        snapshot.plugins[0].webhooks[0].reason = Some(WebhookStatus::NOT_REGISTERED.into());
        let (passed, text) = report(&snapshot, &[]);
        let lines = "[-]webhook-reloader.guard failed: NotRegistered\n[+]started ok\n";
        assert!(!passed && text.contains(lines), "{text}");

        let excuses: [fn(&mut PluginStatus); 3] =
            [|it| it.optional = true, |it| it.dry_run = true, |it| it.state = PluginState::Paused];
        for excuse in excuses {
            let mut snapshot = snapshot.clone();
            excuse(&mut snapshot.plugins[0]);
            let (passed, text) = report(&snapshot, &[]);
            assert!(passed && text.contains(".guard optional: NotRegistered\n"), "{text}");
        }
    }

    #[test]
    fn the_webhook_server_fails_and_holds_up_the_start_only_without_a_certificate() {
        assert!(!report(&healthy(), &[]).1.contains("webhooks"));
        let mut snapshot = hooked();
        snapshot.webhook_server.as_mut().unwrap().problems.push("no rights".into());
        let (passed, text) = report(&snapshot, &[]);
        assert!(passed && text.contains("[+]webhooks optional: Problem\n"), "{text}");

        snapshot.webhook_server.as_mut().unwrap().has_certificate = false;
        let (_, text) = report(&snapshot, &[]);
        assert!(text.contains("[-]webhooks failed: NoCertificate\n"), "{text}");
        assert!(text.contains("[-]started failed: waiting for webhooks\n"), "{text}");
    }

    #[test]
    fn exclusions_take_names_and_prefixes_and_warn_of_the_rest() {
        let exclude =
            ["*informer", "federated*", "informer-*", "plugin-*", "started", "a\"\né", "p"];
        let (passed, text) = report(&troubled(), &exclude);
        assert!(passed && text.starts_with("[+]ping ok\n"), "{text}");
        assert!(text.contains("[+]plugin-broken excluded: ok\n"));
        let warning = r#"cannot be excluded: no matches for "*informer","a\"\né","p""#;
        assert!(text.ends_with(&format!("{warning}\nreadyz check passed\n")), "{text}");
    }

    #[test]
    fn a_file_name_cannot_forge_a_line() {
        let mut snapshot = healthy();
        snapshot.plugins[0].name = "a\nreadyz check failed".into();
        assert!(report(&snapshot, &[]).1.contains("[+]plugin-a\\nreadyz check failed ok\n"));
    }
}
