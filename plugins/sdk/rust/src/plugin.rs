//! The plugin as a whole, and what its exports do.

use std::sync::OnceLock;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::admission::{self, AnyWebhook};
use crate::context::Request;
use crate::controller::Bound;
use crate::conversion::{self, AnyConversion};
use crate::decode::{self, encode};
use crate::descriptor::Needs;
use crate::http::{self, Message};
use crate::mapper::{self, Map};
use crate::{
    Access, Action, Context, Controller, Conversion, Crd, Error, Result, Value, Watch, Webhook,
    action, runtime,
};

/// Names the function that describes the plugin: a `fn() -> Result<Plugin>`.
///
/// The function runs when Berth loads the plugin or its config changes, and at the start of every
/// call. It must be quick, give the same answer for the same [`config`](crate::config), and read
/// nothing from the cluster. If it fails at loading, the plugin is `failed` with its message.
#[macro_export]
macro_rules! plugin {
    ($describe:expr) => {
        const _: () = {
            #[unsafe(no_mangle)]
            fn berth_sdk_plugin() -> $crate::Result<$crate::Plugin> {
                $describe()
            }
        };
    };
}

/// It decodes and encodes too, so that a plugin without a handler has none of that code.
type Handler = Box<dyn Fn(Message) -> Result<Message>>;
type Template = Box<dyn Fn(&str) -> Result<Bound>>;

/// Set once the plugin has given a function for keys or an index, so that others have none of that code.
static MAPPER: OnceLock<Mapper> = OnceLock::new();

struct Mapper {
    prepare: fn(&Plugin),
    answer: fn(&Plugin, &str, &[String]) -> Result<String>,
}

pub(crate) fn use_mapper() {
    MAPPER.get_or_init(|| Mapper {
        prepare: |plugin| mapper::remember(plugin.needs().0.watches),
        answer: Plugin::map_events,
    });
}

/// All that a plugin does and needs.
#[derive(Default)]
#[must_use]
pub struct Plugin {
    version: Option<String>,
    description: Option<String>,
    controllers: Vec<Bound>,
    webhooks: Vec<Box<dyn AnyWebhook>>,
    conversions: Vec<Box<dyn AnyConversion>>,
    watches: Vec<Watch>,
    access: Vec<Access>,
    rules: Vec<Rule>,
    role: Vec<Rule>,
    reuse: bool,
    single: bool,
    crds: Vec<Crd>,
    handler: Option<Handler>,
    pub(crate) templates: Templates,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    api_groups: [String; 1],
    resources: [String; 1],
    verbs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resource_names: Vec<String>,
}

impl Rule {
    fn new(api_group: &str, resource: &str, names: &[&str], verbs: &[&str]) -> Self {
        Self {
            resource_names: names.iter().map(|name| name.to_string()).collect(),
            api_groups: [api_group.into()],
            resources: [resource.into()],
            verbs: verbs.iter().map(|verb| verb.to_string()).collect(),
        }
    }
}

/// The functions that make run-time controllers from their parameters, by name.
#[derive(Default)]
pub(crate) struct Templates(Vec<(String, Template)>);

impl Templates {
    pub fn make(&self, template: &str, name: &str, parameters: &str) -> Result<Bound> {
        let Some((_, make)) = self.0.iter().find(|(known, _)| known == template) else {
            let message = format!("no template is named {template}; add it with Plugin::template");
            return Err(Error::terminal(message));
        };
        let mut controller = make(parameters)?;
        controller.name = name.into();
        Ok(controller)
    }
}

