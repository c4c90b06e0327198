//! A reference survives being printed, a pull Secret serves only the registries that it names, and
//! a manifest gives only a module within the limit.

#![no_main]

use berth_model::reference::{self, Reference};
use berth_registry::{Credentials, layout};
use oci_client::secrets::RegistryAuth;
use serde_json::{Value, json};

const MAX_BYTES: u64 = 1 << 20;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (line, json) = input.split_once('\n').unwrap_or((input, ""));
    if let Ok(manifest) = serde_json::from_str(json)
        && let Ok(layer) = layout::module_layer(&manifest, MAX_BYTES)
    {
        assert!(layer.size <= MAX_BYTES && layer.media_type.ends_with("wasm"));
    }

    let (text, source) = line.split_once(' ').unwrap_or((line, ""));
    let Ok(module) = text.parse::<Reference>() else { return };
    assert_eq!(module.to_string().parse().as_ref(), Ok(&module));
    // The parts go into a URL as they are.
    let name = module.name();
    assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || "._-:/".contains(c)), "{name}");
    assert_eq!(reference::source(&name).as_ref(), Ok(&name));
    if let Ok(source) = reference::source(source) {
        let [parts, above] = [&name, &source].map(|it| Vec::from_iter(it.split('/')));
        assert_eq!(module.is_within(&source), parts.starts_with(&above));
    }

    let login = |config: String| {
        let secret = Credentials::Secret("a".into(), Ok(config.into()));
        secret.for_repository(&module.registry, &name).ok()
    };
    for server in [&module.registry, &name] {
        let own = json!({"auths": {server: {"username": "a", "password": "b"}}});
        assert_eq!(login(own.to_string()), Some(RegistryAuth::Basic("a".into(), "b".into())));
    }
    let config = serde_json::from_str::<Value>(json).unwrap_or_default();
    if let (Some(found), Some(entries)) = (login(json.into()), config["auths"].as_object()) {
        let hub = |host| if host == "index.docker.io" { "docker.io" } else { host };
        assert!(entries.iter().any(|(server, entry)| {
            let host = server.split_once("://").map_or(&**server, |it| it.1).split('/').next();
            host.map(hub) == Some(hub(&module.registry))
                && login(json!({"auths": {server: entry}}).to_string()).as_ref() == Some(&found)
        }));
    }
});
