//! The least PluginGrant for a module.

use std::collections::BTreeSet;

use berth_model::objects;
use berth_model::reference::Reference;

use super::{Report, some_joined};

impl Report<'_> {
    /// The CRDs that it converts and does not carry. Confined, it needs them in `allow.crds` too.
    fn only_converted(&self) -> impl Iterator<Item = &str> {
        self.conversions.iter().map(|it| it.crd.as_str()).filter(|it| !self.crds.contains(it))
    }

    /// Names have been checked, and are quoted all the same: `no` and `123` are valid ones.
    pub(super) fn grant(&self, namespace: &str, reference: Option<Reference>) -> String {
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
}
