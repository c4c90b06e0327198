//! Runs a Pod as a kubelet would, with no container engine: in the image's root file system,
//! read-only, as the image's user, and with only the Pod's volumes and token.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_tests::*;

use super::{modules, scratch, script};

/// Takes the root, the user and group, the writable paths, and then the variables and command.
const ENTER: &str = r#"
    root=$1 user=$2 writable=$3; shift 3
    unshare=$(command -v unshare)
    mount --bind "$root" "$root"
    mount -o remount,bind,ro "$root"
    for path in proc dev; do mount --rbind "/$path" "$root/$path"; done
    for path in $writable; do mount -t tmpfs tmpfs "$root$path"; done
    variables=(); while [ "$1" != -- ]; do variables+=("$1"); shift; done; shift
    exec env -i "${variables[@]}" "$unshare" --map-user="${user%:*}" --map-group="${user#*:}" --root="$root" "$@"
"#;

/// The image that the Dockerfile makes.
pub struct Image {
    scratch: Scratch,
}

/// The container `berth` of a Pod.
pub struct Container {
    pub process: Process,
    pub pod: Value,
    address: String,
    image: Image,
}

/// What follows `instruction` in the Dockerfile's last stage.
pub fn dockerfile(instruction: &str) -> String {
    let file = repository_file("Dockerfile");
    let mut lines = file.rsplit("\nFROM ").next().unwrap().lines();
    lines.find_map(|line| line.strip_prefix(instruction)).expect(instruction).trim().to_owned()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

impl Image {
    pub async fn assemble() -> Self {
        let image = Self { scratch: scratch() };
        let assemble = script("deploy/image/rootfs.sh");
        assemble.args([berth_binary(), modules(), image.path("/")]).run().await.success();
        image
    }

    /// Where a path of the container is outside it.
    pub fn path(&self, inside: &str) -> PathBuf {
        self.scratch.path().join("root").join(inside.trim_start_matches('/'))
    }

    /// The entry point, with only these variables. Arguments can be added.
    pub fn command(&self, writable: &[&str], variables: &[String]) -> Command {
        for path in writable.iter().chain(&["/proc", "/dev"]) {
            fs::create_dir_all(self.path(path)).unwrap();
        }
        let entry_point: Vec<String> = serde_json::from_str(&dockerfile("ENTRYPOINT")).unwrap();
        Command::new("unshare")
            .args(["--user", "--map-root-user", "--mount", "bash", "-euc", ENTER, "enter"])
            .arg(self.path("/"))
            .args([dockerfile("USER"), writable.join(" ")])
            .args(variables)
            .arg("--")
            .args(entry_point)
    }

    /// The files and directories that only their owner could use. A user namespace hides those,
    /// since it makes the user their owner.
    pub fn private_files(&self) -> Vec<PathBuf> {
        fn walk(path: &Path) -> Vec<PathBuf> {
            let mode = path.metadata().unwrap().permissions().mode();
            let private = (mode >> 6 & 5 != mode & 5).then(|| path.to_owned());
            let entries = path.read_dir().into_iter().flatten();
            entries.flat_map(|entry| walk(&entry.unwrap().path())).chain(private).collect()
        }
        walk(&self.path("/"))
    }

    fn put(&self, directory: &str, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(directory)).unwrap();
        write_atomically(&self.path(directory).join(name), contents);
    }

    /// Writes the files of the Pod's ConfigMaps and Secrets. Gives the writable mount points.
    async fn project<'a>(&self, cluster: &Cluster, pod: &'a Value) -> Vec<&'a str> {
        let (api, mut writable) = (cluster.within(text(&pod["metadata"]["namespace"])), Vec::new());
        for mount in items(&pod["spec"]["containers"][0]["volumeMounts"]) {
            let volumes = items(&pod["spec"]["volumes"]);
            let volume = volumes.iter().find(|volume| volume["name"] == mount["name"]).unwrap();
            let path = text(&mount["mountPath"]);
            fs::create_dir_all(self.path(path)).unwrap();
            writable.extend((mount["readOnly"] != true).then_some(path));
            for source in items(&volume["projected"]["sources"]).iter().chain([volume]) {
                let secret = &source["secret"];
                let (resource, name) = match source["configMap"]["name"].as_str() {
                    Some(name) => ("configmaps", Some(name)),
                    None => ("secrets", secret["name"].as_str().or(secret["secretName"].as_str())),
                };
                let Some(name) = name else { continue };
                let object = api.get(resource, name).await;
                for (file, data) in object["binaryData"].as_object().into_iter().flatten() {
                    self.put(path, file, BASE64_STANDARD.decode(text(data)).unwrap());
                }
                for (file, data) in object["data"].as_object().into_iter().flatten() {
                    match resource {
                        "secrets" => {
                            self.put(path, file, BASE64_STANDARD.decode(text(data)).unwrap())
                        }
                        _ => self.put(path, file, text(data)),
                    }
                }
            }
        }
        writable
    }
}

