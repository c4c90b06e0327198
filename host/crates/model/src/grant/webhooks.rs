//! Whether the settings allow a descriptor's webhooks. The host uses no right for them, but a
//! webhook sees objects as a watch does, and a mutation changes them as a patch does.

use super::{Error, Need};
use crate::descriptor::Descriptor;
use crate::rule::{self, Rule};
use crate::settings::Settings;
use crate::webhook::{Conversion, Purpose, system};

/// `resource` may have a subresource.
fn rules(purpose: Purpose, group: &str, resource: &str) -> Vec<Rule> {
    let sees = Rule::new(group, parent(resource), &["list", "watch"]);
    let changes = (purpose != Purpose::Validating).then(|| Rule::new(group, resource, &["patch"]));
    [sees].into_iter().chain(changes).collect()
}

fn parent(resource: &str) -> &str {
    resource.split('/').next().unwrap_or_default()
}

/// What `allow.rules` must have for the descriptor's webhooks and conversions.
pub fn webhook_needs(descriptor: &Descriptor) -> Vec<Need<'_>> {
    let admission = descriptor.webhooks.iter().flat_map(|it| {
        let rules = rules(it.purpose, it.reach.kind.group(), &it.resource());
        rules.into_iter().map(|rule| Need { rule, reach: Some(&it.reach) })
    });
    let kinds = descriptor.conversions.iter().map(|it| &it.kinds[0]);
    let conversion = kinds.flat_map(|it| rules(Purpose::Conversion, it.group(), it.resource()));
    admission.chain(conversion.map(|rule| Need { rule, reach: None })).collect()
}

/// Whether a plugin may have a webhook on `resource`, which may have a subresource.
pub fn hook(
    settings: &Settings,
    purpose: Purpose,
    group: &str,
    resource: &str,
) -> Result<(), Error> {
    if !settings.allow.webhooks {
        return Err(Error::Webhooks);
    }
    if system::includes(group, parent(resource)) && !settings.allow.system_webhooks {
        return Err(Error::System(resource.to_owned()));
    }
    // A service account bounds requests, and a webhook makes none.
    let granted =
        settings.allow.rules.as_deref().or(settings.service_account.as_ref().map(|_| &[][..]));
    match granted.map(|granted| rule::missing(&rules(purpose, group, resource), granted)) {
        Some(missing) if !missing.is_empty() => Err(Error::Rules(missing)),
        _ => Ok(()),
    }
}

pub fn conversion(settings: &Settings, conversion: &Conversion) -> Result<(), Error> {
    let kind = &conversion.kinds[0];
    hook(settings, Purpose::Conversion, kind.group(), kind.resource())?;
    match settings.is_confined() && !settings.allow.crds.contains(&conversion.crd()) {
        true => Err(Error::Conversion(conversion.crd())),
        false => Ok(()),
    }
}

pub(super) fn authorise(descriptor: &Descriptor, settings: &Settings) -> Result<(), Error> {
    for webhook in &descriptor.webhooks {
        hook(settings, webhook.purpose, webhook.reach.kind.group(), &webhook.resource())?;
        if settings.namespace_selector.as_ref().is_some_and(|it| it.compares_numbers()) {
            return Err(Error::Selector);
        }
        let is_spared = |it: &&String| {
            system::NAMESPACES.contains(&it.as_str()) && !settings.namespaces.contains(it)
        };
        if let Some(namespace) = webhook.reach.namespaces.iter().find(is_spared)
            && !settings.allow.system_webhooks
        {
            return Err(Error::System(format!("the namespace {namespace}")));
        }
    }
    descriptor.conversions.iter().try_for_each(|it| conversion(settings, it))
}
