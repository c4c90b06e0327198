//! Grants mean the same once printed as settings or as Roles, and a Plugin widens no PluginGrant.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use berth_model::descriptor::Descriptor;
use berth_model::objects::manifests::Manifests;
use berth_model::rbac::Plan;
use berth_model::settings::{HttpGrant, ServiceAccount, Settings};
use berth_model::yaml::{Format, Source};
use berth_model::{grant, text};
use serde_json::{Value, json};

const FORMAT: Format = Format { max_bytes: 1 << 26, max_depth: 8, last_key_wins: false };

static DESCRIPTOR: LazyLock<Descriptor> = LazyLock::new(|| {
    let json = r#"{"watches": [{"name": "a", "apiVersion": "v1", "kind": "Pod"}],
        "controllers": [{"name": "c", "primary": "a"}]}"#;
    Descriptor::parse("fuzz", json).unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match Settings::parse(Path::new("a"), bytes) {
        Ok(settings) => check(&settings),
        Err(error) => assert_eq!(text::printable(&error.to_string()), error.to_string()),
    }

    let mut manifests = Manifests::default();
    if let Err(error) = manifests.read(Path::new("a"), bytes) {
        assert_eq!(text::printable(&error.to_string()), error.to_string());
    }
    for (_, granted) in manifests.grants.iter().map(|it| &it.spec) {
        assert!(granted.allow.rules.is_some() && granted.sources.is_some());
        check(granted);
        for (_, plugin) in manifests.plugins.iter().map(|it| &it.spec) {
            let settings = plugin.under(granted);
            assert_eq!(rights(&settings), rights(granted));
            // It names no file of the host's.
            assert!(settings.config_from.is_empty());
            assert_eq!(settings.reference().as_ref(), Some(&plugin.module));
        }
    }
});

fn rights(it: &Settings) -> impl PartialEq + std::fmt::Debug {
    let reach = (&it.namespaces, &it.namespace_selector, &it.service_account, &it.allow);
    (reach, &it.keys, &it.sources, it.limits, it.handler)
}

fn check(settings: &Settings) {
    let unsourced = Settings { sources: None, ..settings.clone() };
    assert!(!grant::narrows(&unsourced, &unsourced, &[], true));
    for grant in &settings.allow.http {
        assert_eq!(grant.to_string().parse(), Ok(HttpGrant { ca: None, ..grant.clone() }));
    }
    if let Some(rules) = &settings.allow.rules {
        let lines = String::from_iter(rules.iter().map(|rule| format!("  - {rule}\n")));
        let pasted =
            Settings::parse(Path::new("a"), format!("allow:\n  rules:\n{lines}").as_bytes());
        assert_eq!(pasted.expect(&lines).allow.rules.as_ref(), Some(rules));
    }

    let mut plan = Plan::default();
    plan.add_plugin(&DESCRIPTOR, settings, true);
    let text = plan.manifests(&ServiceAccount { namespace: "no".into(), name: "1".into() });
    let source = Source::new(Path::new("a"), text.as_bytes(), FORMAT);
    let documents = source.and_then(|it| it.documents::<Value>()).expect(&text);
    // Each role is followed by its binding.
    let printed = documents.iter().step_by(2).map(|it| &it.value);
    let printed = printed.map(|role| json!([role["metadata"]["namespace"], role["rules"]]));
    let planned = [&plan.host].into_iter().chain(plan.accounts.values()).flat_map(|it| it.roles());
    assert_eq!(Vec::from_iter(printed), Vec::from_iter(planned.map(|role| json!(role))));
}
