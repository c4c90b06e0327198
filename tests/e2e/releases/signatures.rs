//! Signatures by cosign 2 and 3.

use axum::http::{StatusCode, Uri};
use axum::response::Redirect;
use berth_tests::bench::variant;
use berth_tests::releases::{GRANTS, PLUGINS, plugin, stamp, wait_active, wait_for_reason};
use berth_tests::*;

use super::platform;

async fn only_the_granted_key_releases(version: u8) {
    let ((cluster, registry, host), ours, theirs) =
        tokio::join!(platform(), Cosign::generate(version), Cosign::generate(version));
    cluster.patch(GRANTS, "stamper", json!({"spec": {"keys": [ours.public_key()]}})).await;
    let cache = cluster.temp_dir();
    let host = host.flag("--cache-dir", &cache).start_ready().await;
    let first = registry.push("default/stamper:1", module("scripted")).await;
    cluster.create(plugin("stamper", &registry.reference("default/stamper:1"), "signed")).await;
    wait_for_reason(&cluster, "stamper", "Unverified", "is not signed").await;

    // A new generation is tried at once.
    let retry = async |module: &str| {
        cluster
            .patch(
                PLUGINS,
                "stamper",
                json!({"spec": {"module": module, "config": {"try": unique("")}}}),
            )
            .await
    };
    theirs.sign(&first).await;
    ours.attest(&first).await;
    retry(&first).await;
    wait_for_reason(&cluster, "stamper", "Unverified", "by none of the allowed keys").await;
    let kept = cache
        .read_dir()
        .unwrap()
        .flatten()
        .flat_map(|it| it.path().read_dir().into_iter().flatten().flatten().chain([it]));
    assert_eq!(kept.filter(|it| it.path().is_file()).count(), 0, "nothing is kept or compiled");

    ours.sign(&first).await;
    retry(&first).await;
    wait_active(&cluster, "stamper").await;

    // Whoever can write to the registry files the good signature under another module.
    let second = registry.push("default/stamper:2", variant("scripted", 2)).await;
    let tag = |pinned: &str| {
        pinned.rsplit('@').next().unwrap().replace(':', "-")
            + if version == 2 { ".sig" } else { "" }
    };
    registry
        .oras([
            "tag",
            &format!("{}/default/stamper:{}", registry.address, tag(&first)),
            &tag(&second),
        ])
        .run()
        .await
        .success();
    retry(&second).await;
    wait_for_reason(&cluster, "stamper", "Unverified", "the signature of another digest").await;
    assert_eq!(stamp(&cluster, "stamper").await, "signed");

    // What runs, and what the cache holds, falls with its key.
    let next = Cosign::generate(version).await;
    cluster.patch(GRANTS, "stamper", json!({"spec": {"keys": [next.public_key()]}})).await;
    host.wait_for_state("stamper", "failed").await;
    next.sign(&second).await;
    retry(&second).await;
    wait_active(&cluster, "stamper").await;
}

#[tokio::test]
async fn cosign_2_signs_under_a_tag() {
    only_the_granted_key_releases(2).await;
}

#[tokio::test]
async fn cosign_3_signs_in_a_bundle() {
    only_the_granted_key_releases(3).await;
}

/// Gives the address of a front that has a repository's referrers under their API, and not under a tag.
async fn with_referrers_api(registry: &Registry) -> String {
    let real = registry.address.clone();
    let answer = move |uri: Uri| async move {
        let path = uri.path().replace("/referrers/sha256:", "/manifests/sha256-");
        match uri.path().contains("/manifests/sha256-") {
            true => Err(StatusCode::NOT_FOUND),
            false => Ok(Redirect::temporary(&format!("http://{real}{path}"))),
        }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    address
}

#[tokio::test]
async fn a_bundle_is_found_through_the_referrers_api_for_settings_with_keys() {
    let (registry, key) = tokio::join!(Registry::start(), Cosign::generate(3));
    let (pinned, front) =
        (registry.push("sample:1", module("sample")).await, with_referrers_api(&registry).await);
    let directory = Scratch::new("berth-test-").unwrap();
    let settings = json!({"module": format!("oci://{front}/sample:1"), "keys": [key.public_key()]});
    write_atomically(&directory.path().join("sample.yaml"), settings.to_string());
    let check = registry.berth(["check", "--plain-http-registry", &front]).arg(directory.path());
    let output = check.run().await;
    assert!(output.code == Some(1) && output.stdout.contains("is not signed"), "{output:?}");
    key.sign(&pinned).await;
    assert_eq!(check.run().await.success(), "ok      sample\n");
}
