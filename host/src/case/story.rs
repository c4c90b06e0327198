//! Running the steps of a story. One key is called at a time, and the caches show all that has
//! happened before each, so a story goes the same way every time.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use berth_engine::{ControllerSet, Job, Reconciler};
use berth_model::status::{OwnMetric, OwnValue};
use berth_runtime::{Unanswered, User};
use serde_json::Value;

use super::expect::{Content, part_of};
use super::format::{Request, Run, SOMEONE, Step};
use super::outcome::{Outcome, Response};
use super::server::{Mutation, NO_SUCH_KIND, Place};
use super::setup::Setup;
use super::{Error, collector, fixture, mapper, stubs, webhooks};

/// How often one key is called in a step before it counts as never coming to rest.
const MAX_CALLS_OF_A_KEY: usize = 50;
/// The same for keys that keep making new ones.
const MAX_ROUNDS: usize = 200;
const MAX_CALLS: usize = 20_000;

pub struct Story<'a> {
    setup: &'a Setup,
    /// Those whose keys have been enqueued.
    opened: Vec<Arc<ControllerSet>>,
}

/// `CONTROLLER KEY`.
fn name_of(job: &Job) -> String {
    format!("{} {}", job.controller().declared.name, job.ticket.key).trim_end().to_owned()
}

fn series(OwnMetric { name, labels, value, .. }: OwnMetric) -> (String, f64) {
    let labels = Vec::from_iter(labels.iter().map(|(name, value)| format!("{name}={value}")));
    let value = match value {
        OwnValue::Counter(value) | OwnValue::Gauge(value) => value,
        OwnValue::Histogram(histogram) => histogram.sum,
        OwnValue::Buckets { sum, .. } => sum,
    };
    (if labels.is_empty() { name } else { format!("{name}{{{}}}", labels.join(",")) }, value)
}

impl<'a> Story<'a> {
    /// Every key is due, as when a host starts.
    pub async fn begin(setup: &'a Setup) -> Self {
        setup.server.state.lock().is_story = true;
        setup.observer.plugin.get_or_init(|| Arc::downgrade(&setup.context.plugin));
        mapper::settle(setup).await;
        let mut story = Self { setup, opened: Vec::new() };
        story.open();
        story
    }

    /// All that the step has led to. An error's field is within the step.
    pub async fn take(&mut self, step: &Step) -> Result<Outcome, Error> {
        let Setup { server, stubs, observer, context, .. } = self.setup;
        self.change(step).await?;
        let mut outcome = Outcome::default();
        if let Some(request) = &step.request {
            mapper::settle(self.setup).await;
            outcome.response = Some(self.request(request).await.map_err(|it| it.under("request"))?);
        }
        if let Some(admit) = &step.admit {
            mapper::settle(self.setup).await;
            let stated = step.expect.as_ref().and_then(|it| it.admission.as_ref());
            let wants_object = stated.is_some_and(|it| it.object.is_some());
            let admission = webhooks::admit(self.setup, admit, wants_object).await;
            outcome.admission = Some(admission.map_err(|it| it.under("admit"))?);
        }
        if let Some(convert) = &step.convert {
            let conversion = webhooks::convert(self.setup, convert).await;
            outcome.conversion = Some(conversion.map_err(|it| it.under("convert"))?);
        }
        (outcome.woken, outcome.answers) = self.run(step.run.unwrap_or(Run::Quiet)).await?;
        for (object, error) in mapper::failures(self.setup) {
            outcome.answers.insert(format!("mapper {object}"), "error".into());
            observer.seen.lock().remarks.push(format!("the mapper fails on {object}: {error}"));
        }
        outcome.writes = Some(std::mem::take(&mut server.state.lock().writes));
        outcome.events = Some(std::mem::take(&mut server.state.lock().events));
        outcome.http = Some(stubs.take_sent());
        outcome.metrics =
            Some(context.plugin.metrics.lock().all().into_iter().map(series).collect());
        let Some(stated) = &step.expect else { return Ok(outcome) };
        for (at, object) in stated.objects.iter().enumerate() {
            let place =
                self.locate(object).map_err(|it| it.under(&format!("expect.objects[{at}]")))?;
            match server.store.get(&place) {
                Some(actual) => outcome.objects.push(part_of(&actual, object)),
                None => outcome.absent.push(place.to_string()),
            }
        }
        for (at, name) in stated.absent.iter().enumerate() {
            let place =
                self.named(name).map_err(|it| Error::at(format!("expect.absent[{at}]"), it))?;
            match server.store.get(&place) {
                Some(_) => outcome.objects.push(place.identity()),
                None => outcome.absent.push(name.clone()),
            }
        }
        Ok(outcome)
    }

    fn locate(&self, object: &Value) -> Result<Place, Error> {
        let kinds = &self.setup.server.kinds;
        let place = fixture::locate(&mut kinds.clone(), object)?;
        let is_served = kinds.iter().any(|served| served.kind == place.kind);
        is_served.then_some(place).ok_or(Error::at("kind", NO_SUCH_KIND))
    }

    fn named(&self, text: &str) -> Result<Place, String> {
        let server = &self.setup.server;
        fixture::named(&server.kinds, text, |place| server.store.get(place).is_some())
    }