impl Plugin {
    /// A plugin that does nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the version that `berth inspect` shows.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.version = Some(version.into());
        self
    }

    /// Sets the sentence that `berth inspect` shows.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.description = Some(description.into());
        self
    }

    /// Has the module carry a CRD.
    pub fn crd(mut self, crd: Crd) -> Self {
        self.crds.push(crd);
        self
    }

    /// Adds a controller, with the watches and the access that it needs.
    pub fn controller<T>(mut self, controller: Controller<T>) -> Self {
        self.controllers.push(controller.bound);
        self
    }

    /// Adds an admission webhook, with the watches that it reads.
    pub fn webhook(mut self, webhook: Webhook) -> Self {
        self.webhooks.push(Box::new(webhook));
        self
    }

    /// Adds the conversion of a CRD.
    pub fn conversion<Hub>(mut self, conversion: Conversion<Hub>) -> Self {
        self.conversions.push(Box::new(conversion.versions));
        self
    }

    /// Serves HTTP under `/PLUGIN/`, while all watches are synced. An error is logged, and the
    /// caller gets a bare 500.
    pub fn handler(
        mut self,
        handle: impl Fn(http::Request) -> Result<http::Response> + 'static,
    ) -> Self {
        let serve =
            move |request| Ok(handle(http::Request::from_message(request)?)?.into_message());
        self.handler = Some(Box::new(serve));
        self
    }

    /// Adds a watch that no controller declares, such as one for the handler.
    pub fn watch(mut self, watch: Watch) -> Self {
        self.watches.push(watch);
        self
    }

    /// Adds access that no controller declares, such as the handler's.
    pub fn access(mut self, access: Access) -> Self {
        self.access.push(access);
        self
    }

    /// Asks for an RBAC rule that the API server will demand beyond the requests themselves, such
    /// as `bind` on `clusterroles`. It allows no request.
    pub fn rule(self, api_group: &str, resource: &str, verbs: &[&str]) -> Self {
        self.rule_for_names(api_group, resource, &[], verbs)
    }

    /// As [`rule`](Self::rule), for the objects with these names alone. None stands for all.
    pub fn rule_for_names(
        mut self,
        api_group: &str,
        resource: &str,
        names: &[&str],
        verbs: &[&str],
    ) -> Self {
        self.rules.push(Rule::new(api_group, resource, names, verbs));
        self
    }

    /// Adds a rule to the plugin's role. With `list` and `watch`, the first [`cache`](crate::cache)
    /// read of a kind that has no watch starts one, and waits for its list.
    pub fn role(mut self, api_group: &str, resource: &str, verbs: &[&str]) -> Self {
        self.role.push(Rule::new(api_group, resource, &[], verbs));
        self
    }

    /// Lets an instance serve one call after another, which saves a little CPU. Statics may then
    /// last from one key's call to another's, or may not.
    pub fn reuse(mut self) -> Self {
        self.reuse = true;
        self
    }

    /// Has one instance serve all calls but those of webhooks, in turn, so that statics last. A
    /// panic, a reload or a change of leader loses them, and every key is then called again.
    pub fn single(mut self) -> Self {
        self.single = true;
        self
    }

    /// Adds a way to make controllers at run time, from the parameters of [`Context::declare`].
    /// Each takes its name from that call, whatever name `make` gives it.
    pub fn template<P: DeserializeOwned, T>(
        mut self,
        name: impl Into<String>,
        make: impl Fn(P) -> Result<Controller<T>> + 'static,
    ) -> Self {
        let make = move |json: &str| Ok(make(decode::value("the parameters", json)?)?.bound);
        self.templates.0.push((name.into(), Box::new(make)));
        self
    }

    fn descriptor(&self) -> String {
        #[derive(Serialize)]
        struct Descriptor<'a> {
            #[serde(skip_serializing_if = "Option::is_none")]
            version: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            description: Option<&'a str>,
            #[serde(flatten)]
            needs: Needs,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            rules: &'a [Rule],
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            handler: bool,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            role: &'a [Rule],
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            mapper: bool,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            reuse: bool,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            single: bool,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            crds: Vec<Value>,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            webhooks: Vec<Value>,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            conversions: Vec<Value>,
        }

        let (needs, webhooks) = self.needs();
        encode(&Descriptor {
            version: self.version.as_deref(),
            description: self.description.as_deref(),
            mapper: needs.watches.iter().any(|watch| watch.mapped),
            needs,
            rules: &self.rules,
            role: &self.role,
            reuse: self.reuse,
            single: self.single,
            handler: self.handler.is_some(),
            crds: self.crds.iter().map(Crd::entry).collect(),
            webhooks,
            conversions: self.conversions.iter().map(|conversion| conversion.declare()).collect(),
        })
    }

    /// With the entries of the webhooks.
    fn needs(&self) -> (Needs, Vec<Value>) {
        let mut needs = Needs::default();
        self.controllers.iter().for_each(|controller| needs.add_controller(controller));
        self.watches.iter().for_each(|watch| drop(needs.add_watch(watch)));
        self.access.iter().for_each(|access| needs.add_access(access));
        // These come last, so that a new webhook renames no watch.
        let webhooks = self.webhooks.iter().map(|webhook| webhook.declare(&mut needs)).collect();
        (needs, webhooks)
    }

    /// The plugin, for a call that may read caches.
    fn for_call(describe: fn() -> Result<Self>) -> Result<Self> {
        let plugin = describe()?;
        if let Some(mapper) = MAPPER.get() {
            (mapper.prepare)(&plugin);
        }
        Ok(plugin)
    }

    fn map_events(&self, request: &str, objects: &[String]) -> Result<String> {
        let (mut needs, mut maps) = (self.needs().0, Vec::new());
        for Bound { name: controller, maps: its, .. } in &self.controllers {
            for (watch, keys) in its {
                maps.push(Map { watch: needs.add_watch(watch), controller, keys });
            }
        }
        mapper::answer(&needs.watches, &maps, request, objects)
    }

    fn reconcile(self, request: &str) -> Result<Action> {
        let request = Request::decode(request)?;
        let made;
        let controller = match &request.parameters {
            Some(of) => {
                made = self.templates.make(&of.template, &request.controller, of.value.get())?;
                &made
            }
            None => (self.controllers.iter().find(|known| known.name == request.controller))
                .ok_or_else(|| {
                    Error::new(format!("no controller is named {}", request.controller))
                })?,
        };
        controller.run(&Context::new(request, self.templates))
    }
}

