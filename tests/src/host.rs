//! Running `berth run`, and asking it how it is.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::objects::text;
use crate::{
    Access, Command, Metrics, Process, Proxy, Reply, Scratch, berth, eventually, eventually_eq,
    http, module, repository, write_atomically,
};

/// What a host starts with. One builder can start several hosts.
#[derive(Clone)]
pub struct HostBuilder {
    access: Access,
    token_file: Option<PathBuf>,
    /// The plugin directory's files.
    files: Vec<(String, Vec<u8>)>,
    args: Vec<OsString>,
    env: Vec<(String, OsString)>,
    launcher: Option<Command>,
    webhook_port: Option<Arc<TcpSocket>>,
}

/// A running host, and its [`Process`].
pub struct Host {
    process: Process,
    address: String,
    command: Command,
    scratch: Scratch,
    _webhook_port: Option<Arc<TcpSocket>>,
}

impl HostBuilder {
    pub fn new(access: &Access) -> Self {
        let access = access.clone();
        Self {
            access,
            token_file: None,
            files: Vec::new(),
            args: Vec::new(),
            env: Vec::new(),
            launcher: None,
            webhook_port: None,
        }
    }

    /// Adds an example or test plugin. Without settings it sees every namespace.
    pub fn plugin(self, name: &str) -> Self {
        self.plugin_as(name, name)
    }

    /// Adds the module `source` as the plugin `name`.
    pub fn plugin_as(self, name: &str, source: &str) -> Self {
        self.file(&format!("{name}.wasm"), module(source))
    }

    /// Adds a plugin with these settings, confined to the test's namespace.
    pub fn confined(self, name: &str, mut settings: Value) -> Self {
        settings["namespaces"] = json!([self.access.namespace]);
        self.plugin(name).settings(name, settings)
    }

    /// Adds `NAME.yaml`, from YAML text or a JSON value.
    pub fn settings(self, name: &str, settings: impl ToString) -> Self {
        self.file(&format!("{name}.yaml"), settings.to_string())
    }

    /// Adds any file to the plugin directory.
    pub fn file(mut self, name: &str, contents: impl Into<Vec<u8>>) -> Self {
        self.files.push((name.to_owned(), contents.into()));
        self
    }

    /// Sends the host's requests through a fault proxy.
    pub fn through(mut self, proxy: &Proxy) -> Self {
        self.access = proxy.reroute(&self.access);
        self
    }

    /// Runs the host with another user's token.
    pub fn user(mut self, user: &Access) -> Self {
        self.access.token.clone_from(&user.token);
        self
    }

