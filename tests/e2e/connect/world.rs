//! What surroundings.yaml takes for granted, in a network that has nothing else.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_tests::*;

use super::issuer::{EXPIRED, Issuer};
use super::proxies::{Proxies, forward};

/// That of `api.corp.test`. Go never sends a loopback address to a proxy of the environment.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

pub struct World {
    pub cluster: Cluster,
    pub pki: PathBuf,
    pub proxies: Proxies,
    pub issuer: Issuer,
    /// What stands for each `{{NAME}}`.
    words: Vec<(&'static str, String)>,
    _servers: [Process; 2],
    _files: Scratch,
}

/// Makes the files of pki.sh in `directory`.
pub async fn make_pki(directory: &Path) {
    let path = format!("{}:{}", tools_dir().join("bin").display(), std::env::var("PATH").unwrap());
    let script = Command::new("bash").arg(repository().join("tests/e2e/connect/pki.sh"));
    script.env("PATH", path).current_dir(directory).run().await.success();
}

impl World {
    pub async fn start() -> Self {
        let files = Scratch::new("berth-test-").unwrap();
        let pki = files.path().to_owned();
        make_pki(&pki).await;
        let mut api_server_flags = vec![format!("--client-ca-file={}/root.crt", pki.display())];
        for file in pki.join("servers").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if let Some(stem) = file.to_str().unwrap().strip_suffix(".crt") {
                let name = stem.rsplit('/').next().unwrap();
                api_server_flags
                    .push(format!("--tls-sni-cert-key={stem}.crt,{stem}.key:{name}.test"));
            }
        }
        let options = Options { audit: true, api_server_flags, ..Options::default() };
        let cluster = Cluster::own_with(options).await;
        let robot = populate(&cluster).await;
        let Access { server, certificate, token, .. } = cluster.admin();
        fs::write(pki.join("api.crt"), certificate).unwrap();
        fs::write(pki.join("hosts"), format!("127.0.0.1 localhost\n{ADDRESS} api.corp.test\n"))
            .unwrap();

        let port = server.rsplit(':').next().unwrap().parse().unwrap();
        forward(Ipv4Addr::LOCALHOST, 6443, port).await;
        forward(ADDRESS, 6443, port).await;
        forward(ADDRESS, 8001, 8001).await;
        let plain = Command::new("kubectl").args(["proxy", "--accept-hosts=.*", "--kubeconfig"]);
        let servers = [plain.arg(cluster.kubeconfig()).spawn(), gateway(&pki, server, &robot)];
        for port in [8001, 8443] {
            let connect = async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await;
            eventually("the servers before the API server", connect).await;
        }
        let issuer = Issuer::start(robot.clone()).await;
        let words = vec![
            ("admin", token.clone()),
            ("robot", robot),
            ("issuer", issuer.url.clone()),
            ("expired", EXPIRED.into()),
        ];
        let proxies = Proxies::start(&pki).await;
        Self { cluster, pki, proxies, issuer, words, _servers: servers, _files: files }
    }

    /// Also takes `{{dir}}`, and `{{FORM FILE}}` for a file of the PKI within a JSON string: as its
    /// `text`, `quoted` once more, in `base64`, or in `lines` of that.
    pub fn fill(&self, text: &str, directory: &Path) -> String {
        let Some((before, rest)) = text.split_once("{{") else { return text.into() };
        let (word, after) = rest.split_once("}}").unwrap();
        let file = |name| fs::read_to_string(self.pki.join(name)).expect(name);
        let value = match word.split_once(' ') {
            Some(("text", name)) => file(name).replace('\n', "\\n"),
            Some(("quoted", name)) => file(name).replace('\n', "\\\\n"),
            Some(("base64", name)) => BASE64_STANDARD.encode(file(name)),
            Some(("lines", name)) => {
                let whole = BASE64_STANDARD.encode(file(name));
                format!("{}\\r\\n{}\\n", &whole[..64], &whole[64..])
            }
            _ if word == "dir" => directory.display().to_string(),
            _ => self.words.iter().find(|it| it.0 == word).expect(word).1.clone(),
        };
        format!("{before}{value}{}", self.fill(after, directory))
    }
}

/// Lets every user read the ConfigMaps named `marker`. Gives the token of a service account.
async fn populate(cluster: &Cluster) -> String {
    let rbac = "apiVersion: rbac.authorization.k8s.io/v1";
    let objects = format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: team}}}}\n---\n\
         {{apiVersion: v1, kind: ServiceAccount, metadata: {{name: robot, namespace: team}}}}\n---\n\
         {{apiVersion: v1, kind: ConfigMap, metadata: {{name: marker, namespace: team}}}}\n---\n\
         {{apiVersion: v1, kind: ConfigMap, metadata: {{name: marker, namespace: default}}}}\n---\n\
         {{{rbac}, kind: ClusterRole, metadata: {{name: reader}},\n  \
           rules: [{{apiGroups: [''], resources: [configmaps], verbs: [get, list, watch]}}]}}\n---\n\
         {{{rbac}, kind: ClusterRoleBinding, metadata: {{name: readers}},\n  \
           roleRef: {{kind: ClusterRole, name: reader}},\n  \
           subjects: [{{kind: Group, name: 'system:authenticated'}}]}}\n"
    );
    let kubectl = Command::new("kubectl").arg("--kubeconfig").arg(cluster.kubeconfig());
    kubectl.args(["create", "-f", "-"]).stdin(format!("---\n{objects}")).run().await.success();
    cluster.service_account_access("team", "robot").await.token
}

/// nginx with only TLS 1.2, as Rancher or a load balancer stands before an API server. It serves
/// under `/k8s/c-1`, and makes the robot of `me:p@ss`.
fn gateway(pki: &Path, server: &str, robot: &str) -> Process {
    let site = |name| {
        format!(
            "server {{ listen 127.0.0.1:8443 ssl; server_name {name}.test;
               ssl_certificate servers/{name}.crt; ssl_certificate_key servers/{name}.key;
               location /k8s/c-1/ {{ proxy_pass {server}/; }} }}"
        )
    };
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let settings = format!(
        "daemon off; master_process off; user root root; pid nginx.pid; events {{}}
         http {{
           access_log off; {}
           ssl_protocols TLSv1.2; ssl_ciphers DEFAULT:@SECLEVEL=0; proxy_buffering off;
           proxy_http_version 1.1; proxy_set_header Authorization $forwarded;
           map $http_authorization $forwarded {{
             default $http_authorization; 'Basic {}' 'Bearer {robot}';
           }}
           {}
         }}",
        temporary.map(|kind| format!("{kind}_temp_path temporary;")).concat(),
        BASE64_STANDARD.encode("me:p@ss"),
        ["p-256", "p-521", "1024", "2048", "ed25519"].map(site).concat(),
    );
    fs::write(pki.join("nginx.conf"), settings).unwrap();
    tool("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(pki).spawn()
}
