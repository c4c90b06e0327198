//! How a module lies in a manifest.

use std::collections::BTreeMap;

use berth_model::quantity::{display_bytes, display_measured};
use berth_model::reference::Reference;
use berth_model::text;
use serde::Deserialize;
use serde_json::json;

use crate::digest;
use crate::error::{Cause, Error};

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
/// The CNCF's comes first. kwctl and Spin write the second, and some older tools the third.
const MODULES: [&str; 3] = [
    "application/wasm",
    "application/vnd.wasm.content.layer.v1+wasm",
    "application/vnd.module.wasm.content.layer.v1+wasm",
];

/// An index reads as one with no layers.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub layers: Vec<Layer>,
}

/// It lacks `urls`, which would lead the host to any address.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Layer {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
}

pub fn module_layer(manifest: &Manifest, max_bytes: u64) -> Result<&Layer, Error> {
    let modules = Vec::from_iter(
        manifest.layers.iter().filter(|it| MODULES.contains(&it.media_type.as_str())),
    );
    let cause = match (&modules[..], manifest.layers.first()) {
        ([layer], _) if layer.size <= max_bytes => return Ok(layer),
        ([layer], _) => {
            let (size, limit) =
                (display_measured(layer.size.min(1 << 60)), display_bytes(max_bytes));
            return Err(Cause::NotAModule.saying(format!(
                "the module has {size}, over the limit of {limit}; build it for release"
            )));
        }
        ([], Some(other)) => format!(
            "it is a container image or another artifact: its layer is {}, not {}",
            text::clip(&other.media_type, 100),
            MODULES[0]
        ),
        ([], None) => "it is an index of container images, or is empty".into(),
        _ => "it has several modules".into(),
    };
    Err(Cause::NotAModule.saying(format!("{cause}; publish the module with `berth push`")))
}

/// The manifest and the config in the CNCF's layout. One module always gives the same.
pub fn describe(wasm: &[u8], reference: &Reference) -> (Vec<u8>, Vec<u8>) {
    let (module, is_component) = (digest(wasm), wasm.get(6) == Some(&1));
    let mut config = json!({"created": "1970-01-01T00:00:00Z", "architecture": "wasm", "os": "wasip1", "layerDigests": [module]});
    if is_component {
        (config["os"], config["component"]) =
            ("wasip2".into(), json!({"imports": [], "exports": []}));
    }
    let (config, name) =
        (config.to_string(), reference.repository.rsplit('/').next().unwrap_or_default());
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": {"mediaType": "application/vnd.wasm.config.v0+json", "digest": digest(&config), "size": config.len()},
        "layers": [{
            "mediaType": MODULES[0], "digest": module, "size": wasm.len(),
            "annotations": {"org.opencontainers.image.title": format!("{name}.wasm")},
        }],
    });
    (manifest.to_string().into(), config.into())
}
