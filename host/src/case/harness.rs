//! Running one case, and judging it.

use std::sync::Arc;

use berth_capabilities::Config;
use berth_engine::{Circumstances, Job};
use berth_model::descriptor::Descriptor;
use berth_model::settings::{Allow, Limits, Settings, Variable};
use berth_model::webhook::Conversion;
use berth_model::{diff, grant};
use berth_runtime::{Loaded, describe};
use berth_sandbox::{Module, Sandbox};
use serde::Serialize;

use super::expect::{Expect, Stated};
use super::file::Update;
use super::fixture::{Fixture, Placed};
use super::format::{Case, Step};
use super::outcome::Outcome;
use super::server::{NO_SUCH_KIND, Plane, Server, served_by};
use super::setup::Setup;
use super::story::Story;
use super::stubs::Stubs;
use super::{Error, mapper};

/// What cases run against.
pub struct Harness {
    pub sandbox: Sandbox,
    pub module: Module,
    pub plugin: String,
    pub settings: Settings,
    /// There is no file of settings, so webhooks and every host count as granted.
    pub grants_all: bool,
    /// Absent offline.
    pub plane: Option<Plane>,
}

/// A case passes if this has neither mismatches nor a fault.
#[derive(Default)]
pub struct Report {
    pub mismatches: Vec<Mismatch>,
    /// Why what happened must not be taken for what the plugin does.
    pub fault: Option<Remark>,
    pub warning: Option<Remark>,
}

pub struct Mismatch {
    /// Its text is the diff from what the case expects.
    pub remark: Remark,
    pub update: Update,
}

pub struct Remark {
    /// The part of the case that it is about.
    pub field: String,
    pub text: String,
    /// Logs, refused calls and backtraces, a line each. They hold the plugin's text as it is.
    pub log: Vec<String>,
}

/// From what is `stated` to what `actual` has of that. `None` if they agree.
fn compare<T: Stated + PartialEq + Serialize>(
    actual: &mut T,
    stated: Option<&T>,
) -> Option<String> {
    actual.narrow(stated);
    match stated {
        Some(stated) => (stated != actual).then(|| diff::yaml(stated, actual)),
        None => Some(diff::lines("", &diff::to_yaml(actual), 0)),
    }
}

impl Harness {
    pub async fn run(&mut self, case: &Case) -> Result<Report, Error> {
        let (loaded, converted) = self.load(case).await?;
        let Fixture { kinds, objects, call, time, seed } =
            Fixture::new(&self.plugin, &loaded.descriptor, case)?;
        let (server, objects) = match (&mut self.plane, &call) {
            (Some(plane), _) => {
                let cluster = plane.prepare(&loaded.descriptor.crds, &converted, &kinds).await?;
                (Server::live(served_by(&cluster, kinds).await?, Some(cluster)), objects)
            }
            (None, None) => (Server::live(kinds, None), objects),
            (None, Some(_)) => {
                let objects =
                    objects.into_iter().map(|it| ((it.place.kind, it.place.key), it.object));
                (Server::still(kinds, objects.collect()), Vec::new())
            }
        };
        server.state.lock().time = time;
        server.state.lock().takes_events = !loaded.descriptor.role.is_empty();
        let report = async {
            put(&server, objects).await?;
            let stubs = Stubs::new(self.grants_all);
            let setup =
                Setup::start(&self.sandbox, &self.plugin, loaded, server.clone(), stubs, seed)
                    .await?;
            server.state.lock().errors.clone_from(&case.given.errors);
            setup.stubs.set(&case.given.http);
            match call {
                Some(call) => one_call(&setup, case, call).await,
                None => story(&setup, case.steps.as_deref().unwrap_or_default()).await,
            }
        };
        let report = report.await;
        if !server.leave().await {
            self.plane.iter_mut().for_each(Plane::discard);
        }
        report
    }

    /// What the plugin declares with the case's config.
    pub(super) async fn describe(&self, case: &Case) -> Result<Descriptor, Error> {
        Ok(self.load(case).await?.0.descriptor)
    }

    /// Also gives the names of the CRDs that need the plugin's conversion, granted or not.
    async fn load(&self, case: &Case) -> Result<(Loaded, Vec<String>), Error> {
        let settings = Arc::new(self.settings_for(case));
        let config = Arc::new(Config::load(&settings).map_err(Error::refused)?);
        let asked = (self.plugin.clone(), self.module.clone(), settings.clone(), config.clone());
        let described = async move { describe(&asked.0, &asked.1, &asked.2, &asked.3).await };
        let described = self.sandbox.threads().spawn(described).await.map_err(Error::refused)?;
        let mut descriptor = described.map_err(Error::refused)?;
        let converted = descriptor.conversions.iter().map(Conversion::crd).collect();
        descriptor
            .conversions
            .retain(|it| !it.optional || grant::conversion(&settings, it).is_ok());
        grant::authorise(&descriptor, &settings, false).map_err(Error::refused)?;
        // Whether an instance is still there would be a matter of timing.
        descriptor.reuse = false;
        Ok((Loaded { module: self.module.clone(), settings, config, descriptor }, converted))
    }

