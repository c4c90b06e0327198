//! Modules that need more memory to compile than there is, and modules that nothing uses.

use berth_tests::bench::variant;

use super::*;

async fn is_refused(cluster: &Cluster, builder: HostBuilder, cause: &str) {
    // The neighbour's module is compiled already.
    drop(beside_a_neighbour(cluster).start_ready().await);
    let host = builder.file("large.wasm", variant("sample", fastrand::u64(..))).start().await;
    let plugin = host.wait_for_state("large", "failed").await;
    assert_says(
        &plugin["message"],
        &["large.wasm: compiling it needs ", "of memory or more", cause],
    );
    prove_neighbour_works(cluster, &host).await;
}

#[tokio::test]
async fn a_module_past_the_budget_is_refused_with_what_it_needs() {
    let cluster = Cluster::shared().await;
    let builder = beside_a_neighbour(&cluster).flag("--max-compile-memory", "8Mi");
    is_refused(&cluster, builder, "--max-compile-memory is 8Mi").await;
}

#[tokio::test]
async fn the_compiler_stops_short_of_the_limit_of_the_container() {
    let cluster = Cluster::shared().await;
    let builder = beside_a_neighbour(&cluster).launched_by(container(256, 128 * MIB, 120 * MIB));
    is_refused(&cluster, builder, "the host's limit of 128Mi").await;
}

#[tokio::test]
async fn an_older_module_beside_the_one_in_use_is_a_warning() {
    let cluster = Cluster::shared().await;
    let mut settings = observer(&cluster, core("ConfigMap"));
    settings["module"] = "backup.v2.wasm".into();
    let builder = cluster
        .host()
        .file("backup.v1.wasm", module("sample"))
        .file("backup.v2.wasm", module("scripted"));
    let host = builder.settings("backup", settings).start_ready().await;
    assert_eq!(host.get("/readyz/started").await.status, 200);
    assert_eq!(host.wait_for_finding("UnusedFile", "backup.v1.wasm").await["severity"], "warning");
    for command in ["rbac", "check"] {
        let cache = repository().join("target/compile-cache");
        let output = berth([command, "--cache-dir"]).arg(cache).arg(host.plugins_dir()).run().await;
        assert!(
            output.code == Some(0) && format!("{output:?}").contains("backup.v1.wasm: unused"),
            "{output:?}"
        );
    }
}