    /// Does what happens around the plugin.
    async fn change(&self, step: &Step) -> Result<(), Error> {
        let (Setup { server, stubs, clock, .. }, wait) = (self.setup, step.duration()?);
        step.http.iter().for_each(|http| stubs.set(http));
        {
            let state = &mut *server.state.lock();
            step.errors.iter().for_each(|errors| state.errors.clone_from(errors));
            let later = state.time.checked_add(wait).ok();
            let later = later.filter(|time| u64::try_from(time.as_nanosecond()).is_ok());
            state.time =
                later.ok_or_else(|| Error::at("wait", "the clock ends in the year 2554"))?;
        }
        clock.advance(wait);
        for (at, object) in step.apply.iter().enumerate() {
            let place = self.locate(object).map_err(|it| it.under(&format!("apply[{at}]")))?;
            let refused = |error| {
                Error::at(format!("apply[{at}]"), format!("the API server refuses it: {error}"))
            };
            server.put(&place, object.clone()).await.map_err(refused)?;
        }
        for (at, name) in step.delete.iter().enumerate() {
            let wrong = |message| Error::at(format!("delete[{at}]"), message);
            let deletion = Mutation::delete(self.named(name).map_err(wrong)?);
            server.write(&deletion).await.map_err(|error| wrong(error.message))?;
        }
        Ok(())
    }

    async fn request(&self, given: &Request) -> Result<Response, Error> {
        let Setup { context, sandbox, observer, .. } = self.setup;
        let plugin = &context.plugin;
        if !plugin.set.descriptor.handler {
            return Err(Error::at("path", "the plugin has no handler"));
        }
        let (headers, body) = stubs::message(&given.headers, given.body.as_ref())?;
        let mut request = http::Request::new(body);
        let method = given.method.as_deref().unwrap_or("GET").to_ascii_uppercase().parse();
        *request.method_mut() =
            method.map_err(|_| Error::at("method", "expected a word, such as PUT"))?;
        let uri = format!("/{}{}", plugin.name(), given.path).parse().ok();
        let form = "expected what follows the plugin's name in a URL, such as /things?all=true";
        *request.uri_mut() =
            uri.filter(|_| given.path.starts_with('/')).ok_or_else(|| Error::at("path", form))?;
        *request.headers_mut() = headers;
        let name = given.user.clone().unwrap_or(SOMEONE.into());
        let user = User { name, uid: None, groups: given.groups.clone() };
        let (user, context) =
            (Some(user).filter(|_| !plugin.settings().handler.public), context.clone());
        let call =
            sandbox.threads().spawn(async move { context.handle(request, user.as_ref()).await });
        let response = match call.await.map_err(Error::refused)? {
            Ok(response) => response,
            Err(Unanswered::Closed) => return Err(Error::refused(Unanswered::Closed)),
            Err(Unanswered::Trapped(cause) | Unanswered::Failed(cause)) => {
                let seen = &mut *observer.seen.lock();
                seen.trap = None;
                seen.remarks.push(format!("the host says: {cause}"));
                return Ok(Response { status: 500, headers: BTreeMap::new(), body: None });
            }
        };
        let Content { headers, body } = Content::of(response.headers(), response.body());
        Ok(Response { status: response.status().as_u16(), headers, body })
    }

    /// Gives the keys that were called first, and each key's last answer.
    async fn run(
        &mut self,
        run: Run,
    ) -> Result<(Option<Vec<String>>, BTreeMap<String, Value>), Error> {
        let (mut woken, mut answers, mut calls) = (Vec::new(), BTreeMap::new(), HashMap::new());
        let server = &self.setup.server;
        let rounds = match run {
            Run::None => 0,
            Run::Once => 1,
            Run::Quiet => usize::MAX,
        };
        for round in 0..rounds {
            let jobs = self.due().await;
            if jobs.is_empty()
                && !(run == Run::Quiet
                    && collector::collect(server).await.map_err(Error::refused)?)
            {
                break;
            }
            let is_first = answers.is_empty();
            for (job, reconciler) in jobs {
                let name = name_of(&job);
                let answer = self.setup.reconcile(job, reconciler).await?;
                mapper::settle(self.setup).await;
                *calls.entry(name.clone()).or_insert(0) += 1;
                if answer != "skipped" {
                    woken.extend(is_first.then(|| name.clone()));
                    answers.insert(name, answer);
                }
            }
            let faults = &mut server.state.lock().faults;
            faults.extend(restless(&calls, round));
            if !faults.is_empty() {
                break;
            }
        }
        woken.sort();
        Ok((Some(woken), answers))
    }

    /// Enqueues the keys of each set whose gate has opened.
    fn open(&mut self) {
        for (set, _) in self.setup.runners() {
            if set.gate.term().is_ok() && !self.opened.iter().any(|it| Arc::ptr_eq(it, &set)) {
                set.controllers.iter().for_each(|it| set.enqueue_at_opening(it, true));
                self.opened.push(set);
            }
        }
    }

    async fn due(&mut self) -> Vec<(Job, Arc<dyn Reconciler>)> {
        mapper::settle(self.setup).await;
        self.open();
        let jobs = self.setup.runners().into_iter().flat_map(|(set, reconciler)| {
            Job::due(&set).into_iter().flatten().map(move |job| (job, reconciler.clone()))
        });
        jobs.collect()
    }
}

/// Why the step is taken never to end.
fn restless(calls: &HashMap<String, usize>, round: usize) -> Option<String> {
    let (name, most) = calls.iter().max_by_key(|(name, count)| (**count, *name))?;
    let what = match calls.values().sum::<usize>() {
        _ if *most >= MAX_CALLS_OF_A_KEY => format!("{name} was called {most} times"),
        all if round >= MAX_ROUNDS || (round > 0 && all >= MAX_CALLS) => {
            format!("there were {all} calls")
        }
        _ => return None,
    };
    Some(format!(
        "it never becomes quiet: {what}; look for a requeue with no delay, or for writes that undo each other"
    ))
}