    /// Only what needs nothing outside the process.
    fn settings_for(&self, case: &Case) -> Settings {
        let own = &self.settings.suited_to(self.module.size());
        let variable =
            |(name, text): (&String, &String)| (name.clone(), Variable::Text(text.clone()));
        Settings {
            config: case.given.config.as_ref().unwrap_or(&own.config).clone(),
            env: case
                .given
                .env
                .as_ref()
                .map_or_else(|| own.env.clone(), |env| env.iter().map(variable).collect()),
            resync: None,
            namespaces: own.namespaces.clone(),
            retire: own.retire,
            handler: own.handler,
            limits: Limits { writes_per_second: None, ..own.limits },
            allow: Allow {
                webhooks: own.allow.webhooks || self.grants_all,
                system_webhooks: own.allow.system_webhooks || self.grants_all,
                ..own.allow.clone()
            },
            ..Settings::default()
        }
    }
}

async fn put(server: &Server, mut objects: Vec<Placed>) -> Result<(), Error> {
    objects.sort_by_key(|it| !it.place.is_namespace());
    for Placed { field, place, object } in objects {
        let served = server.kinds.iter().find(|served| served.kind == place.kind);
        match served.map(|served| (served.namespaced, place.key.namespace())) {
            None => Err(Error::at(&field, NO_SUCH_KIND))?,
            Some((true, "")) => {
                Err(Error::at(&field, "this kind is namespaced; give the object its namespace"))?
            }
            _ => {}
        }
        let refused = |error| Error::at(&field, format!("the API server refuses it: {error}"));
        server.put(&place, object).await.map_err(refused)?;
        if server.store.get(&place).is_none() {
            return Err(Error::at(field, "an object with a deletionTimestamp needs a finalizer"));
        }
    }
    Ok(())
}

fn take_log(setup: &Setup) -> Vec<String> {
    std::mem::take(&mut setup.observer.seen.lock().remarks)
}

fn take_fault(setup: &Setup) -> Option<String> {
    std::mem::take(&mut setup.server.state.lock().faults).into_iter().next()
}

async fn one_call(
    setup: &Setup,
    case: &Case,
    (controller, circumstances): (usize, Circumstances),
) -> Result<Report, Error> {
    let (context, key) = (&setup.context, circumstances.key.clone());
    mapper::settle(setup).await;
    if let Some(text) = take_fault(setup) {
        let fault = Remark { field: String::new(), text, log: take_log(setup) };
        return Ok(Report { fault: Some(fault), ..Report::default() });
    }
    let job = Job::alone(&context.plugin.set, controller, circumstances).map_err(Error::refused)?;
    let answer = setup.reconcile(job, context.reconciler()).await?;
    let mut log = take_log(setup);
    if answer == "skipped" {
        log.push(format!(
            "the plugin was not called: {key} is outside its watch, or is being deleted and lacks its finalizer"
        ));
    }
    let writes = std::mem::take(&mut setup.server.state.lock().writes);
    let events = std::mem::take(&mut setup.server.state.lock().events);
    let mut actual = Expect { writes, events, http: setup.stubs.take_sent(), answer };
    let difference = compare(&mut actual, case.expect.as_ref());

    let remark = |field: &str, text| Remark { field: field.into(), text, log: log.clone() };
    let unmatched = setup.stubs.take_unmatched().map(|text| remark("given.http", text));
    let mut report =
        Report { fault: take_fault(setup).map(|text| remark("", text)), ..Report::default() };
    // A case with no stubs may be about a request that is refused.
    match difference.is_none() && case.given.http.is_empty() {
        true => report.warning = unmatched,
        false => report.fault = report.fault.or(unmatched),
    }
    let unmapped = mapper::failures(setup).next();
    let unmapped = unmapped.map(|(object, error)| format!("the mapper fails on {object}: {error}"));
    report.warning = report.warning.or(unmapped.map(|text| remark("", text)));
    let mismatch =
        difference.map(|text| Mismatch { remark: remark("", text), update: Update::Call(actual) });
    report.mismatches.extend(mismatch);
    Ok(report)
}

async fn story(setup: &Setup, steps: &[Step]) -> Result<Report, Error> {
    let (mut story, mut report) = (Story::begin(setup).await, Report::default());
    let (states_nothing, no_failure) =
        (steps.iter().all(|it| it.expect.is_none()), Outcome::default());
    for (at, step) in steps.iter().enumerate() {
        let field = format!("steps[{at}]");
        let mut actual = match story.take(step).await {
            Ok(actual) => actual,
            // It may follow from the step that went wrong.
            Err(error) if !report.mismatches.is_empty() => {
                report.fault = Some(Remark { field, text: error.to_string(), log: Vec::new() });
                break;
            }
            Err(error) => return Err(error.under(&field)),
        };
        let log = take_log(setup);
        if let Some(text) = take_fault(setup).or(setup.stubs.take_unmatched()) {
            report.fault = Some(Remark { field, text, log });
            break;
        }
        // A step that only prepares the next needs no `expect`.
        let prepares = !states_nothing && at + 1 < steps.len();
        if let Some(text) =
            compare(&mut actual, step.expect.as_ref().or(prepares.then_some(&no_failure)))
        {
            let update = Update::Step(at, actual.into());
            report.mismatches.push(Mismatch { remark: Remark { field, text, log }, update });
        }
    }
    Ok(report)
}
