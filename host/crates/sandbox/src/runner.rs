//! Calls a module within one plugin's limits.

use std::sync::Arc;
use std::time::Duration;

use berth_model::call::Message;
use berth_model::settings::Limits;
use futures_util::future::OptionFuture;
use wasmtime::component::{ComponentExportIndex, ComponentNamedList, Lift, Lower};

use super::admission::{Admission, Tenant};
use super::idle::Idle;
use super::imports::WireMessage;
pub use super::instance::Environment;
use super::instance::Instance;
use super::resident::{Resident, Tenancy};
use super::session::Session;
use super::turns::Share;
use super::wear::Wear;
use super::{Capacity, Cause, Host, Module, Trap};

/// How long the host gets to log what a guest printed last.
const LAST_LINES: Duration = Duration::from_secs(1);

/// One version of one plugin. Its calls have one share of the memory and the cores between them.
///
/// Await its futures on [`Sandbox::threads`](super::Sandbox::threads).
/// Dropping one stops the guest.
pub struct Runner {
    module: Module,
    limits: Limits,
    admission: Arc<Admission>,
    tenant: Tenant,
    share: Arc<Share>,
    env: Environment,
    /// Present if instances are reused.
    idle: Option<Idle<(Instance, Wear)>>,
    /// Present if there is a single one.
    resident: Option<Resident<Instance>>,
}

/// The outcome of a call, and its cost.
#[derive(Debug)]
pub struct Run<T> {
    pub result: Result<T, Trap>,
    /// CPU time of the guest, without that of its host calls.
    pub cpu: Duration,
    /// Bytes of the instance's memories and tables at the end.
    pub memory: u64,
}

impl Runner {
    /// With `reuse`, an instance may serve more than one call.
    pub fn new(module: Module, limits: Limits, reuse: bool) -> Self {
        Self::within(&module.machine().shared, module.clone(), limits, reuse)
    }

    /// One instance serves all calls, one after another. Once it has trapped or has had to make
    /// room, calls are aborted until [`Self::restart`].
    pub fn single(module: Module, limits: Limits) -> Self {
        let runner = Self::new(module, limits, false);
        let threads = runner.module.machine().threads.handle();
        let resident = Resident::new(threads, runner.admission.contention(), runner.tenant);
        Self { resident: Some(resident), ..runner }
    }

    pub fn with_env(self, env: Environment) -> Self {
        Self { env, ..self }
    }

    /// Has the next call make the single instance anew.
    pub async fn restart(&self) {
        if let Some(resident) = &self.resident {
            *resident.turn().await = Tenancy::Vacant;
        }
    }

    /// One for webhooks, whose capacity no other call can take.
    pub fn reserved(module: Module, limits: Limits, reuse: bool) -> Self {
        Self::within(&module.machine().reserved, module.clone(), limits, reuse)
    }

    fn within(
        Capacity { admission, turns }: &Capacity,
        module: Module,
        limits: Limits,
        reuse: bool,
    ) -> Self {
        let threads = &module.machine().threads;
        let tenant = admission.tenant();
        Self {
            limits,
            admission: admission.clone(),
            tenant,
            share: Arc::new(turns.share()),
            idle: reuse.then(|| Idle::new(threads.handle(), admission.contention(), tenant)),
            resident: None,
            env: Environment::default(),
            module,
        }
    }

    /// Gives the descriptor, or the plugin's objection to the config.
    pub async fn describe(&self, config: &str, host: Arc<dyn Host>) -> Run<Result<String, String>> {
        let export = ("plugin", Some(&self.module.exports().describe));
        let run = self.run(export, (config,), config.len(), host).await;
        self.module.has_described();
        run.map(|(described,)| described)
    }

    pub async fn reconcile(&self, request: &str, host: Arc<dyn Host>) -> Run<String> {
        let export = ("reconciler", self.module.exports().reconcile.as_ref());
        self.run(export, (request,), request.len(), host).await.map(|(answer,)| answer)
    }

    pub async fn handle(&self, request: Message, host: Arc<dyn Host>) -> Run<Message> {
        let export = ("handler", self.module.exports().handle.as_ref());
        let bytes = request.head.len() + request.body.len();
        let run = self.run(export, (WireMessage::from(request),), bytes, host).await;
        run.map(|(response,): (WireMessage,)| response.into())
    }

