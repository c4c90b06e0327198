//! kubectl and Berth in each of the surroundings of surroundings.yaml.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use berth_tests::*;
use jiff::Timestamp;
use serde::Deserialize;

use super::world::{ADDRESS, World};

/// Gives the program our host names, and a service account only if the case has a directory `pod`.
const ENTER: &str = r#"
    mount --bind "$HOME/pki/hosts" /etc/hosts
    mount -t tmpfs tmpfs /var/run
    mkdir -p /var/run/secrets/kubernetes.io
    [ ! -d "$HOME/pod" ] || ln -s "$HOME/pod" /var/run/secrets/kubernetes.io/serviceaccount
    unset NO_PROXY no_proxy SSL_CERT_FILE SSL_CERT_DIR
"#;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    config: Value,
    cluster: Value,
    context: Value,
    user: Option<Value>,
    serving: Option<String>,
    files: BTreeMap<String, String>,
    env: BTreeMap<String, String>,
    flags: String,
    is: Option<String>,
    r#in: Option<String>,
    via: String,
    refused: Option<String>,
}

#[derive(Debug, PartialEq)]
struct Seen {
    /// The user and the namespace, if the program connected.
    read: Option<(String, String)>,
    via: String,
}

impl Case {
    fn kubeconfig(&self) -> Value {
        let over = |mut fields: Value, changes: &Value| {
            let changes = changes.as_object().cloned().unwrap_or_default();
            fields.as_object_mut().unwrap().extend(changes);
            fields
        };
        let mut cluster =
            json!({"server": "https://127.0.0.1:6443", "certificate-authority": "pki/api.crt"});
        if let Some(name) = &self.serving {
            cluster["tls-server-name"] = format!("{name}.test").into();
            cluster["certificate-authority"] = "pki/root.crt".into();
        }
        let context = over(json!({"cluster": "a", "user": "a"}), &self.context);
        let user = self.user.clone().unwrap_or(json!({"token": "{{admin}}"}));
        let usual = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "a",
            "clusters": [{"name": "a", "cluster": over(cluster, &self.cluster)}],
            "contexts": [{"name": "a", "context": context}],
            "users": [{"name": "a", "user": user}],
        });
        over(usual, &self.config)
    }

    fn expected(&self) -> Seen {
        let user = self.is.as_deref().unwrap_or("admin").into();
        let namespace = self.r#in.as_deref().unwrap_or("default").into();
        Seen { read: self.refused.is_none().then_some((user, namespace)), via: self.via.clone() }
    }

    /// Runs the shell's words `program` with a new home, and from another directory.
    async fn run(&self, world: &World, program: &str) -> (Seen, Output) {
        let home = world.cluster.temp_dir();
        symlink(&world.pki, home.join("pki")).unwrap();
        let usual = ("config".to_owned(), format!("{:#}", self.kubeconfig()));
        for (name, text) in [usual].into_iter().chain(self.files.clone()) {
            let file = home.join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            match text.strip_prefix("-> ") {
                Some(target) => symlink(home.join(target), &file).unwrap(),
                None => write_executable(&file, &world.fill(&text, &home)),
            }
        }
        let variables =
            String::from_iter(self.env.iter().map(|(name, it)| format!("{name}=\"{it}\" ")));
        let script =
            format!("{ENTER} exec env KUBECONFIG=~/config {variables} {program} {}", self.flags);
        let marker = "{apiVersion: v1, kind: ConfigMap, metadata: {name: marker}}";
        let command = Command::new("unshare")
            .args(["--user", "--map-root-user", "--mount", "bash", "-euc"])
            .arg(world.fill(&script, &home))
            .env("HOME", &home)
            .env("PROGRAM", berth_binary());
        fs::write(home.join("marker.yaml"), format!("---\n{marker}")).unwrap();
        world.issuer.spent.lock().clear();
        let start = Timestamp::now();
        let output = command.run().await;
        let read = match output.code {
            Some(0) => Some(eventually("its request", async || reader(world, start).await).await),
            _ => None,
        };
        (Seen { read, via: world.proxies.take() }, output)
    }
}

fn write_executable(file: &Path, text: &str) {
    fs::write(file, text).unwrap();
    fs::set_permissions(file, PermissionsExt::from_mode(0o700)).unwrap();
}

/// Who read ConfigMaps after `start`, and where, as the API server saw it.
async fn reader(world: &World, start: Timestamp) -> Option<(String, String)> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let event = world.cluster.audit_events().await.into_iter().rfind(|event| {
        event["objectRef"]["resource"] == "configmaps"
            && text(&event["requestReceivedTimestamp"]).parse::<Timestamp>().unwrap() > start
    })?;
    let mut user = text(&event["user"]["username"]).replace("system:serviceaccount:team:", "");
    if event["impersonatedUser"].is_object() {
        user = format!("{user} as {}", event["impersonatedUser"]).replace('"', "");
    }
    Some((user, text(&event["objectRef"]["namespace"])))
}

#[tokio::test]
async fn kubectl_and_berth_agree_in_all_surroundings() {
    let story = async {
        let table = include_str!("surroundings.yaml");
        let cases: BTreeMap<String, Case> = serde_saphyr::from_str(table).unwrap();
        let (world, mut faults) = (World::start().await, Vec::new());
        let secrets = [world.fill("{{admin}}", &world.pki), "p@ss".into(), "p%40ss".into()];
        for (name, case) in &cases {
            for program in
                ["kubectl get -f ~/marker.yaml", "$PROGRAM wait --timeout 0 -f ~/marker.yaml"]
            {
                let (seen, output) = case.run(&world, program).await;
                let said = format!("{}{}", output.stdout, output.stderr);
                let is_clear = case.refused.iter().all(|words| said.contains(words))
                    && secrets.iter().all(|secret| !said.contains(secret))
                    && matches!(output.code, Some(0..=2));
                if seen != case.expected() || program.contains("wait") && !is_clear {
                    faults.push(format!("{name}: {program}: {seen:?}, saying {said:.600}"));
                }
            }
        }
        assert!(faults.is_empty(), "{} of {}:\n{}", faults.len(), cases.len(), faults.join("\n"));
    };
    let test = "connect::parity::kubectl_and_berth_agree_in_all_surroundings";
    in_own_network(test, ADDRESS, story).await;
}
