//! From objects to the file, which the real nginx then checks.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::Mutex;

use berth_sdk::prelude::*;

use crate::backends::{Cluster, ServicePort};
use crate::claim::Claim;
use crate::render::render;
use crate::settings::Settings;
use crate::table::Table;
use crate::word::Word;

/// Has every Service except `missing`, and every Secret except `missing`.
struct Everything(Vec<ServicePort>);

impl Cluster for Everything {
    fn ports(&mut self, _: &Word, service: &Word) -> Result<&[ServicePort]> {
        Ok(if service.as_str() == "missing" { &[] } else { &self.0 })
    }

    fn secret_version(&self, _: &Word, secret: &Word) -> Result<Option<String>> {
        Ok((secret.as_str() != "missing").then(|| "7".into()))
    }
}

fn backend(service: &str) -> Value {
    json!({"service": {"name": service, "port": {"number": 80}}})
}

fn rule(host: &str, paths: &[(&str, &str, &str)]) -> Value {
    let paths = paths.iter().map(
        |(how, path, service)| json!({"pathType": how, "path": path, "backend": backend(service)}),
    );
    json!({"host": host, "http": {"paths": paths.collect::<Value>()}})
}

fn ingress(spec: Value) -> Claim {
    Claim::of_ingress(serde_json::from_value(json!({"spec": spec})).unwrap(), None).unwrap()
}

fn redirect(host: &str, to: &str) -> Claim {
    Claim::of_redirect(serde_json::from_value(json!({"spec": {"host": host, "to": to}})).unwrap())
}

/// The file, once nginx has accepted it, and the problems of each claim.
fn rendered(claims: impl IntoIterator<Item = Claim>) -> (String, Vec<Vec<String>>) {
    let endpoints = ["10.0.0.1:8080", "[fd00::1]:8080"].map(|e| e.parse::<SocketAddr>().unwrap());
    let port = ServicePort { name: "http".into(), number: 80, endpoints: endpoints.into() };
    let (mut table, mut cluster) = (Table::default(), Everything(vec![port]));
    let add = |claim| table.add("shop", claim, &mut cluster).unwrap();
    let problems = claims.into_iter().map(add).collect();
    let text = render(&table, &Settings::default(), "/etc/nginx/tls");
    check_with_nginx(&text);
    (text, problems)
}

fn check_with_nginx(text: &str) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let directory = std::env::temp_dir().join(format!("berth-ingress-{}", std::process::id()));
    std::fs::create_dir_all(&directory).unwrap();
    // Even a check binds the ports and makes the temporary paths, so keep both to ourselves.
    let text = text.replace("listen ", "listen unix:/tmp/");
    let text = text.replace("/tmp/", &format!("{}/", directory.display()));
    let file = directory.join("nginx.conf");
    std::fs::write(&file, text).unwrap();
    let output = Command::new("nginx").args(["-t", "-e", "stderr", "-c"]).arg(&file).output();
    std::fs::remove_dir_all(&directory).unwrap();
    let output = output.expect("nginx must be on PATH; `make test` puts it there");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn assert_has(text: &str, lines: &[&str]) {
    for line in lines {
        assert!(text.contains(line), "{line} is not in {text}");
    }
}

