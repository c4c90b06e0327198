//! A kubeconfig's secrets go to its server over TLS and into no message, and each entry of
//! `NO_PROXY` counts on its own.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use berth_kubeconfig::address::Address;
use berth_kubeconfig::{MAX_BYTES, Source, proxy};
use berth_model::yaml::{self, Format};
use berth_model::{name, text};
use http::header::AUTHORIZATION;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

const FORMAT: Format = Format { max_bytes: MAX_BYTES, max_depth: 64, last_key_wins: true };
/// The fields that name a file, a program or another server.
const OUTWARD: [&str; 6] = [
    "certificate-authority",
    "client-certificate",
    "client-key",
    "tokenFile",
    "exec",
    "auth-provider",
];
const SECRET: &str = "not-to-be-shown";

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().build().unwrap());

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (line, kubeconfig) = input.split_once('\n').unwrap_or((input, ""));
    let (server, no_proxy) = line.split_once(' ').unwrap_or((line, ""));
    if let Some(server) = Address::parse(server).filter(Address::is_https) {
        check_proxy(&server, no_proxy);
    }

    let source = yaml::Source::new(Path::new("a"), kubeconfig.as_bytes(), FORMAT);
    let Ok(Some(document)) = source.and_then(|it| it.document::<Value>()) else { return };
    let mut value = document.value;
    if value.is_object() && !value.to_string().contains(SECRET) {
        confine(&mut value);
        RUNTIME.block_on(check_config(&value));
    }
});

fn check_proxy(server: &Address, no_proxy: &str) {
    let is_direct = |list: &str| {
        let variable = |name: &str| match name {
            "HTTPS_PROXY" => Some("proxy.example:3128".to_owned()),
            "NO_PROXY" => Some(list.to_owned()),
            _ => None,
        };
        proxy::from_environment(server, variable).unwrap().is_none()
    };
    assert_eq!(is_direct(no_proxy), no_proxy.split(',').any(is_direct));
    assert_eq!(is_direct(no_proxy), is_direct(&no_proxy.to_ascii_uppercase()));
    let (host, port) = (server.host(), server.port());
    if name::is_dns_subdomain(host) || host.starts_with('[') {
        assert!(is_direct(&format!("{host}:{port}")));
        assert_eq!(is_direct(&format!("{host}:{}", port ^ 1)), is_direct(""));
    }
}

/// Takes out whatever would reach beyond the file, and marks the secrets.
fn confine(value: &mut Value) {
    // serde reads a struct from a list too, in which the fields have no names.
    match value {
        Value::Array(items) => {
            items.retain(|item| !item.is_array());
            items.iter_mut().for_each(confine);
        }
        Value::Object(fields) => fields.retain(|name, field| {
            confine(field);
            if let ("token" | "password", Value::String(text)) = (name.as_str(), &mut *field) {
                text.push_str(SECRET);
            }
            let is_unnamed = ["cluster", "user"].contains(&name.as_str()) && field.is_array();
            !is_unnamed && !OUTWARD.contains(&name.as_str())
        }),
        _ => {}
    }
}

async fn check_config(value: &Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, value.to_string()).unwrap();
    let config = match Source::file(file.path()).load(RUNTIME.handle()).await {
        Ok(config) => config,
        Err(error) => {
            let message = error.to_string();
            return assert!(text::printable(&message) == message && !message.contains(SECRET));
        }
    };
    let credential = config.credential().await.unwrap();
    let mut request = http::Request::get("/api").body(()).unwrap();
    config.prepare(&mut request, &credential).unwrap();
    let uri = request.uri();
    assert_eq!(uri.authority().unwrap(), config.address());
    assert!(!config.address().contains('@') && uri.path().ends_with("/api"));
    if uri.scheme_str() != Some("https") {
        // Only what the server's own URL holds is sent.
        let mut anonymous = http::Request::get("/api").body(()).unwrap();
        config.prepare(&mut anonymous, &Default::default()).unwrap();
        assert_eq!(request.headers().get(AUTHORIZATION), anonymous.headers().get(AUTHORIZATION));
        assert!(credential.identity.is_none());
    }
}
