//! The host's own authority and certificates from files, as they change under load.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

const SECRET: &str = "berth-webhook-ca";

fn decode(value: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap_or_default()).unwrap()).unwrap()
}

/// Waits until the configuration's bundle satisfies `condition`.
async fn wait_for_bundle(cluster: &Cluster, condition: impl Fn(&str) -> bool) {
    let is_met = |it: &Value| condition(&decode(&it["webhooks"][0]["clientConfig"]["caBundle"]));
    cluster.wait_for(VALIDATING, &configuration(cluster), is_met).await;
}

/// Waits until the Secret has another key than `old` had, and its authorities are registered.
async fn rotated(cluster: &Cluster, old: &Value) -> Value {
    let is_new = |it: &Value| {
        it["data"]["ca.key"] != old["data"]["ca.key"]
            && decode(&it["data"]["ca.key"]).contains("KEY")
    };
    let secret = cluster.wait_for("secrets", SECRET, is_new).await;
    wait_for_bundle(cluster, |it| it == decode(&secret["data"]["ca.crt"])).await;
    secret
}

async fn backdate(cluster: &Cluster, hours: i64) {
    let issued = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(hours);
    cluster.patch("secrets", SECRET, json!({"stringData": {"issued": issued.to_string()}})).await;
}

#[tokio::test]
async fn the_authority_is_rotated_under_load_however_that_comes_about() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let host = host(&cluster, &guarded(&cluster).await).through(&proxy).start_ready().await;
    wait_until_guarded(&cluster).await;
    let first = cluster.get("secrets", SECRET).await;
    let story = async {
        // The API server knows only the old authority, and must accept the new certificate on new connections.
        let held = proxy.hold(Match::writes().resource("validatingwebhookconfigurations"));
        cluster.delete("secrets", SECRET).await;
        held.wait_for_hits(1).await;
        for replies in
            futures_util::future::join_all((0..20).map(|_| offer(&cluster, "good"))).await
        {
            assert_eq!(replies.status, 201, "{replies:?}");
        }
        held.lift().await;
        let deleted = rotated(&cluster, &first).await;

        backdate(&cluster, 300 * 24).await;
        let aged = rotated(&cluster, &deleted).await;
        cluster.patch("secrets", SECRET, json!({"stringData": {"ca.key": "spoiled"}})).await;
        let spoiled = rotated(&cluster, &aged).await;

        backdate(&cluster, 2).await;
        wait_for_bundle(&cluster, |it| it.matches("BEGIN").count() == 1).await;
        assert_eq!(
            cluster.get("secrets", SECRET).await["data"]["ca.key"],
            spoiled["data"]["ca.key"]
        );

        let backup = with(
            &first["data"],
            json!({"issued": BASE64_STANDARD.encode((jiff::Timestamp::now() - jiff::SignedDuration::from_hours(48)).to_string())}),
        );
        cluster.patch("secrets", SECRET, json!({"data": backup})).await;
        rotated(&cluster, &first).await;
    };
    under_load(&cluster, story).await;
    assert!(!host.stderr().contains("PRIVATE KEY"));
}

#[tokio::test]
async fn a_secret_of_someone_elses_is_left_alone_and_named() {
    let cluster = Cluster::shared().await;
    let theirs = cluster.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET}, "stringData": {"a": "b"}})).await;
    let host = host(&cluster, &guarded(&cluster).await).start().await;
    host.wait_for_log("is someone else's").await;
    assert_eq!(host.get("/readyz/started").await.status, 500);
    assert_eq!(cluster.get("secrets", SECRET).await, theirs);
    assert_eq!(cluster.find(VALIDATING, &configuration(&cluster)).await, None);
    cluster.delete("secrets", SECRET).await;
    wait_until_guarded(&cluster).await;
}

#[tokio::test]
async fn a_certificate_from_files_is_served_once_its_new_authority_is_registered() {
    let cluster = Cluster::shared().await;
    let (old, new, directory) = (Identity::generate(), Identity::generate(), cluster.temp_dir());
    // One file, so that all three change at once, as in a Secret's volume.
    let file = directory.join("tls.pem");
    let put = |it: &Identity| {
        write_atomically(&file, format!("{}{}", it.certificate, it.key).replace('\n', "\r\n"))
    };
    put(&old);
    let flags = ["--webhook-tls-cert", "--webhook-tls-key", "--webhook-tls-ca"];
    let builder = flags
        .iter()
        .fold(host(&cluster, &guarded(&cluster).await), |it, flag| it.flag(flag, &file));
    let proxy = cluster.proxy();
    let host = builder.through(&proxy).start_ready().await;
    wait_until_guarded(&cluster).await;
    let url = format!(
        "https://{}/",
        host.wait_for_log("serving webhooks").await["address"].as_str().unwrap()
    );
    let story = async {
        let held = proxy.hold(Match::writes());
        put(&new);
        held.wait_for_hits(1).await;
        consistently(seconds(3), "the old certificate", async || old.get(&url).await).await;
        held.lift().await;
        eventually("the new certificate", async || new.get(&url).await).await;
        wait_for_bundle(&cluster, |it| it == new.certificate.clone() + &old.certificate).await;

        write_atomically(&file, "half a file");
        host.wait_for_log("the old certificate is still served").await;
    };
    under_load(&cluster, story).await;
    assert_eq!(cluster.find("secrets", SECRET).await, None);
}