/// The `describe` export.
pub fn describe(plugin: fn() -> Result<Plugin>, config: String) -> Result<String, String> {
    let plugin = runtime::with_config(config, plugin);
    plugin.map(|plugin| plugin.descriptor()).map_err(|error| error.to_string())
}

/// The `reconcile` export.
pub fn reconcile(plugin: fn() -> Result<Plugin>, request: &str) -> String {
    action::answer(Plugin::for_call(plugin).and_then(|plugin| plugin.reconcile(request)))
}

/// The `map-events` export. Its answer has no way to fail as a whole, so a panic does that.
pub fn map_events(plugin: fn() -> Result<Plugin>, request: &str, objects: &[String]) -> String {
    let answer = Plugin::for_call(plugin).and_then(|plugin| {
        let mapper = MAPPER.get().ok_or_else(|| Error::new("the plugin has no mapper"))?;
        (mapper.answer)(&plugin, request, objects)
    });
    answer.unwrap_or_else(|error| panic!("{error}"))
}

/// The `admit` export.
pub fn admit(plugin: fn() -> Result<Plugin>, request: &str) -> String {
    let answer = Plugin::for_call(plugin).and_then(|plugin| {
        let name = decode::word(request, &["webhook"]).unwrap_or_default();
        let webhook = plugin.webhooks.iter().find(|webhook| webhook.name() == name);
        webhook.ok_or_else(|| Error::new(format!("no webhook is named {name}")))?.admit(request)
    });
    answer.unwrap_or_else(admission::failure)
}

/// The `convert` export.
pub fn convert(plugin: fn() -> Result<Plugin>, request: &str) -> String {
    let answer = plugin().and_then(|plugin| {
        let answer = plugin.conversions.iter().find_map(|it| it.convert(request).transpose());
        answer.ok_or_else(|| Error::new("no conversion gives that kind and version"))?
    });
    answer.unwrap_or_else(conversion::failure)
}

/// The `handle` export, from one head and body to another.
pub fn handle(plugin: fn() -> Result<Plugin>, head: String, body: Vec<u8>) -> (String, Vec<u8>) {
    let response = Plugin::for_call(plugin).and_then(|plugin| {
        let handler = plugin.handler.ok_or_else(|| Error::new("the plugin has no handler"))?;
        handler(Message { head, body })
    });
    match response {
        Ok(Message { head, body }) => (head, body),
        Err(error) => {
            crate::error!("the handler failed: {error}");
            (r#"{"status":500}"#.into(), Vec::new())
        }
    }
}