    /// Makes the kubeconfig take its token from a file that the test writes.
    pub fn token_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.token_file = Some(path.into());
        self
    }

    /// Adds a flag and its value. It replaces the harness's own flag of that name.
    pub fn flag(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.arg(name).arg(value)
    }

    /// Adds one argument, such as a flag that takes no value.
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    pub fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Starts the host through a command that ends by executing its further arguments.
    pub fn launched_by(mut self, launcher: Command) -> Self {
        self.launcher = Some(launcher);
        self
    }

    /// Serves handlers: see [`Host::handler_url`].
    pub fn serve(self) -> Self {
        self.flag("--serve", "127.0.0.1:0")
    }

    /// Serves webhooks, and registers them by URL. The port stays the same over a restart.
    pub fn webhooks(mut self) -> Self {
        // A socket that does not listen keeps the port from others, and lets the host bind it.
        let socket = TcpSocket::new_v4().expect("a socket can be made");
        let bound =
            socket.set_reuseaddr(true).and_then(|()| socket.bind(([127, 0, 0, 1], 0).into()));
        let address = bound.and_then(|()| socket.local_addr()).expect("loopback has a free port");
        self.webhook_port = Some(Arc::new(socket));
        self.flag("--webhooks", address.to_string())
            .flag("--webhook-url", format!("https://{address}"))
    }

    /// Starts a host, and waits until it listens. Its plugins may not be loaded yet.
    pub async fn start(&self) -> Host {
        let scratch = Scratch::new("berth-test-").expect("a temporary directory can be made");
        let plugins = scratch.path().join("plugins");
        fs::create_dir(&plugins).expect("the directory is ours");
        for (name, contents) in &self.files {
            write_atomically(&plugins.join(name), contents);
        }

        let mut config = self.access.kubeconfig();
        if let Some(path) = &self.token_file {
            config["users"][0]["user"] = json!({"tokenFile": path});
        }
        let kubeconfig = scratch.path().join("kubeconfig");
        write_atomically(&kubeconfig, config.to_string());

        let launched = self.launcher.clone().map(|it| it.arg(crate::berth_binary()).arg("run"));
        let mut command = launched.unwrap_or_else(|| berth(["run"])).args(&self.args);
        for (flag, value) in [
            ("--plugins", plugins),
            ("--kubeconfig", kubeconfig),
            ("--listen", "127.0.0.1:0".into()),
            ("--log-format", "json".into()),
            // Shared, so that each module is compiled once for all tests.
            ("--cache-dir", repository().join("target/compile-cache")),
        ] {
            if !self.args.iter().any(|arg| arg == flag) {
                command = command.arg(flag).arg(value);
            }
        }
        let command = self.env.iter().fold(command, |all, (name, value)| all.env(name, value));
        let process = command.spawn();
        Host {
            address: listening(&process).await,
            process,
            command,
            scratch,
            _webhook_port: self.webhook_port.clone(),
        }
    }

    /// Starts a host, and waits until `/readyz` passes.
    pub async fn start_ready(&self) -> Host {
        let host = self.start().await;
        host.wait_ready().await;
        host
    }
}

impl Host {
    /// Starts the host again on the same directory, killing it first if it still runs.
    pub async fn restart(&mut self) {
        if self.exit_status().is_none() {
            self.kill().await;
        }
        self.process = self.command.spawn();
        self.address = listening(&self.process).await;
    }

    pub fn plugins_dir(&self) -> PathBuf {
        self.scratch.path().join("plugins")
    }

    /// Adds or replaces the plugin `name` with the module `source`, in one step.
    pub fn put_plugin(&self, name: &str, source: &str) {
        self.put_file(format!("{name}.wasm"), module(source));
    }

    /// Adds or replaces `NAME.yaml`, in one step.
    pub fn put_settings(&self, name: &str, settings: impl ToString) {
        self.put_file(format!("{name}.yaml"), settings.to_string());
    }

    /// Adds or replaces any file of the plugin directory, in one step.
    pub fn put_file(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        write_atomically(&self.plugins_dir().join(name), contents);
    }

    /// Removes a plugin's module, and then its settings if it has any.
    pub fn remove_plugin(&self, name: &str) {
        let files = ["wasm", "yaml"].map(|suffix| format!("{name}.{suffix}"));
        let present = files.iter().filter(|file| self.plugins_dir().join(file).exists());
        let present: Vec<_> = present.collect();
        assert!(!present.is_empty(), "there is no plugin {name} to remove");
        present.into_iter().for_each(|file| self.remove_file(file));
    }

    pub fn remove_file(&self, name: &str) {
        fs::remove_file(self.plugins_dir().join(name)).unwrap_or_else(|e| panic!("{name}: {e}"));
    }

    /// The URL of a path on the `--listen` address.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// The URL of a path on the `--serve` address.
    pub async fn handler_url(&self, path: &str) -> String {
        format!("http://{}{path}", text(&self.wait_for_log("serving handlers").await["address"]))
    }

    /// Gets a path on the `--listen` address, whatever its status.
    pub async fn get(&self, path: &str) -> Reply {
        http::get(&self.url(path)).await
    }

    /// `/readyz?verbose`.
    pub async fn readyz(&self) -> Reply {
        self.get("/readyz?verbose").await
    }