#[test]
fn an_empty_cluster_answers_404() {
    assert_has(
        &rendered([]).0,
        &["listen 8080 default_server;", r#"location "/" { return 404; }"#],
    );
}

#[test]
fn rules_tls_defaults_and_redirects_are_served() {
    let paths = [("Prefix", "/a/", "web"), ("Prefix", "/b", "missing"), ("Exact", "/b", "api")];
    let (text, problems) = rendered([
        ingress(json!({
            "rules": [rule("shop.example", &paths), rule("*.shop.example", &[("Prefix", "/", "web")])],
            "tls": [{"hosts": ["shop.example"], "secretName": "cert"}],
            "defaultBackend": backend("rest"),
        })),
        ingress(
            json!({"defaultBackend": backend("any"), "tls": [{"hosts": ["b.example"], "secretName": "missing"}]}),
        ),
        redirect("old.example", "https://shop.example/?from=old"),
    ]);
    assert_has(
        &text,
        &[
            "upstream shop_web_80 {\n    server 10.0.0.1:8080;\n    server [fd00::1]:8080;",
            r#"location "/a/" { proxy_pass http://shop_web_80; }"#,
            r#"location = "/a" { proxy_pass http://shop_web_80; }"#,
            r#"location "/b/" { return 503; }"#,
            r#"location = "/b" { proxy_pass http://shop_api_80; }"#,
            r#"location "/" { proxy_pass http://shop_rest_80; }"#,
            "default_server;\n    location \"/\" { proxy_pass http://shop_any_80; }",
            "ssl_certificate_key $tls/shop/cert/tls.key;",
            r#"return 307 "https://shop.example/?from=old";"#,
        ],
    );
    assert_eq!(problems.iter().map(Vec::len).collect::<Vec<_>>(), [1, 1, 0], "{problems:?}");
}

#[test]
fn a_certificate_with_a_wildcard_or_no_hosts_serves_the_routed_hosts() {
    let secured = |hosts: Value| {
        let rules =
            ["a.shop.example", "b.example"].map(|host| rule(host, &[("Prefix", "/", "web")]));
        let claim =
            ingress(json!({"rules": rules, "tls": [{"hosts": hosts, "secretName": "cert"}]}));
        claim.tls.iter().map(|(host, _)| host.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(secured(json!(["*.shop.example"])), ["*.shop.example", "a.shop.example"]);
    assert_eq!(secured(json!([])), ["a.shop.example", "b.example"]);
}

#[test]
fn the_first_claim_on_a_path_keeps_it() {
    let claim = |path, service| {
        ingress(json!({"rules": [rule("a.example", &[("Prefix", path, service)])]}))
    };
    let (text, problems) = rendered([claim("/x", "first"), claim("/x/", "second")]);
    assert!(text.contains("shop_first_80") && !text.contains("second"));
    assert_eq!(problems, [vec![], vec!["a.example/x/ already has a route"]]);
}

#[test]
fn hostile_text_adds_nothing_to_the_file() {
    let good = || ingress(json!({"rules": [rule("a.example", &[("Prefix", "/", "web")])]}));
    let mut claims = vec![good()];
    for evil in
        ["a; evil on", "a\" { evil; } location \"/b", "a\nevil", "a$evil", "a\\", "a#", "a{"]
    {
        let path = format!("/{evil}");
        claims.extend([
            ingress(json!({"rules": [rule(evil, &[("Prefix", "/", "web")])]})),
            ingress(
                json!({"rules": [rule("b.example", &[("ImplementationSpecific", &path, "web")])]}),
            ),
            ingress(json!({"rules": [rule("b.example", &[("Exact", "/", evil)])]})),
            ingress(json!({"tls": [{"hosts": [evil], "secretName": "cert"}]})),
            ingress(json!({"tls": [{"hosts": ["a.example"], "secretName": evil}]})),
            redirect(evil, "https://a.example"),
            redirect("b.example", &format!("https://{evil}")),
        ]);
    }
    let (text, problems) = rendered(claims);
    assert_eq!(text, rendered([good()]).0);
    assert!(problems[1..].iter().all(|problems| problems.len() == 1), "{problems:?}");
}

#[test]
fn the_longest_names_and_too_many_of_them_still_give_a_file_that_fits() {
    let long = |first: String| format!("{first:a<63}.{0}.{0}.{1}", "a".repeat(63), "a".repeat(61));
    let path = format!("/{}", "p".repeat(248));
    let claim = |number: usize, hosts: usize| {
        let host = |host| rule(&long(format!("h{number}-{host}-")), &[("Prefix", &path, "web")]);
        ingress(json!({"rules": (0..hosts).map(host).collect::<Value>()}))
    };
    let sizes = [501, 400].into_iter().chain([100; 12]);
    let (text, problems) = rendered(sizes.enumerate().map(|(number, hosts)| claim(number, hosts)));
    assert!((900 << 10..1 << 20).contains(&text.len()), "{} bytes", text.len());
    assert_eq!(problems[0], ["it has over 500 routes or TLS hosts"]);
    assert_eq!(problems[1], ["it would take over 128 KiB of nginx.conf, and is left out"]);
    assert!(problems[2].is_empty());
    assert_eq!(problems[13], ["nginx.conf is full, so it is left out"]);
}

#[test]
fn an_ingress_of_another_class_is_ignored() {
    let claim = |class| {
        let ingress = serde_json::from_value(json!({"spec": {"ingressClassName": "ours"}}));
        Claim::of_ingress(ingress.unwrap(), class).is_some()
    };
    assert!(claim(None) && claim(Some("ours")) && !claim(Some("theirs")));
}
