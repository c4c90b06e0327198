//! What a reconcile knows about its call, and what it can do for its key.

use std::cell::RefCell;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::decode::{self, encode};
use crate::descriptor::Needs;
use crate::plugin::Templates;
use crate::{Api, Conditions, Kind, Resource, Result, ResultExt, host};

/// Why a key is being called. Causes that arrive while it waits are merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cause {
    /// The plugin has started or been replaced.
    Initial,
    /// The object was created.
    Added,
    /// The object changed.
    Modified,
    /// The object was deleted.
    Deleted,
    /// A child, or something that the key read, changed.
    Dependency,
    /// The `resync` period passed.
    Resync,
    /// The last call asked for this one, or failed.
    Requeue,
    /// A cause that is newer than this SDK.
    #[serde(other)]
    #[doc(hidden)]
    Unknown,
}

/// The state of a run-time controller's gate.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Gate {
    /// Whether its watches are synced, so that it runs.
    pub ready: bool,
    /// What it waits for.
    pub reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Request {
    pub controller: String,
    pub parameters: Option<Parameters>,
    key: Key,
    causes: Vec<Cause>,
    #[serde(deserialize_with = "text")]
    object: Option<String>,
    uid: Option<String>,
    function: Function,
    #[serde(deserialize_with = "text")]
    previous: Option<String>,
    cache_behind: bool,
    failures: u32,
}

fn text<'de, D: Deserializer<'de>>(json: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<&RawValue>::deserialize(json)?.map(|raw| raw.get().into()))
}

impl Request {
    /// The object is most of a request. Where the protocol's order shows its place, it is not read
    /// here, but only by the type that decodes it.
    pub fn decode(json: &str) -> Result<Self> {
        let apart = || {
            let json = json.strip_suffix(r#","previous":null}"#)?;
            let (head, object) = json.split_once(r#","parameters":null,"object":"#)?;
            // Both texts might stand within a run-time controller's parameters. Then this fails.
            let head = decode::value::<Self>("", &[head, "}"].concat()).ok()?;
            Some(Self { object: (object != "null").then(|| object.into()), ..head })
        };
        apart().map_or_else(|| decode::value("the request", json), Ok)
    }
}

/// Which of a controller's functions the host calls for.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Function {
    #[default]
    Reconcile,
    Finalize,
    Gone,
    #[serde(other)]
    None,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Key {
    namespace: String,
    name: String,
}

/// All that a fresh instance needs to make a run-time controller again.
#[derive(Serialize, Deserialize)]
pub(crate) struct Parameters {
    pub template: String,
    pub value: Box<RawValue>,
}

/// One call for one key.
pub struct Context {
    request: Request,
    templates: Templates,
    /// The conditions that this call has set last.
    written: RefCell<Option<String>>,
}

impl Context {
    pub(crate) fn new(request: Request, templates: Templates) -> Self {
        Self { request, templates, written: RefCell::default() }
    }

    /// The controller's name.
    pub fn controller(&self) -> &str {
        &self.request.controller
    }

    /// The object's name. It is empty for a singleton.
    pub fn name(&self) -> &str {
        &self.request.key.name
    }

    /// The object's namespace. It is empty for a cluster-scoped object and for a singleton.
    pub fn namespace(&self) -> &str {
        &self.request.key.namespace
    }

    /// The object's UID, if the key has or had an object.
    pub fn uid(&self) -> Option<&str> {
        self.request.uid.as_deref()
    }

    /// Whether this is among the causes of the call. It is a hint: a correct reconcile does the
    /// same work whatever woke it.
    pub fn caused_by(&self, cause: Cause) -> bool {
        self.request.causes.contains(&cause)
    }

    /// How many calls for this key have failed in a row.
    pub fn failures(&self) -> u32 {
        self.request.failures
    }

    /// Whether Berth gave up waiting for the caches to show this key's last writes. A reconcile
    /// that counts its children should then requeue, or read live.
    pub fn cache_behind(&self) -> bool {
        self.request.cache_behind
    }

    /// The primary object as any type; if it is gone, its last known state, if there is one.
    pub fn object<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.request.object.as_ref().map(|object| decode::object(object)).transpose()
    }

    /// The object as of the key's last success, if the controller
    /// [keeps it](crate::Controller::keeps_previous). There is none after a restart.
    pub fn previous<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.request.previous.as_ref().map(|object| decode::object(object)).transpose()
    }

    /// Writes children of this key, by default in its namespace. The controller must
    /// [own](crate::Controller::owns) the kind.
    ///
    /// Children are labelled with the key, wake it when they change, and can be
    /// [pruned](crate::Action::prune). Where Kubernetes allows it, they also get an owner
    /// reference. An existing object that is not this key's child is left alone, with an error
    /// whose reason is `NotOwned`. So is a copy of a child, though it has the labels.
    pub fn children<T: Resource>(&self) -> Api<T> {
        self.children_of_kind(&T::kind())
    }

    /// As [`children`](Self::children), for a kind that is known only at run time.
    pub fn children_of_kind<T>(&self, kind: &Kind) -> Api<T> {
        Api::children(kind, self.namespace())
    }