impl Container {
    pub async fn start(cluster: &Cluster, pod: Value) -> Self {
        let (image, spec) = (Image::assemble().await, &pod["spec"]);
        let (container, security) = (&spec["containers"][0], &spec["securityContext"]);
        let user = format!("{}:{}", security["runAsUser"], security["runAsGroup"]);
        assert_eq!(user, dockerfile("USER"));
        let writable = image.project(cluster, &pod).await;

        // Each init container's image is this one, with the machine's own programs.
        for init in items(&spec["initContainers"]) {
            let mut words = items(&init["command"]).iter().map(text).map(|word| match word {
                path if path.starts_with('/') => image.path(path),
                word => word.into(),
            });
            Command::new(words.next().unwrap()).args(words).run().await.success();
        }

        let (namespace, account) = (&pod["metadata"]["namespace"], &spec["serviceAccountName"]);
        let access = cluster.service_account_access(text(namespace), text(account)).await;
        let credentials = "/var/run/secrets/kubernetes.io/serviceaccount";
        image.put(credentials, "token", &access.token);
        image.put(credentials, "ca.crt", &access.certificate);
        image.put(credentials, "namespace", &access.namespace);

        let (host, port) = access.server.trim_start_matches("https://").split_once(':').unwrap();
        let mut variables = vec![
            format!("KUBERNETES_SERVICE_HOST={host}"),
            format!("KUBERNETES_SERVICE_PORT={port}"),
            format!("HOSTNAME={}", text(&pod["metadata"]["name"])),
        ];
        let variable = |it: &Value| format!("{}={}", text(&it["name"]), text(&it["value"]));
        variables.extend(items(&container["env"]).iter().map(variable));

        // It shares the machine's network, so each declared port becomes a free one on loopback.
        let on_loopback = |arg: &Value| {
            let ports =
                items(&container["ports"]).iter().map(|it| format!("=:{}", it["containerPort"]));
            let flag = ports.filter_map(|port| text(arg).strip_suffix(&port)).next();
            let arg = flag.map_or(text(arg).to_owned(), |flag| format!("{flag}=127.0.0.1:0"));
            assert!(!arg.contains("=:"), "{arg} names a port that the container does not declare");
            arg
        };
        let args = items(&container["args"]).iter().map(on_loopback);
        let process = image.command(&writable, &variables).args(args).spawn();
        let address = text(&process.wait_for_log("listening").await["address"]).to_owned();
        Self { process, address, pod, image }
    }

    /// The Pod's.
    pub fn name(&self) -> &str {
        text(&self.pod["metadata"]["name"])
    }

    pub async fn get(&self, path: &str) -> Reply {
        http::get(&format!("http://{}{path}", self.address)).await
    }

    /// Waits until the Pod's own probes pass.
    pub async fn wait_ready(&self) {
        for probe in ["livenessProbe", "readinessProbe"] {
            let path = text(&self.pod["spec"]["containers"][0][probe]["httpGet"]["path"]);
            eventually_within(seconds(300), probe, async || {
                let reply = self.get(path).await;
                if reply.status == 200 { Ok(()) } else { Err(self.get("/readyz?verbose").await) }
            })
            .await;
        }
    }

    /// Fails if one of the Pod's probes does, unless the process has been killed.
    pub async fn probe(&self) {
        for probe in ["livenessProbe", "readinessProbe"] {
            let path = text(&self.pod["spec"]["containers"][0][probe]["httpGet"]["path"]);
            let request = http::Request::get(format!("http://{}{path}", self.address)).body("");
            match http::try_send(request.unwrap()).await {
                Ok(reply) => assert_eq!(reply.status, 200, "{probe}: {reply:?}"),
                Err(_) => assert_eq!(self.process.wait().await.code, None),
            }
        }
    }

    /// Brings the mounted ConfigMaps and Secrets up to date.
    pub async fn refresh_volumes(&self, cluster: &Cluster) {
        self.image.project(cluster, &self.pod).await;
    }
}
