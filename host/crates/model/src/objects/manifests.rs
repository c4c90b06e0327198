//! Plugins and PluginGrants in files.

use std::path::Path;

use serde_json::Value;

use super::{API_VERSION, Grantee, Invalid, Spec, granted};
use crate::file::Error;
use crate::name;
use crate::settings::Settings;
use crate::yaml::{Format, Source};

pub const MAX_BYTES: usize = 16 << 20;
const FORMAT: Format = Format { max_bytes: MAX_BYTES, max_depth: 120, last_key_wins: false };

#[derive(Default)]
pub struct Manifests {
    pub plugins: Vec<Manifest<(Option<String>, Spec)>>,
    pub grants: Vec<Manifest<(Grantee, Settings)>>,
}

pub struct Manifest<T> {
    pub name: String,
    /// The file and the line.
    pub place: String,
    /// A Plugin's is with its namespace, if the file says that.
    pub spec: T,
}

impl Manifests {
    /// Adds those of one file. Objects of other kinds are passed over.
    pub fn read(&mut self, file: &Path, bytes: &[u8]) -> Result<(), Error> {
        let source = Source::new(file, bytes, FORMAT)?;
        for document in source.documents::<Value>()? {
            let items = document.value["items"].as_array().into_iter().flatten().enumerate();
            let items = items.map(|(at, item)| (format!("items[{at}]."), item));
            for (path, object) in items.chain([(String::new(), &document.value)]) {
                let added = self.add(object, format!("{}:{}", file.display(), document.line));
                added.map_err(|it| source.error(document.line, &(path + &it.field), it.message))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, object: &Value, place: String) -> Result<(), Invalid> {
        let invalid = |field: &str, message: String| Err(Invalid { field: field.into(), message });
        let (kind, spec) = (object["kind"].as_str().unwrap_or_default(), &object["spec"]);
        let is_ours = object["apiVersion"].as_str().is_some_and(|it| it.starts_with("berth.dev"));
        if !is_ours || kind.ends_with("List") {
            return Ok(());
        }
        if object["apiVersion"] != API_VERSION {
            return invalid("apiVersion", format!("expected {API_VERSION}"));
        }
        let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        if !name::is_dns_label(&name) {
            return invalid("metadata.name", format!("expected {}", name::DNS_LABEL));
        }
        let earlier = match kind {
            "Plugin" => self.plugins.iter().find(|it| it.name == name).map(|it| &it.place),
            "PluginGrant" => self.grants.iter().find(|it| it.name == name).map(|it| &it.place),
            _ => return invalid("kind", "expected Plugin or PluginGrant".into()),
        };
        if let Some(earlier) = earlier {
            return invalid(
                "metadata.name",
                format!("{earlier} has a {kind} of this name too; keep one"),
            );
        }
        let namespace = object["metadata"]["namespace"].as_str().map(str::to_owned);
        match kind {
            "Plugin" => {
                self.plugins.push(Manifest { name, place, spec: (namespace, Spec::parse(spec)?) })
            }
            _ => self.grants.push(Manifest {
                name,
                place,
                spec: (Grantee::of(spec), granted(spec)?),
            }),
        }
        Ok(())
    }
}
