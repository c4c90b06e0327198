//! Running one case.

use std::sync::Arc;
use std::time::Duration;

use berth_capabilities::Config;
use berth_engine::{ControllerSet, Job, Mode};
use berth_model::grant;
use berth_model::settings::{Allow, Limits, Settings};
use berth_runtime::{Host, Loaded, Options, describe};
use berth_sandbox::{Module, Sandbox};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Error;
use super::expect::{self, Expect};
use super::fake_server::{self, FakeServer};
use super::file::Given;
use super::fixture::Fixture;
use super::observer::{Observer, Seen};

/// No cache goes stale during a call, however long its timeout.
const STALE_AFTER: Duration = Duration::from_hours(24);

/// What cases run against.
pub struct Harness {
    pub sandbox: Sandbox,
    pub module: Module,
    pub plugin: String,
    pub settings: Settings,
}

pub struct Ran {
    pub actual: Expect,
    /// Logs, refused calls and the backtrace, a line each. They hold the plugin's text as it is.
    pub remarks: Vec<String>,
}

fn refused(cause: impl ToString) -> Error {
    Error::Refused(cause.to_string())
}

impl Harness {
    pub async fn run(&self, given: &Given) -> Result<Ran, Error> {
        let settings = Arc::new(self.settings_for(given));
        let config = Arc::new(Config::load(&settings).map_err(refused)?);
        let guests = self.sandbox.threads().clone();
        let asked = (self.plugin.clone(), self.module.clone(), settings.clone(), config.clone());
        let described = async move { describe(&asked.0, &asked.1, &asked.2, &asked.3).await };
        let descriptor = guests.spawn(described).await.map_err(refused)?.map_err(refused)?;
        grant::authorise(&descriptor, &settings, false).map_err(refused)?;

        let Fixture { kinds, objects, controller, circumstances, time, seed } =
            Fixture::new(&self.plugin, &descriptor, given)?;
        let (key, errors) = (circumstances.key.clone(), given.errors.clone());
        let server =
            FakeServer { kinds, objects, errors, time, owner: Value::Null, writes: Vec::new() };
        let server = Arc::new(Mutex::new(server));
        let seen = Arc::new(Mutex::new(Seen::default()));
        let observer = Observer { time: time.as_nanosecond() as u64, seed, seen: seen.clone() };
        let mut options = Options::new(STALE_AFTER);
        options.observers.interceptor = Some(Arc::new(observer));
        let host = Host::new(fake_server::connect(server.clone()), self.sandbox.clone(), options);
        let loaded = Loaded { module: self.module.clone(), settings, config, descriptor };
        let context =
            host.start(&self.plugin, loaded.into(), Arc::default(), tokio::time::Instant::now());
        let set = &context.plugin.set;
        // While a gate drains, a call may go on, and declared controllers begin none.
        set.gate.set_mode(Mode::Draining);
        synced(set).await?;
        let primary = set.primary(&set.controllers[controller]).and_then(|view| view.get(&key));
        let primary = primary.or_else(|| circumstances.gone.clone());
        server.lock().owner = primary.map(|object| object.uid.to_string()).into();

        let job = Arc::new(Job::alone(set, controller, circumstances).map_err(refused)?);
        guests.spawn(context.reconciler().reconcile(job)).await.map_err(refused)?;
        context.plugin.declared.clear();

        let Seen { events, answer, trap, mut remarks } = std::mem::take(&mut *seen.lock());
        let after = Duration::from_millis(answer.as_ref().and_then(|it| it.after_ms).unwrap_or(0));
        let own_words =
            answer.is_some_and(|it| it.message.is_some()) || trap.as_ref().is_some_and(|it| it.own);
        let name = &set.controllers[controller].declared.name;
        let answer = match context.plugin.account.calls(name, key.as_str()).pop() {
            Some(call) if call.result == "requeue" => expect::requeue(after),
            Some(call) if own_words => json!({call.result: call.message}),
            // A stored case must not depend on how this release words a failure.
            Some(call) => {
                remarks.extend(call.message.map(|message| format!("the host says: {message}")));
                trap.map_or(json!(call.result), |trap| json!({"trap": trap.cause.as_str()}))
            }
            None => {
                remarks.push(format!(
                    "the plugin was not called: {key} is outside its watch, or is being deleted \
                     and lacks its finalizer"
                ));
                "skipped".into()
            }
        };
        let writes = std::mem::take(&mut server.lock().writes);
        Ok(Ran { actual: Expect { writes, events, answer }, remarks })
    }

    /// Only what needs nothing outside the process. With no hosts granted, no request leaves it.
    fn settings_for(&self, given: &Given) -> Settings {
        let own = &self.settings;
        Settings {
            config: given.config.as_ref().unwrap_or(&own.config).clone(),
            namespaces: own.namespaces.clone(),
            retire: own.retire,
            limits: Limits { writes_per_second: None, ..own.limits },
            allow: Allow { http: Vec::new(), ..own.allow.clone() },
            ..Settings::default()
        }
    }
}

/// Waits for the optional watches too.
async fn synced(set: &ControllerSet) -> Result<(), Error> {
    let mut changes = set.gate.changes();
    while let Some(informer) = set.views.iter().find_map(|view| view.unsynced(None)) {
        if let Some(message) = informer.status().message {
            return Err(Error::Refused(message));
        }
        changes.next().await;
    }
    Ok(())
}