    pub async fn admit(&self, request: &str, host: Arc<dyn Host>) -> Run<String> {
        let export = ("admission", self.module.exports().admit.as_ref());
        self.run(export, (request,), request.len(), host).await.map(|(answer,)| answer)
    }

    pub async fn convert(&self, request: &str, host: Arc<dyn Host>) -> Run<String> {
        let export = ("conversion", self.module.exports().convert.as_ref());
        self.run(export, (request,), request.len(), host).await.map(|(answer,)| answer)
    }

    pub async fn map(&self, request: &str, objects: &[String], host: Arc<dyn Host>) -> Run<String> {
        let export = ("mapper", self.module.exports().map.as_ref());
        let bytes = request.len() + objects.iter().map(String::len).sum::<usize>();
        self.run(export, (request, objects), bytes, host).await.map(|(answer,)| answer)
    }

    async fn run<P, R>(
        &self,
        (interface, export): (&str, Option<&ComponentExportIndex>),
        params: P,
        bytes: usize,
        host: Arc<dyn Host>,
    ) -> Run<R>
    where
        P: ComponentNamedList + Lower + Send + Sync,
        R: ComponentNamedList + Lift + Send + Sync + 'static,
    {
        let mut tenancy = OptionFuture::from(self.resident.as_ref().map(Resident::turn)).await;
        let prepared = Trap::check_size("the request", bytes).and_then(|()| {
            let missing = || format!("the module does not export berth:plugin/{interface}");
            let export = export.ok_or_else(|| Trap::new(Cause::Other, missing()))?;
            let instance = match tenancy.as_deref_mut().map(std::mem::take) {
                Some(Tenancy::Occupied(instance)) => (instance, Wear::default()),
                Some(Tenancy::Lost) => {
                    return Err(Trap::new(Cause::Aborted, "its instance was lost"));
                }
                Some(Tenancy::Vacant) | None => self.instance()?,
            };
            Ok((export, instance))
        });
        let (export, (mut instance, mut wear)) = match prepared {
            Ok(prepared) => prepared,
            Err(trap) => return Run { result: Err(trap), cpu: Duration::ZERO, memory: 0 },
        };

        let Limits { cpu, timeout, .. } = self.limits;
        let ticker = &self.module.machine().ticker;
        let session = Arc::new(Session::new(host, cpu, timeout, self.share.clone(), ticker.pace()));
        let call = instance.call(&session, self.module.linked(), export, params);
        let result = session.supervise(ticker, call).await;
        let (cpu, memory) = (session.cpu(), instance.memory());
        match (&self.idle, tenancy) {
            (_, Some(mut tenancy)) if result.is_ok() => {
                *tenancy = Tenancy::Occupied(instance);
                self.module.has_started();
            }
            (Some(idle), _) if result.is_ok() && wear.outlasts(memory, self.limits.memory) => {
                idle.put((instance, wear))
            }
            _ => drop(instance),
        }

        session.output.lock().finish();
        if session.output.lock().has_unsent() {
            // Lines that a stuck host does not take are lost; the result is not.
            let _ = tokio::time::timeout(LAST_LINES, session.log_output()).await;
        }
        let explain = |error| Trap::explain(&error, session.output.lock().last_words());
        Run { result: result.map_err(explain), cpu, memory }
    }

    fn instance(&self) -> Result<(Instance, Wear), Trap> {
        if let Some(instance) = self.idle.as_ref().and_then(Idle::take) {
            return Ok(instance);
        }
        let (admission, limit) = (&self.admission, self.limits.memory);
        let claim = admission.claim(self.tenant, limit);
        let claim = claim.ok_or_else(|| Trap::never_fits(limit, admission.capacity()))?;
        Ok((
            Instance::new(self.module.linked().0.engine(), claim, limit, self.env.clone()),
            Wear::default(),
        ))
    }
}

impl<T> Run<T> {
    fn map<U>(self, convert: impl FnOnce(T) -> U) -> Run<U> {
        Run { result: self.result.map(convert), cpu: self.cpu, memory: self.memory }
    }
}
