//! The host's process, from its flags to its exit. `berth run` and `berth dev` both start one.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_kube::cluster::{Cluster, Elector, Leadership, MemberDirectory, Members, Source};
use berth_model::history::{FailingKey, KeyPosition, KeyReport};
use berth_model::quantity;
use berth_model::status::{PluginObject, Snapshot};
use berth_registry::Registries;
use berth_runtime::source::directory::{Directories, Scanner};
use berth_runtime::{Host, Observers, Options, Supervisor};
use berth_system::memory::Memory;
use berth_system::{directory, files, task};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::Unusable;
use super::address::Address;
use super::election::{ElectionOptions, RELEASE_TIMEOUT};
use super::least_rights::Granting;
use super::options::{RegistryOptions, SandboxOptions, dns_label, switch};
use super::record::RecordOptions;
use super::serve::{HandlerPort, ServeOptions};
use super::webhooks::{WebhookOptions, WebhookPort};
use crate::server;
use crate::telemetry::logging::LogOptions;
use crate::telemetry::trace::Tracer;

#[derive(Debug, clap::Args)]
pub struct HostOptions {
    /// A directory of NAME.wasm and NAME.yaml files; repeat it, or join several with ':'
    #[arg(long, env = "BERTH_PLUGINS", value_name = "DIR", value_delimiter = ':')]
    pub plugins: Vec<PathBuf>,

    /// Also run the cluster's Plugin objects, each within the PluginGrant of its name
    #[arg(long, env = "BERTH_PLUGIN_OBJECTS", value_parser = switch())]
    pub plugin_objects: bool,

    /// Run those whose grants name this group [default: those that name none]
    #[arg(long, env = "BERTH_GROUP", value_name = "NAME", value_parser = dns_label, requires = "plugin_objects")]
    group: Option<String>,

    /// Where to serve probes, status and metrics
    #[arg(long, env = "BERTH_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8081")]
    listen: Address,

    #[command(flatten)]
    serve: ServeOptions,

    #[command(flatten)]
    pub webhooks: WebhookOptions,

    /// A directory of kubeconfigs, one for each member cluster
    #[arg(long, env = "BERTH_MEMBERS_DIR", value_name = "DIR")]
    members_dir: Option<PathBuf>,

    /// Refuse plugins whose settings have no allow.rules
    #[arg(long, env = "BERTH_REQUIRE_GRANTS", value_parser = switch())]
    require_grants: bool,

    /// How far a cache may be behind its API server; 3s to 24h
    #[arg(long, env = "BERTH_STALE_AFTER", value_name = "DURATION", default_value = "2m")]
    #[arg(value_parser = stale_after)]
    stale_after: Duration,

    /// The most memory that all caches may hold together [default: 7/8 of the cgroup's limit]
    #[arg(long, env = "BERTH_MAX_CACHE_MEMORY", value_name = "SIZE")]
    #[arg(value_parser = quantity::parse_bytes)]
    max_cache_memory: Option<u64>,

    /// How long calls in flight may take to finish after SIGTERM
    #[arg(long, env = "BERTH_SHUTDOWN_TIMEOUT", value_name = "DURATION", default_value = "25s")]
    #[arg(value_parser = quantity::parse_duration)]
    shutdown_timeout: Duration,

    #[command(flatten)]
    election: ElectionOptions,

    #[command(flatten)]
    record: RecordOptions,

    #[command(flatten)]
    pub sandbox: SandboxOptions,

    #[command(flatten)]
    registries: RegistryOptions,

    #[command(flatten)]
    log: LogOptions,
}

fn stale_after(text: &str) -> Result<Duration, String> {
    let time = quantity::parse_duration(text).map_err(|error| error.to_string())?;
    (3..=24 * 3600)
        .contains(&time.as_secs())
        .then_some(time)
        .ok_or_else(|| "expected 3s to 24h".into())
}

/// All of the process' `limit` but what the rest of it needs, in whole MiB.
fn cache_memory_within(limit: u64) -> Option<u64> {
    let rest = (limit / 8).max(48 << 20);
    (limit < u64::MAX).then(|| limit.saturating_sub(rest).max(limit / 4) >> 20 << 20)
}

/// The requests to stop.
pub struct Signals([Signal; 2]);

impl Signals {
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

/// A host that has checked all it can without a cluster.
pub struct Process {
    options: HostOptions,
    listener: TcpListener,
    handlers: HandlerPort,
    webhooks: WebhookPort,
    scanner: Scanner,
    registries: Registries,
    /// If it is set, it keeps the host's roles as its plugins need them.
    pub admin: Option<Arc<Cluster>>,
}

impl Process {
    pub async fn bind(options: HostOptions) -> Result<Self, Unusable> {
        files::raise_limit();
        let registries = options.registries.open(&options.sandbox)?;
        let scanner = Scanner::new(&options.plugins, registries.clone())?.outlasting_outages();
        options.members_dir.as_deref().map(directory::files).transpose()?;
        let listener = options.listen.bind().await.map_err(|error| {
            format!(
                "cannot listen on {}: {error}; choose another address with --listen",
                options.listen
            )
        })?;
        let handlers = HandlerPort::bind(&options.serve).await?;
        let webhooks =
            WebhookPort::bind(&options.webhooks, options.election.lease().unwrap_or_default())
                .await?;
        options.log.install();
        Ok(Self { options, listener, handlers, webhooks, scanner, registries, admin: None })
    }

