//! Runs a published operator in either form, with its webhooks and only its role's rights.

use std::fs;

use ::http::Method;
use base64::prelude::{BASE64_STANDARD, Engine};
use berth_tests::*;
use tokio::net::TcpSocket;

use super::Subject;
use super::values::text;

pub const DENIED: &str = "denied the request: ";
const CONFIGURATIONS: [&str; 2] = [
    "mutatingwebhookconfigurations.admissionregistration.k8s.io",
    "validatingwebhookconfigurations.admissionregistration.k8s.io",
];

#[derive(Clone, Copy, Debug)]
pub enum Form {
    Process,
    Plugin,
}

enum Running {
    Process(Process),
    Plugin(Box<Host>),
}

pub struct Operator<'a> {
    subject: &'a Subject,
    api: Api,
    host: HostBuilder,
    program: Command,
    /// The published webhook configurations, led to the program's server.
    configurations: Vec<Value>,
    /// It does not listen, so it keeps the port from others and lets the program bind it.
    _port: TcpSocket,
    running: Option<Running>,
}

/// The manifests that hack/operators.sh has taken from the operator's module into that directory.
pub fn published(name: &str, directory: &str) -> Vec<Value> {
    let directory = repository().join(format!("tests/operators/{name}/published/{directory}"));
    let files = fs::read_dir(directory).expect("`make test-operators` has made it");
    files.flat_map(|file| repository_file(file.unwrap().path()).objects()).collect()
}

impl<'a> Operator<'a> {
    pub async fn new(cluster: &Cluster, api: &Api, subject: &'a Subject) -> Self {
        let name = subject.name;
        let role = repository_file(format!("tests/operators/{name}/published/role.yaml"));
        let rules = role.objects()[0]["rules"].take();
        let user = cluster.user(rules.clone()).await;
        let allow = json!({"webhooks": true, "rules": rules});
        let settings = json!({"serviceAccount": user.service_account(), "allow": allow});
        let host = cluster.host().webhooks().plugin(name).settings(name, settings);

        let port = TcpSocket::new_v4().unwrap();
        port.set_reuseaddr(true).and_then(|()| port.bind(([127, 0, 0, 1], 0).into())).unwrap();
        let address = port.local_addr().unwrap();
        let (directory, identity) = (cluster.temp_dir(), Identity::generate());
        write_atomically(&directory.join("tls.crt"), &identity.certificate);
        write_atomically(&directory.join("tls.key"), &identity.key);
        // Both operators take the same fields.
        let config = json!({
            "apiVersion": format!("config.{name}.x-k8s.io/v1alpha1"),
            "kind": "Configuration",
            "webhook": {"host": address.ip(), "port": address.port(), "certDir": directory},
            "internalCertManagement": {"enable": false},
            "leaderElection": {"leaderElect": false},
            "metrics": {"bindAddress": "0"},
            "health": {"healthProbeBindAddress": "0"},
        });
        write_atomically(&directory.join("config.json"), config.to_string());
        let program = Command::new(repository().join("dist/operators").join(name));
        let program = program.arg("--config").arg(directory.join("config.json"));
        let program = program.arg("--kubeconfig").arg(cluster.kubeconfig_for(user.access()));

        let mut configurations = published(name, "webhooks");
        for configuration in &mut configurations {
            for webhook in configuration["webhooks"].as_array_mut().unwrap() {
                let path = text(&webhook["clientConfig"]["service"]["path"]);
                webhook["clientConfig"] = json!({
                    "url": format!("https://{address}{path}"),
                    "caBundle": BASE64_STANDARD.encode(&identity.certificate),
                });
            }
        }
        Self {
            subject,
            api: api.clone(),
            host,
            program,
            configurations,
            _port: port,
            running: None,
        }
    }

    pub fn form(&self) -> Form {
        match self.running {
            Some(Running::Plugin(_)) => Form::Plugin,
            _ => Form::Process,
        }
    }

    /// Uninstalls the form that runs, and installs this one.
    pub async fn switch_to(&mut self, form: Form) {
        self.running = None;
        for resource in CONFIGURATIONS {
            let all = self.api.collection(resource).await;
            self.api.request(Method::DELETE, &all, None).await.ok().unwrap();
        }
        self.running = Some(match form {
            Form::Process => {
                self.api.apply(json!(self.configurations)).await;
                Running::Process(self.program.spawn())
            }
            Form::Plugin => Running::Plugin(Box::new(self.host.start_ready().await)),
        });
        self.wait_for_webhooks().await;
    }

    pub async fn kill(&self) {
        self.process().kill().await;
    }

    pub async fn restart(&mut self) {
        match self.running.as_mut().unwrap() {
            Running::Process(process) => *process = self.program.spawn(),
            Running::Plugin(host) => {
                host.restart().await;
                host.wait_ready().await;
            }
        }
        self.wait_for_webhooks().await;
    }

    /// The objects would also come right if the plugin got there by crashing.
    pub async fn check_health(&self) {
        let process = self.process();
        assert_eq!(process.exit_status(), None);
        println!("{} as a {:?}: {:?}", self.subject.name, self.form(), process.usage());
        if let Some(Running::Plugin(host)) = &self.running {
            assert_eq!(host.logs_saying("instance was lost"), Vec::<Value>::new());
            host.wait_for_no_findings().await;
        }
    }

    fn process(&self) -> &Process {
        match self.running.as_ref().unwrap() {
            Running::Process(process) => process,
            Running::Plugin(host) => host,
        }
    }

    async fn wait_for_webhooks(&self) {
        let Subject { resources, sample, defaulted, invalid, .. } = self.subject;
        let path = self.api.collection(resources[0]).await + "?dryRun=All";
        let mut valid = sample.clone();
        valid["metadata"]["name"] = "probe".into();
        eventually("both webhooks to answer", async || {
            let filled = self.api.request(Method::POST, &path, Some(&valid)).await;
            let refused = self.api.request(Method::POST, &path, Some(invalid)).await;
            match filled.json().pointer(defaulted).is_some() && refused.body.contains(DENIED) {
                true => Ok(()),
                false => Err((filled, refused)),
            }
        })
        .await;
    }
}
