//! What has been pulled and verified, so that a digest needs its registry only once.

use std::io::Cursor;
use std::path::PathBuf;

use berth_system::cache::{Cache, Shelf};
use serde::{Deserialize, Serialize};

use crate::{Pull, Pulled, digest};

pub struct Store(Cache);

/// What is known of a manifest.
#[derive(Serialize, Deserialize)]
struct Record {
    /// The digest of its module.
    module: String,
    /// The keys whose signatures were verified.
    signers: Vec<String>,
}

impl Store {
    pub fn new(directory: Option<PathBuf>) -> Self {
        Self(Cache::new(directory, Shelf::Pulled))
    }

    /// Nothing for a tag, whose meaning may have changed.
    pub fn get(&self, pull: &Pull) -> Option<Pulled> {
        self.at(pull, pull.reference.digest.clone()?)
    }

    /// What the tag named when it was last pulled.
    pub fn last(&self, pull: &Pull) -> Option<Pulled> {
        let tag = pull.reference.tag.as_ref().filter(|_| pull.reference.digest.is_none())?;
        self.at(pull, String::from_utf8(self.0.read(&key(pull, "tag", tag))?).ok()?)
    }

    fn at(&self, pull: &Pull, manifest_digest: String) -> Option<Pulled> {
        let Record { module, signers } =
            serde_json::from_slice(&self.0.read(&key(pull, "manifest", &manifest_digest))?).ok()?;
        let is_verified = pull.keys.is_empty() || pull.keys.iter().any(|key| signers.contains(key));
        is_verified.then(|| Some(Pulled { wasm: self.module(pull, &module)?, manifest_digest }))?
    }

    pub fn module(&self, pull: &Pull, digest: &str) -> Option<Vec<u8>> {
        self.0.read(&key(pull, "module", digest))
    }

    pub fn put(&self, pull: &Pull, pulled: &Pulled, module: &str, signers: Vec<String>) {
        let put = |what, name: &str, content: &[u8]| {
            self.0.put(&key(pull, what, name), Cursor::new(content))
        };
        if self.0.get(&key(pull, "module", module)).is_none() {
            put("module", module, &pulled.wasm);
        }
        let record =
            serde_json::to_vec(&Record { module: module.to_owned(), signers }).unwrap_or_default();
        put("manifest", &pulled.manifest_digest, &record);
        if let Some(tag) = pull.reference.tag.as_ref().filter(|_| pull.reference.digest.is_none()) {
            put("tag", tag, pulled.manifest_digest.as_bytes());
        }
    }
}

fn key(pull: &Pull, what: &str, name: &str) -> String {
    let id = digest([&pull.tenant, &pull.reference.name(), name].join(" "));
    format!("{what}-{}", id.trim_start_matches("sha256:"))
}
