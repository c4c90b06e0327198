//! The release's tarball.

use berth_tests::*;

use super::{modules, scratch, script};

#[tokio::test]
async fn the_tarball_holds_a_binary_that_runs_its_sample_and_a_chart_that_renders() {
    let (cluster, out) = (Cluster::own().await, scratch());
    let package = script("hack/package.sh").args([berth_binary(), modules()]).arg(out.path());
    let package = package.spawn();
    eventually_within(seconds(600), "the compression", async || package.exit_status()).await;
    let tarball = package.wait().await.success();
    let tarball = tarball.trim();
    let check = Command::new("sha256sum").args(["--check", &format!("{tarball}.sha256")]);
    check.current_dir(out.path()).run().await.success();
    Command::new("tar").args(["-xzf", tarball]).current_dir(out.path()).run().await.success();
    let root = std::path::Path::new(tarball.strip_suffix(".tar.gz").unwrap());

    let render = tool("helm").args(["template", "--set=image=berth:test", "deploy/chart"]);
    assert!(render.current_dir(root).run().await.success().contains("kind: Deployment"));

    let manifest = |name| repository_file(root.join("plugins/sample/manifests").join(name));
    cluster.install_crds(manifest("crd.yaml")).await;
    cluster.apply(manifest("sample.yaml")).await;
    let _host = Command::new(root.join("bin/berth"))
        .args(["run", "--plugins=plugins/sample", "--require-grants", "--listen=127.0.0.1:0"])
        .env("BERTH_KUBECONFIG", cluster.kubeconfig())
        .current_dir(root)
        .spawn();
    cluster.wait_exists("deployments.apps", "example-foo").await;
}