    /// Waits until `/readyz` passes.
    pub async fn wait_ready(&self) {
        self.wait_for_readyz("readyz check passed").await;
    }

    /// Waits until `/readyz?verbose` contains `part`, and returns that reply.
    pub async fn wait_for_readyz(&self, part: &str) -> Reply {
        eventually(&format!("/readyz to say {part:?}"), async || {
            let reply = self.readyz().await;
            if reply.body.contains(part) { Ok(reply) } else { Err(reply) }
        })
        .await
    }

    /// `/v1/plugins/NAME`, or `null` for an unknown plugin.
    pub async fn plugin(&self, name: &str) -> Value {
        match self.get(&format!("/v1/plugins/{name}")).await.ok() {
            Ok(plugin) => plugin,
            Err(reply) if reply.status == 404 => Value::Null,
            Err(reply) => panic!("/v1/plugins/{name}: {reply:?}"),
        }
    }

    /// Waits until [`plugin`](Self::plugin) satisfies `condition`, and returns it.
    pub async fn wait_for_plugin(&self, name: &str, condition: impl Fn(&Value) -> bool) -> Value {
        self.await_plugin(name, "meet the condition", condition).await
    }

    /// Waits until a plugin is `active`, `waiting`, `failed` or the like, and returns it.
    pub async fn wait_for_state(&self, name: &str, state: &str) -> Value {
        self.await_plugin(name, &format!("be {state}"), |plugin| plugin["state"] == state).await
    }

    /// How many of a plugin's calls have ended, well or badly.
    pub async fn reconciles(&self, name: &str) -> u64 {
        let plugin = self.plugin(name).await;
        let count = |result: &str| plugin["reconciles"][result].as_u64();
        let counts = count("success").zip(count("error"));
        counts.map(|(a, b)| a + b).unwrap_or_else(|| panic!("{name} has no counts: {plugin}"))
    }

    /// The items of `/v1/plugins`.
    pub async fn plugins(&self) -> Vec<Value> {
        self.items("/v1/plugins").await
    }

    /// The items of `/v1/informers`.
    pub async fn informers(&self) -> Vec<Value> {
        self.items("/v1/informers").await
    }

    /// The items of `/v1/findings`.
    pub async fn findings(&self) -> Vec<Value> {
        self.items("/v1/findings").await
    }

    /// Waits for a finding with that reason whose message contains `part`, and returns it.
    pub async fn wait_for_finding(&self, reason: &str, part: &str) -> Value {
        eventually(&format!("a finding {reason} about {part:?}"), async || {
            let findings = self.findings().await;
            let says = |it: &&Value| it["message"].as_str().is_some_and(|it| it.contains(part));
            let found = findings.iter().filter(|it| it["reason"] == reason).find(says).cloned();
            found.ok_or_else(|| Value::from(findings).to_string())
        })
        .await
    }

    pub async fn wait_for_no_findings(&self) {
        eventually_eq("the findings", json!([]), async || json!(self.findings().await)).await;
    }

    pub async fn metrics(&self) -> Metrics {
        let reply = self.get("/metrics").await;
        assert_eq!(reply.status, 200, "/metrics: {reply:?}");
        Metrics::parse(reply.body)
    }

    async fn await_plugin(&self, name: &str, goal: &str, met: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("plugin {name} to {goal}"), async || {
            let plugin = self.plugin(name).await;
            if met(&plugin) { Ok(plugin) } else { Err(plugin.to_string()) }
        })
        .await
    }

    async fn items(&self, path: &str) -> Vec<Value> {
        let reply = self.get(path).await;
        reply.json()["items"].as_array().cloned().unwrap_or_else(|| panic!("{path}: {reply:?}"))
    }
}

impl Deref for Host {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

async fn listening(process: &Process) -> String {
    text(&process.wait_for_log("listening").await["address"]).to_owned()
}
