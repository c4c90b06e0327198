//! Tells one story to a published operator's own program and to its plugin, and compares the two.

mod kubelet;
mod objects;
mod operator;
mod values;

use std::time::Instant;

use ::http::Method;
use berth_tests::*;

use self::objects::{Aliases, Objects};
use self::operator::{Form, Operator};

/// A published operator, as hack/operators.sh builds it.
pub struct Subject {
    pub name: &'static str,
    /// The resources that it and its webhooks shape. The first is its own.
    pub resources: &'static [&'static str],
    /// An object of that, for which it makes a Service of the same name.
    pub sample: Value,
    /// What holds once the sample runs, as [`Run::stage`] takes it.
    pub running: &'static str,
    /// A pointer to a field of the sample that only the mutating webhook fills.
    pub defaulted: &'static str,
    /// An object that only the validating webhook refuses.
    pub invalid: Value,
}

/// One telling of a story.
pub struct Run<'a> {
    pub api: Api,
    subject: &'a Subject,
    operator: Operator<'a>,
    aliases: Aliases,
    record: Vec<(&'static str, Value)>,
}

/// The story must end with no objects. Afterwards the sample moves between the two forms.
pub async fn compare(subject: Subject, story: impl AsyncFn(&mut Run)) {
    let cluster = Cluster::own_with(Options { all_controllers: true, ..Options::default() }).await;
    cluster.install_crds(Value::from(operator::published(subject.name, "crds"))).await;
    cluster.start_controller_manager().await;
    kubelet::add_nodes(&cluster).await;
    // Hashes in names and labels depend on the namespace, so both runs have the same.
    let api = cluster.new_namespace(json!({})).await;
    let operator = Operator::new(&cluster, &api, &subject).await;
    let aliases = Aliases::default();
    let mut run = Run { api, subject: &subject, operator, aliases, record: Vec::new() };

    let mut records = Vec::new();
    for form in [Form::Process, Form::Plugin] {
        run.operator.switch_to(form).await;
        story(&mut run).await;
        run.operator.check_health().await;
        records.push(std::mem::take(&mut run.record));
    }
    let mut differences = Vec::new();
    for ((stage, process), (_, plugin)) in records[0].iter().zip(&records[1]) {
        values::differences(stage, process, plugin, &mut differences);
    }
    assert!(differences.is_empty(), "the process, then the plugin:\n{}", differences.join("\n"));

    run.api.apply(&subject.sample).await;
    run.stage("created", subject.running).await;
    for form in [Form::Process, Form::Plugin] {
        run.move_to(form).await;
    }
    run.operator.check_health().await;
}

impl Run<'_> {
    /// Plays the kubelets until the facts hold and nothing changes any more, and records all objects.
    ///
    /// The facts are YAML. `pods: 4` counts objects, and `pods/NAME: {..}` is a part of one, in
    /// which `uid: pods/NAME since STAGE` tells when it was made.
    pub async fn stage(&mut self, stage: &'static str, facts: &str) {
        let facts = facts.objects().remove(0);
        let (mut last, mut since) = (Objects::default(), Instant::now());
        let what = format!("the stage {stage:?} of the {:?}", self.operator.form());
        let (aliases, objects) = eventually(&what, async || {
            kubelet::tend_pods(&self.api).await;
            let now = self.objects().await;
            if now != last {
                (last, since) = (now, Instant::now());
            }
            let aliases = self.aliases.extended(&last, stage);
            let objects = last.normalised(&aliases);
            objects.check(&facts)?;
            match since.elapsed() > seconds(2) {
                true => Ok((aliases, objects)),
                false => Err("changes".to_owned()),
            }
        })
        .await;
        self.aliases = aliases;
        self.record.push((stage, objects.into()));
    }

    /// Records the Status with which a webhook refuses an object.
    pub async fn denial(&mut self, stage: &'static str, object: &Value, reason: &str) {
        let reply = self.api.try_apply(object).await.expect_err("it is invalid");
        let mut status = reply.json();
        // The API server begins with the webhook's name. In Berth that is one of the host's.
        let message = status["message"].as_str().and_then(|it| it.split_once(operator::DENIED));
        let (_, message) = message.unwrap_or_else(|| panic!("no webhook has denied it: {reply:?}"));
        assert!(message.contains(reason), "{message}");
        status["message"] = message.into();
        self.record.push((stage, status));
    }

    /// Records what an Event about the sample says. How many others there are depends on timing.
    pub async fn event(&mut self, reason: &'static str) {
        let sample = self.api.get(self.subject.resources[0], self.sample_name()).await;
        let event = self.api.wait_for_event(&sample, reason).await;
        let said = ["type", "action", "message", "reportingComponent"].map(|it| event[it].clone());
        self.record.push((reason, json!(said)));
    }

    /// Kills the operator, lets something happen, and starts it again.
    pub async fn restart_around(&mut self, meanwhile: impl AsyncFnOnce(&Api)) {
        self.operator.check_health().await;
        self.operator.kill().await;
        let refusal = self.api.try_apply(&self.subject.invalid).await.expect_err("none answers");
        assert!(refusal.body.contains("failed calling webhook"), "{refusal:?}");
        meanwhile(&self.api).await;
        self.operator.restart().await;
    }

    /// Changes the status of the Pod with that name, less any random end.
    pub async fn set_pod_status(api: &Api, name: &str, status: Value) {
        let pods = api.list("pods").await;
        let pod = pods.iter().find(|pod| objects::stable_name(pod) == name);
        let pod = pod.unwrap_or_else(|| panic!("there is no Pod {name}"));
        api.patch_status("pods", values::text(&pod["metadata"]["name"]), status).await;
    }

    /// Deletes an object after its dependents.
    pub async fn delete_in_foreground(&self, resource: &str, name: &str) {
        let path = self.api.path(resource, name).await + "?propagationPolicy=Foreground";
        self.api.request(Method::DELETE, &path, None).await.ok().unwrap();
    }

    /// The Service is deleted in between, so its return shows that the new form has reconciled.
    async fn move_to(&mut self, form: Form) {
        let mut before = self.objects().await;
        self.operator.kill().await;
        self.api.delete("services", self.sample_name()).await;
        self.operator.switch_to(form).await;
        self.stage("moved", "services: 1").await;
        let mut after = self.objects().await;
        for objects in [&mut before, &mut after] {
            objects.remove(&format!("services/{}", self.sample_name()));
        }
        let mut rewritten = Vec::new();
        values::differences("", &before.into(), &after.into(), &mut rewritten);
        assert!(rewritten.is_empty(), "the {form:?} has rewritten:\n{}", rewritten.join("\n"));
    }

    async fn objects(&self) -> Objects {
        Objects::read(&self.api, self.subject.resources).await
    }

    fn sample_name(&self) -> &str {
        values::text(&self.subject.sample["metadata"]["name"])
    }
}
