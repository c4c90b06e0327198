//! Snapshots for tests, and a status port that serves one.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use berth_model::history::{CallRecord, FailingKey, KeyPosition, KeyReport, KeyState, Step};
use berth_model::status::*;
use berth_model::webhook::{FailurePolicy, Purpose};
use berth_system::tls::Trust;
use bytes::Bytes;
use http::{Request, Response};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{Source, serve_status};
use crate::fetch::Client;

const DEADLINE: Duration = Duration::from_secs(60);

pub struct Fixed(pub Snapshot);

impl Source for Fixed {
    fn snapshot(&self) -> Snapshot {
        self.0.clone()
    }

    fn why(&self, plugin: &str, key: &str) -> Option<Vec<KeyReport>> {
        let known = self.0.plugins.iter().any(|it| it.name == plugin);
        known.then(|| [failing_key()].into_iter().filter(|report| report.key == key).collect())
    }

    fn failing_keys(&self, after: KeyPosition) -> Box<dyn Iterator<Item = FailingKey> + '_> {
        let all = self.0.plugins.iter().flat_map(|it| &it.failing);
        Box::new(all.filter(move |it| it.position() > after).cloned())
    }

    fn plugin_objects(&self) -> Vec<PluginObject> {
        Vec::new()
    }
}

pub async fn start(source: impl Source) -> (SocketAddr, AbortOnDropHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (address, AbortOnDropHandle::new(tokio::spawn(serve_status(listener, Arc::new(source)))))
}

pub async fn get(address: SocketAddr, path: &str) -> Response<String> {
    let request = Request::get(format!("http://{address}{path}")).body(Bytes::new()).unwrap();
    let client = Client::new(&Trust::default(), DEADLINE, usize::MAX).unwrap();
    client.send(request).await.unwrap().map(|body| String::from_utf8(body.into()).unwrap())
}

pub async fn in_time<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, future).await.expect("in time")
}

pub fn informer(resource: &str) -> InformerStatus {
    let (plural, api_version) = match resource.split_once('.') {
        Some((plural, group)) => (plural, format!("{group}/v1")),
        None => (resource, "v1".into()),
    };
    InformerStatus {
        check: format!("informer-{resource}"),
        state: InformerState::Synced,
        api_version,
        resource: plural.into(),
        objects: 12,
        bytes: 30_000,
        sync_seconds: Some(0.25),
        lists: 1,
        subscribers: vec!["sample".into()],
        ..InformerStatus::default()
    }
}

pub fn pending(resource: &str, reason: Reason) -> InformerStatus {
    InformerStatus {
        state: InformerState::Pending,
        reason: Some(reason),
        message: Some("the server said no".into()),
        objects: 0,
        bytes: 0,
        sync_seconds: None,
        ..informer(resource)
    }
}

fn in_member(member: &str, informer: InformerStatus) -> InformerStatus {
    let check = informer.check.replace("informer", &format!("federatedinformer-{member}"));
    InformerStatus { check, member: Some(member.into()), ..informer }
}

/// One active plugin, `reloader`, on one informer.
pub fn healthy() -> Snapshot {
    let informers = vec![informer("deployments.apps")];
    let mut work = Work { done: 40, requeued: 2, errors: 3, adds: 45, ..Work::default() };
    work.call_seconds.observe(0.002);
    let plugin = PluginStatus {
        name: "reloader".into(),
        state: PluginState::Active,
        digest: Some(format!("sha256:{}", "ab".repeat(32))),
        informers: informers.clone(),
        controllers: vec![ControllerStatus {
            name: "deployments".into(),
            workers: 4,
            work,
            ..ControllerStatus::default()
        }],
        reconciles: Reconciles { success: 42, error: 3 },
        sync_seconds: Some(0.5),
        ..PluginStatus::default()
    };
    Snapshot { scanned: true, plugins: vec![plugin], informers, ..Snapshot::default() }
}

/// As [`healthy`], and `reloader` has the validating webhook `guard`.
pub fn hooked() -> Snapshot {
    let mut work = WebhookWork { responses: [(200, 9), (503, 1)].into(), ..WebhookWork::default() };
    work.seconds.observe(0.002);
    let mut snapshot = healthy();
    snapshot.plugins[0].webhooks.push(WebhookStatus {
        name: "guard".into(),
        check: "webhook-reloader.guard".into(),
        path: "/validate/reloader/guard".into(),
        resource: "configmaps".into(),
        failure_policy: Some(FailurePolicy::Fail),
        allowed: 7,
        denied: 2,
        failed: 1,
        work,
        ..WebhookStatus::default()
    });
    snapshot.webhook_server = Some(WebhookServer { has_certificate: true, problems: Vec::new() });
    snapshot
}