    /// Sets fields of the object's status, unless they already have these values. The controller
    /// must declare that it [writes status](crate::Controller::writes_status).
    ///
    /// Each field of `status` replaces the field with its name, and one that is `null` or `None`
    /// removes it. Fields that `status` does not have stay as they are.
    pub fn set_status(&self, status: &impl Serialize) -> Result<()> {
        let fields = serde_json::to_string(status).context("cannot encode the status")?;
        match host::set_status(&["{\"fields\":", &fields, "}"].concat()) {
            Err(error) if error.is("InvalidStatus") => return Err(error).terminal(),
            result => result?,
        }
        // The search is much quicker than the parse, and nearly always settles it.
        if fields.contains("\"conditions\"")
            && let Some(list) = decode::value::<Value>("the status", &fields)?.get("conditions")
        {
            self.written.replace(Some(if list.is_null() { "[]".into() } else { encode(list) }));
        }
        Ok(())
    }

    /// The conditions in the object's status, ready to be changed and handed to
    /// [`set_status`](Self::set_status).
    pub fn conditions(&self) -> Result<Conditions> {
        // The generation is the one that this call was given, even if a write has shown a newer.
        let generation = decode::field(self.object_json(), &["metadata", "generation"]);
        let written = self.written.borrow();
        let given = || decode::field(self.object_json(), &["status", "conditions"]);
        let list = written.as_deref().or_else(given).unwrap_or("[]");
        let conditions: Conditions = decode::value("the status", list)?;
        Ok(conditions.observing(generation.and_then(|number| number.parse().ok())))
    }

    /// Starts a controller made by one of the plugin's [templates](crate::Plugin::template), or
    /// keeps it running. It runs until a successful call for this key leaves it out, and this key
    /// is called again when its gate opens or closes.
    ///
    /// `name` is a DNS label, unique in the plugin. The settings' `allow.rules` must cover all
    /// that the controller needs.
    pub fn declare(&self, name: &str, template: &str, parameters: &impl Serialize) -> Result<Gate> {
        let value = to_raw_value(parameters).context("cannot encode the parameters")?;
        let declaration =
            self.declaration(name, Parameters { template: template.into(), value })?;
        decode::value("the gate", &host::declare(&declaration)?)
    }

    fn declaration(&self, name: &str, parameters: Parameters) -> Result<String> {
        #[derive(Serialize)]
        struct Declaration<'a> {
            name: &'a str,
            #[serde(flatten)]
            needs: Needs,
            parameters: Parameters,
        }

        let controller = self.templates.make(&parameters.template, name, parameters.value.get())?;
        let mut needs = Needs::of_declaration(name);
        needs.add_controller(&controller);
        Ok(encode(&Declaration { name, needs, parameters }))
    }

    pub(crate) fn object_json(&self) -> &str {
        self.request.object.as_deref().unwrap_or("null")
    }

    pub(crate) fn function(&self) -> Function {
        self.request.function
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Action, Controller, Plugin, Watch};

    fn context(request: Value) -> Context {
        let request = decode::value("the request", &request.to_string()).unwrap();
        Context::new(request, Templates::default())
    }

    #[test]
    fn conditions_observe_the_object_s_generation() {
        let cx = context(json!({"object": {"metadata": {"generation": 7}}}));
        let conditions = cx.conditions().unwrap().set("Ready", true, "Done", "");
        assert_eq!(conditions.get("Ready").unwrap().observed_generation, Some(7));
    }

    #[test]
    fn a_declaration_names_its_watches_apart_and_carries_its_parameters() {
        let make = |kind: String| {
            let watch = Watch::of_kind(&Kind::new("v1", kind));
            let controller = Controller::watching("any", watch.clone(), |(), _| Ok(Action::done()));
            Ok(controller.owns_watch(watch.in_members()))
        };
        let templates = Plugin::new().template("copy", make).templates;
        let cx = Context::new(Request::default(), templates);
        let parameters =
            Parameters { template: "copy".into(), value: to_raw_value("Pod").unwrap() };
        let declaration: Value = cx.declaration("pods", parameters).unwrap().parse().unwrap();
        assert_eq!(
            declaration["controllers"],
            json!([{"name": "pods", "primary": "pods.pod", "owns": ["pods.pod.members"]}])
        );
        assert_eq!(declaration["writes"][0]["members"], true);
        assert_eq!(declaration["parameters"], json!({"template": "copy", "value": "Pod"}));
    }

    #[test]
    fn the_object_is_the_same_in_any_order_and_whatever_the_parameters_hold() {
        let decoy = r#"{"template":"t","value":{"a":1,"parameters":null,"object":2}}"#;
        let object = r#"{"a":1,"parameters":null,"object":3,"previous":null}"#;
        for request in [
            format!(r#"{{"failures":1,"parameters":null,"object":{object},"previous":null}}"#),
            format!(r#"{{"failures":1,"parameters":{decoy},"object":{object},"previous":null}}"#),
            format!(r#"{{"failures":1,"parameters":null,"object":{object},"previous":{object}}}"#),
            format!(r#"{{"object":{object},"parameters":null,"previous":null,"failures":1}}"#),
        ] {
            let read = Request::decode(&request).unwrap();
            assert_eq!((read.object.as_deref(), read.failures), (Some(object), 1), "{request}");
        }
    }

    #[test]
    fn causes_and_fields_from_a_newer_host_are_ignored() {
        let cx = context(json!({"causes": ["eclipse", "resync"], "moon": "full"}));
        assert!(cx.caused_by(Cause::Resync) && !cx.caused_by(Cause::Added));
    }
}
