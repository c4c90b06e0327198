//! Two scripted plugins: the vault makes passwords, and the witness tells what it has listed.

use berth_tests::*;

pub const GROUP: &str = "soak.berth.dev";
pub const VAULT: &str = "vault";
pub const WITNESS: &str = "witness";
/// Under a name that no plugin can have, the module does not also run by itself.
pub const MODULE: &str = "the_script.wasm";
/// The ConfigMap in `default` that the witness writes to.
pub const TESTIMONY: &str = "testimony";

/// The vault's settings.
pub struct Vault {
    /// It selects the Databases with this label.
    pub role: &'static str,
    pub workers: usize,
    pub paused: bool,
}

pub fn crd(kind: &str) -> Crd {
    let plural = format!("{}s", kind.to_lowercase());
    Crd { group: GROUP.into(), kind: kind.into(), plural, namespaced: true }
}

impl Vault {
    pub fn settings(&self) -> Value {
        let (home, abroad) = ("${key.namespace}", "${key.namespace}-abroad");
        let target = |kind: &str, namespace: &str, suffix: &str| {
            let name = format!("${{key.name}}-{suffix}");
            json!({"apiVersion": "v1", "kind": kind, "namespace": namespace, "name": name})
        };
        let child = |kind, namespace, suffix, owner_reference: bool| {
            let mut target = target(kind, namespace, suffix);
            target["child"] = true.into();
            target["ownerReference"] = owner_reference.into();
            target
        };
        let password = json!({"stringData": {"password": "${password.value}"}});
        let create =
            |target| json!({"do": "api.create", "mayFail": true, "args": target, "body": password});
        let retry_unless_it_exists = json!({
            "do": "answer",
            "if": ["${last.error}", {"value": "${last.error.code}", "differs": 409}],
            "args": {"result": "error", "message": "${last.error.message}"},
        });
        let prune = json!({"result": "done", "prune": true});
        let steps = json!([
            {"do": "api.delete", "if": "${finalizing}", "args": target("ConfigMap", home, "volume")},
            {"do": "answer", "if": "${finalizing}", "args": prune},
            {"do": "answer", "if": "${gone}", "args": prune},
            {"do": "answer", "if": "${object.metadata.deletionTimestamp}", "args": {"result": "done"}},
            {"do": "random", "as": "password", "args": 8},
            create(child("Secret", home, "admin", true)),
            retry_unless_it_exists,
            create(child("Secret", abroad, "client", false)),
            retry_unless_it_exists,
            {
                "do": "api.apply",
                "args": child("ConfigMap", home, "${object.spec.edition}", false),
                "body": {"data": {"revision": "${object.spec.revision}"}},
            },
            {"do": "answer", "args": prune},
        ]);

        let (version, selector) = (crd("Database").api_version(), format!("role={}", self.role));
        let write = |kind| json!({"apiVersion": "v1", "kind": kind, "verbs": ["create", "patch", "delete"]});
        let descriptor = json!({
            "watches": [
                {"name": "databases", "apiVersion": version, "kind": "Database", "labelSelector": selector},
                {"name": "secrets", "apiVersion": "v1", "kind": "Secret"},
                {"name": "maps", "apiVersion": "v1", "kind": "ConfigMap"},
            ],
            "controllers": [
                {"name": "main", "primary": "databases", "owns": ["secrets", "maps"], "finalizer": "plugin"},
            ],
            "writes": [write("Secret"), write("ConfigMap")],
        });
        let config = json!({"quiet": true, "steps": steps, "descriptor": descriptor});
        json!({"module": MODULE, "workers": self.workers, "paused": self.paused, "config": config})
    }
}

/// Each call writes when it began and which Letters it saw. The padded ones are only there to
/// fill the link, and are too large to read.
pub fn witness() -> Value {
    let steps = json!([
        {"do": "now", "as": "began"},
        {"do": "cache.list", "as": "letters", "args": {"watch": "letters", "labelSelector": "!padded"}},
        {
            "do": "api.apply",
            "args": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": TESTIMONY},
            "body": {"data": {"began": "${began.value|text}", "saw": "${letters.names|text}"}},
        },
    ]);
    let descriptor = json!({
        "watches": [{"name": "letters", "apiVersion": crd("Letter").api_version(), "kind": "Letter"}],
        "controllers": [{"name": "main"}],
        "writes": [{"apiVersion": "v1", "kind": "ConfigMap", "verbs": ["create", "patch"]}],
    });
    json!({"module": MODULE, "config": {"quiet": true, "steps": steps, "descriptor": descriptor}})
}