/// `reloader` has failing keys, `sample` lacks its CRD, `broken` failed, and member `west` is lost.
pub fn troubled() -> Snapshot {
    let mut snapshot = healthy();
    snapshot.informers.push(pending("foos.example.dev", Reason::KindNotServed));
    let reloader = &mut snapshot.plugins[0];
    reloader.failing_keys = 2;
    reloader.failing = Vec::from_iter(["default/web", "default/www"].map(|key| FailingKey {
        plugin: "reloader".into(),
        controller: "deployments".into(),
        key: key.into(),
        failures: 14,
        terminal: key == "default/www",
        last_error: failing_key().last_error.unwrap().into(),
    }));
    reloader.last_error = failing_key().last_error;
    reloader.recent_errors.push(RecentError {
        time: failing_key().calls[0].started,
        controller: "deployments".into(),
        key: "default/mended".into(),
        message: reloader.last_error.clone().unwrap(),
    });
    snapshot.plugins.push(PluginStatus {
        name: "sample".into(),
        state: PluginState::Waiting,
        reason: Some("waiting for informer-foos.example.dev".into()),
        informers: snapshot.informers.clone(),
        queued: 7,
        ..PluginStatus::default()
    });
    snapshot.plugins.push(PluginStatus {
        name: "broken".into(),
        state: PluginState::Failed,
        reason: Some("InvalidSettings".into()),
        message: Some("broken.yaml:4: unknown field \"worker\"".into()),
        ..PluginStatus::default()
    });
    snapshot.awaited = vec!["sample".into(), "broken".into()];
    snapshot.informers.push(in_member("west", pending("secrets", Reason::InvalidKubeconfig)));
    snapshot.informers.push(in_member("east", informer("secrets")));
    snapshot.members = vec![
        MemberStatus {
            name: "west".into(),
            error: Some("west.yaml: no current context".into()),
            contact: Contact::Unchecked,
        },
        MemberStatus { name: "east".into(), error: None, contact: Contact::Answers },
    ];
    snapshot.leadership = Some(Leadership {
        lease: "berth/main".into(),
        identity: "berth-0".into(),
        leader: true,
        holder: Some("berth-0".into()),
        error: None,
    });
    snapshot
}

/// A snapshot that gives every metric a series.
pub fn complete() -> Snapshot {
    let mut snapshot = troubled();
    let (host, method) = ("10.0.0.1:443".into(), "GET".into());
    snapshot.requests.push(RequestCount { member: None, host, method, code: None, count: 2 });
    let plugin = &mut snapshot.plugins[0];
    plugin.usage.traps.insert("cpu".into(), 1);
    plugin.usage.responses.insert(200, 1);
    plugin.finalizers_remaining = Some(1);
    let mut guard = hooked().plugins.remove(0).webhooks.remove(0);
    guard.work.traps = 1;
    let like = |purpose, path: &str| WebhookStatus { purpose, path: path.into(), ..guard.clone() };
    plugin.webhooks = vec![
        like(Purpose::Mutating, "/mutate/reloader/defaults"),
        like(Purpose::Conversion, "/convert/reloader/foos.example.dev"),
        guard,
    ];
    snapshot
}

/// Active plugins of these names, each with that many failing keys.
pub fn failing(plugins: &[(&str, usize)]) -> Snapshot {
    let plugin = |&(name, count): &(&str, usize)| PluginStatus {
        name: name.into(),
        failing_keys: count,
        failing: Vec::from_iter((0..count).map(|n| FailingKey {
            plugin: name.into(),
            controller: "main".into(),
            key: format!("shop/k{n:04}"),
            ..FailingKey::default()
        })),
        ..healthy().plugins.remove(0)
    };
    Snapshot { plugins: plugins.iter().map(plugin).collect(), ..healthy() }
}

/// A key in backoff, whose error holds markup and a terminal's control sequence.
pub fn failing_key() -> KeyReport {
    let message = Some("<b>no</b>\u{1b}[2J\nluck".to_owned());
    let step = |call: &str, subject: &str, outcome: &str, at_seconds| Step {
        warnings: Vec::new(),
        call: call.into(),
        subject: subject.into(),
        outcome: outcome.into(),
        failed: outcome == "Conflict",
        at_seconds,
        seconds: 0.004,
    };
    let call = CallRecord {
        controller: "deployments".into(),
        key: "default/web".into(),
        started: "2030-01-02T03:04:05Z".parse().unwrap(),
        seconds: 0.012,
        cpu_seconds: 0.0003,
        causes: vec!["modified".into(), "dependency".into()],
        woken_by: Some("ConfigMap default/web".into()),
        steps: vec![
            step("cache.get", "ConfigMap default/web", "ok", 0.001),
            step("api.patch", "Deployment default/web", "Conflict", 0.006),
        ],
        steps_omitted: 3,
        result: "error".into(),
        message: message.clone(),
    };
    KeyReport {
        controller: call.controller.clone(),
        key: call.key.clone(),
        state: KeyState::Delayed,
        next_in_seconds: Some(80.0),
        failures: 14,
        last_error: message,
        calls: vec![call],
        ..KeyReport::default()
    }
}
