//! Turns a component, or a core module with WIT metadata, into machine code.

use std::borrow::Cow;

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW1,
    WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as PREVIEW1_ADAPTER,
};
use wasmparser::{BinaryReaderError, Parser, Payload};
use wit_component::ComponentEncoder;

use super::trap::one_line;
use super::{Layout, Tier, engine};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the module is truncated or damaged: {0}; copy or build it again")]
    Malformed(#[from] BinaryReaderError),
    #[error(
        "not a Berth plugin, or truncated: it has no WIT metadata for berth:plugin; build it with \
         a Berth SDK, and do not strip its custom sections"
    )]
    NoMetadata,
    #[error(
        "it imports `{name}` from `{module}`, which Berth does not provide; remove the dependency \
         that needs it"
    )]
    Import { module: String, name: String },
    #[error(
        "the module is invalid or does not match its WIT metadata: {0}; build it again with a \
         Berth SDK"
    )]
    Wrap(String),
    #[error(
        "the module does not compile: {0:#}; build it again, for WebAssembly without threads, \
         exceptions or garbage collection"
    )]
    Compile(wasmtime::Error),
}

pub fn compile(wasm: &[u8], layout: Layout, tier: Tier) -> Result<Vec<u8>, Error> {
    let component = as_component(wasm)?;
    let engine = engine::for_compiling(layout, tier).map_err(Error::Compile)?;
    engine.precompile_component(&component).map_err(Error::Compile)
}

fn as_component(wasm: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    let (mut has_metadata, mut imports) = (false, Vec::new());
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::CustomSection(section) => {
                has_metadata |= section.name().starts_with("component-type");
            }
            Payload::ImportSection(section) => {
                imports = section.into_imports().collect::<Result<_, _>>()?;
            }
            _ => {}
        }
    }
    if Parser::is_component(wasm) {
        return Ok(wasm.into());
    }
    if !has_metadata {
        return Err(Error::NoMetadata);
    }
    // What a linker leaves for a missing C function, and what wasm-bindgen leaves for JavaScript.
    let foreign = |module: &str| module == "env" || module.starts_with("__wbindgen");
    if let Some(import) = imports.iter().find(|import| foreign(import.module)) {
        return Err(Error::Import { module: one_line(import.module), name: one_line(import.name) });
    }
    let wrap = || {
        let mut encoder = ComponentEncoder::default().module(wasm)?;
        if imports.iter().any(|import| import.module == PREVIEW1) {
            encoder = encoder.adapter(PREVIEW1, PREVIEW1_ADAPTER)?;
        }
        encoder.encode()
    };
    wrap().map(Cow::Owned).map_err(|error| Error::Wrap(format!("{error:#}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CORE: &[u8] = b"\0asm\x01\0\0\0";

    #[test]
    fn a_core_module_needs_metadata() {
        assert!(matches!(as_component(CORE), Err(Error::NoMetadata)));
    }

    #[test]
    fn a_module_that_is_cut_anywhere_is_refused() {
        for length in (4..PREVIEW1_ADAPTER.len()).step_by(997) {
            let error = as_component(&PREVIEW1_ADAPTER[..length]).unwrap_err().to_string();
            assert!(error.contains("truncated"), "at {length}: {error}");
        }
    }

    #[test]
    fn a_missing_c_function_is_named() {
        let wasm = [CORE, b"\x02\x0b\x01\x03env\x03sin\0\0", b"\0\x0f\x0ecomponent-type"].concat();
        let error = as_component(&wasm).unwrap_err().to_string();
        assert!(error.contains("`sin` from `env`"), "{error}");
    }
}
