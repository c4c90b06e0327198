//! Scripted plugins that show, in their logs, what the host tells them.

use berth_tests::*;

/// Settings for the scripted plugin, confined to the test's namespace.
pub fn script(api: &Api, descriptor: Value, steps: Value) -> Value {
    json!({"namespaces": [api.namespace()], "config": {"descriptor": descriptor, "steps": steps}})
}

/// A watch named `things` of a core kind.
pub fn core(kind: &str) -> Value {
    json!({"name": "things", "apiVersion": "v1", "kind": kind})
}

/// A watch named `things` of a custom kind.
pub fn custom(crd: &Crd) -> Value {
    json!({"name": "things", "apiVersion": crd.api_version(), "kind": crd.kind})
}

/// A descriptor whose one controller has a key for each object of `watch`.
pub fn keyed_by(watch: Value) -> Value {
    json!({"controllers": [{"name": "main", "primary": watch["name"]}], "watches": [watch]})
}

/// Is called for each object of `watch`, and does nothing.
pub fn observer(api: &Api, watch: Value) -> Value {
    script(api, keyed_by(watch), json!([]))
}

/// Lists `watch` whenever it changes: see [`Observed::counts`].
pub fn counter(api: &Api, watch: Value) -> Value {
    let steps = json!([
        {"do": "cache.list", "args": {"watch": watch["name"]}, "quiet": true},
        {"do": "log", "args": {"message": "counted", "fields": {"count": "${last.count}"}}},
    ]);
    script(api, json!({"watches": [watch], "controllers": [{"name": "count"}]}), steps)
}

pub fn secret(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}})
}

pub fn labelled(mut object: Value, label: &str, value: &str) -> Value {
    object["metadata"]["labels"][label] = value.into();
    object
}

#[track_caller]
pub fn assert_says(text: &Value, parts: &[&str]) {
    let has = |part: &&str| text.as_str().is_some_and(|text| text.contains(part));
    assert!(parts.iter().all(has), "{text} lacks one of {parts:?}");
}

pub trait Scripting {
    /// Adds the scripted module as the plugin `name`.
    fn observing(self, name: &str, settings: Value) -> Self;
}

impl Scripting for HostBuilder {
    fn observing(self, name: &str, settings: Value) -> Self {
        self.plugin_as(name, "scripted").settings(name, settings)
    }
}

pub trait Observed {
    /// The plugin's own fields in its log lines with this message, oldest first.
    fn said(&self, plugin: &str, message: &str) -> Vec<Value>;

    /// The requests that the plugin was called with.
    fn requests_to(&self, plugin: &str) -> Vec<Value> {
        self.said(plugin, "scripted call").iter().map(|line| line["request"].clone()).collect()
    }

    /// The results of the steps that have this `as`.
    fn results_named(&self, plugin: &str, name: &str) -> Vec<Value> {
        let steps = self.said(plugin, "scripted step");
        steps.iter().filter(|step| step["as"] == name).map(|step| step["result"].clone()).collect()
    }

    /// Each size of the cache that a [`counter`] has seen.
    fn counts(&self, plugin: &str) -> Vec<u64> {
        self.said(plugin, "counted").iter().filter_map(|line| line["count"].as_u64()).collect()
    }

    async fn wait_for_count(&self, plugin: &str, count: u64) {
        eventually_eq("the size of the cache", Some(count), async || self.counts(plugin).pop())
            .await;
    }

    /// Waits for a call about the object `name` that meets `condition`.
    async fn wait_for_request(
        &self,
        plugin: &str,
        name: &str,
        condition: impl Fn(&Value) -> bool,
    ) -> Value {
        eventually(&format!("a call of {plugin} about {name}"), async || {
            let mut requests = self.requests_to(plugin).into_iter();
            requests.find(|request| request["key"]["name"] == name && condition(request))
        })
        .await
    }

    /// Waits until the newest result with this `as` meets `condition`.
    async fn wait_for_newest(
        &self,
        plugin: &str,
        name: &str,
        condition: impl Fn(&Value) -> bool,
    ) -> Value {
        eventually(&format!("the result {name} of {plugin}"), async || {
            let newest = self.results_named(plugin, name).pop().unwrap_or_default();
            if !newest.is_null() && condition(&newest) {
                Ok(newest)
            } else {
                Err(newest.to_string())
            }
        })
        .await
    }
}

impl Observed for Host {
    fn said(&self, plugin: &str, message: &str) -> Vec<Value> {
        let lines = self.logs_saying(message);
        lines.iter().filter(|line| line["plugin"] == plugin).map(|l| l["fields"].clone()).collect()
    }
}