    /// Runs until a signal comes, and drains.
    pub async fn run(self, source: Source, signals: &mut Signals) -> Result<ExitCode, Unusable> {
        let Self { options, listener, mut handlers, mut webhooks, scanner, registries, admin } =
            self;
        let (cluster, elector) = tokio::select! {
            connected = connect(source, &options.election) => connected?,
            () = signals.next() => return Ok(ExitCode::SUCCESS),
        };
        let (sandbox, tracer) = (options.sandbox.start()?, Tracer::from_env().map(Arc::new));
        let (members_sender, members) = watch::channel(Members::default());
        let observers = Observers {
            tracer: tracer.clone().map(|tracer| tracer as _),
            interceptor: options.record.start(&options.plugins)?,
        };
        let connected = webhooks.connect(&cluster);
        let host = Options {
            stale_after: options.stale_after,
            max_cache_memory: options
                .max_cache_memory
                .or_else(|| cache_memory_within(Memory::now().limit)),
            leadership: elector.as_deref().map_or_else(Leadership::always, Elector::leadership),
            members,
            require_grants: options.require_grants,
            observers,
            clock: Default::default(),
            webhooks: connected.as_ref().map(|it| it.webhooks.clone()),
        };
        let files = Granting::new(Directories::new(scanner), sandbox.clone(), admin);
        let host = Host::new(cluster.clone(), sandbox, host);
        let objects = options
            .plugin_objects
            .then(|| host.objects(registries, options.group.unwrap_or_default()));
        let supervisor = Supervisor::new(host);

        let (address, version) = (listener.local_addr()?, env!("CARGO_PKG_VERSION"));
        tracing::info!(%address, version, cluster = cluster.address(), "listening");
        let mut tasks = JoinSet::new();
        let status = Arc::new(Status { supervisor: supervisor.clone(), elector: elector.clone() });
        tasks.spawn(server::serve_status(listener, status.clone()));
        handlers.start(&mut tasks, &supervisor, &cluster);
        if let Some(connected) = connected {
            webhooks.start(connected, &mut tasks, &supervisor)?;
        }
        let its_status = status.clone();
        tasks.spawn(super::paging::page_out_once(move || its_status.has_started()));
        if let Some(elector) = elector.clone() {
            tasks.spawn(elector.run(move || status.has_started()));
        }
        tasks.spawn(super::heap::keep_trimmed());
        let members = options.members_dir.map(|path| MemberDirectory::new(path, members_sender));
        if let Some(objects) = &objects {
            tasks.spawn(berth_runtime::report(supervisor.clone(), objects.watch()));
        }
        tasks.spawn(supervisor.clone().follow(files, objects, members));
        tokio::select! {
            () = signals.next() => {}
            // Half a host must not go on answering that it is alive.
            _ = tasks.join_next() => Err("a task of the host has crashed")?,
            name = task::crashed() => Err(format!("a task of the host has crashed: {name}"))?,
        }

        tracing::info!("shutting down");
        let (began, timeout) = (Instant::now(), options.shutdown_timeout);
        elector.iter().for_each(|elector| elector.withdraw());
        let webhooks = supervisor.serve_webhooks_while_draining(webhooks.close());
        let drain = handlers.close_after(async { tokio::join!(supervisor.drain(), webhooks).0 });
        tokio::select! {
            drained = tokio::time::timeout(options.election.drain_time(timeout), drain) => {
                drained.unwrap_or_else(|_| tracing::warn!("calls cut short by --shutdown-timeout"));
            }
            () = signals.next() => tracing::warn!("calls cut short by a second signal"),
        }
        supervisor.halt();
        if let Some(elector) = elector {
            elector.release(timeout.saturating_sub(began.elapsed()).min(RELEASE_TIMEOUT)).await;
        }
        if let Some(tracer) = tracer {
            tracer.shutdown(Duration::from_secs(1)).await;
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn connect(
    source: Source,
    election: &ElectionOptions,
) -> Result<(Arc<Cluster>, Option<Arc<Elector>>), Unusable> {
    let cluster = Cluster::connect(source).await?;
    let Some(lease) = election.lease() else { return Ok((cluster, None)) };
    let elector = Elector::new(&cluster, lease).await?;
    Ok((cluster, Some(elector)))
}

struct Status {
    supervisor: Arc<Supervisor>,
    elector: Option<Arc<Elector>>,
}

impl Status {
    fn has_started(&self) -> bool {
        let snapshot = self.supervisor.snapshot();
        snapshot.scanned && snapshot.awaited.is_empty()
    }
}

impl server::Source for Status {
    fn snapshot(&self) -> Snapshot {
        let leadership = self.elector.as_deref().map(Elector::status);
        Snapshot { leadership, ..self.supervisor.snapshot() }
    }

    fn why(&self, plugin: &str, key: &str) -> Option<Vec<KeyReport>> {
        self.supervisor.why(plugin, key)
    }

    fn failing_keys(&self, after: KeyPosition) -> Box<dyn Iterator<Item = FailingKey> + '_> {
        Box::new(self.supervisor.failing_keys(after))
    }

    fn plugin_objects(&self) -> Vec<PluginObject> {
        self.supervisor.plugin_objects()
    }
}
