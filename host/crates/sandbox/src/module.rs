//! A compiled module, checked against the interface and linked.

use std::sync::{Arc, Once, Weak};

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{
    Component, ComponentExportIndex, ComponentNamedList, InstancePre, Lift, Linker, Lower,
};

use super::imports::WireMessage;
use super::instance::State;
#[cfg(target_os = "linux")]
use super::paging::{Size, page_out};
use super::trap::one_line;
use super::{INTERFACE_VERSION, LoadError, Machine, engine};

/// A module that is ready to run. Clones share its code, which is unmapped with the last.
#[derive(Clone)]
pub struct Module(Arc<Loaded>);

/// A digest's place among the loaded modules. The first to load it compiles, and the others wait.
#[derive(Default)]
pub struct Entry(tokio::sync::Mutex<Weak<Loaded>>);

struct Loaded {
    code: Code,
    digest: String,
    size: usize,
    machine: Arc<Machine>,
    described: Once,
    started: Once,
    _entry: Arc<Entry>,
}

/// A component whose imports are resolved and whose exports have the right types.
pub struct Code {
    linked: InstancePre<State>,
    exports: Exports,
    slots: u32,
    imports_http: bool,
    imports_declare: bool,
}

pub struct Exports {
    pub describe: ComponentExportIndex,
    pub reconcile: Option<ComponentExportIndex>,
    pub handle: Option<ComponentExportIndex>,
    pub admit: Option<ComponentExportIndex>,
    pub convert: Option<ComponentExportIndex>,
    pub map: Option<ComponentExportIndex>,
}

impl Module {
    pub fn digest(&self) -> &str {
        &self.0.digest
    }

    pub fn has_reconciler(&self) -> bool {
        self.exports().reconcile.is_some()
    }

    pub fn has_handler(&self) -> bool {
        self.exports().handle.is_some()
    }

    pub fn has_admission(&self) -> bool {
        self.exports().admit.is_some()
    }

    pub fn has_conversion(&self) -> bool {
        self.exports().convert.is_some()
    }

    pub fn has_mapper(&self) -> bool {
        self.exports().map.is_some()
    }

    /// The bytes of the file that it was made from.
    pub fn size(&self) -> usize {
        self.0.size
    }

    pub fn imports_http(&self) -> bool {
        self.0.code.imports_http
    }

    /// Whether it can start controllers at run time.
    pub fn imports_declare(&self) -> bool {
        self.0.code.imports_declare
    }

    pub(super) fn machine(&self) -> &Machine {
        &self.0.machine
    }

    pub(super) fn exports(&self) -> &Exports {
        &self.0.code.exports
    }

    /// An instance that will last has started, so no other is likely to soon.
    pub(super) fn has_started(&self) {
        #[cfg(target_os = "linux")]
        self.0.started.call_once(|| page_out(self.0.code.linked.component(), Size::Large));
    }

    /// Only the first time counts, as another plugin may be running the module by the second.
    pub(super) fn has_described(&self) {
        #[cfg(target_os = "linux")]
        self.0.described.call_once(|| page_out(self.0.code.linked.component(), Size::Small));
    }

    /// What to instantiate, and the slots that this takes.
    pub(super) fn linked(&self) -> (&InstancePre<State>, u32) {
        (&self.0.code.linked, self.0.code.slots)
    }
}

impl Entry {
    /// The module that is in use already, or else one made of `code`.
    pub(super) async fn module(
        self: Arc<Self>,
        (digest, size): (String, usize),
        machine: Arc<Machine>,
        code: impl Future<Output = Result<Code, LoadError>>,
    ) -> Result<Module, LoadError> {
        let mut known = self.0.lock().await;
        if let Some(loaded) = known.upgrade() {
            return Ok(Module(loaded));
        }
        let (code, described, started) = (code.await?, Once::new(), Once::new());
        let loaded = Arc::new(Loaded {
            code,
            digest,
            size,
            machine,
            described,
            started,
            _entry: self.clone(),
        });
        *known = Arc::downgrade(&loaded);
        Ok(Module(loaded))
    }
}

impl Code {
    pub fn link(linker: &Linker<State>, component: &Component) -> Result<Self, LoadError> {
        let (engine, shape) = (linker.engine(), component.component_type());
        let imports = || shape.imports(engine).map(|(name, _)| name);
        imports().chain(shape.exports(engine).map(|(name, _)| name)).try_for_each(check_version)?;
        let imports_http = imports().any(|name| name.starts_with("berth:plugin/http@"));
        let imports_declare = shape.imports(engine).any(|(name, import)| {
            name.starts_with("berth:plugin/runtime@")
                && matches!(import.ty, ComponentItem::ComponentInstance(runtime)
                    if runtime.exports(engine).any(|(function, _)| function == "declare"))
        });

        let unknown = |error| LoadError::Import(unresolved(&error));
        let linked = linker.instantiate_pre(component).map_err(unknown)?;
        let describe = probe::<(&str,), (Result<String, String>,)>(&linked, "plugin", "describe")?;
        let exports = Exports {
            describe: describe.ok_or(LoadError::NoInterface)?,
            reconcile: probe::<(&str,), (String,)>(&linked, "reconciler", "reconcile")?,
            handle: probe::<(WireMessage,), (WireMessage,)>(&linked, "handler", "handle")?,
            admit: probe::<(&str,), (String,)>(&linked, "admission", "admit")?,
            convert: probe::<(&str,), (String,)>(&linked, "conversion", "convert")?,
            map: probe::<(&str, &[String]), (String,)>(&linked, "mapper", "map-events")?,
        };
        let needs = component.resources_required().expect("the linker offers no modules to import");
        Ok(Self {
            linked,
            exports,
            slots: engine::slots_for(&needs),
            imports_http,
            imports_declare,
        })
    }
}

/// The import that the linker failed on. Its error quotes the interface, and then the item.
fn unresolved(error: &wasmtime::Error) -> String {
    let text = one_line(&format!("{error:#}"));
    let mut quoted = text.split('`').skip(1).step_by(2);
    match (quoted.next(), quoted.next()) {
        (Some(interface), Some(item)) => format!("`{item}` from `{interface}`"),
        (Some(item), None) => format!("`{item}`"),
        (None, _) => format!("something ({text})"),
    }
}

/// Finds the one function of an exported interface, if the interface is exported.
fn probe<P, R>(
    linked: &InstancePre<State>,
    interface: &'static str,
    function: &'static str,
) -> Result<Option<ComponentExportIndex>, LoadError>
where
    P: ComponentNamedList + Lower,
    R: ComponentNamedList + Lift,
{
    let component = linked.component();
    let name = format!("berth:plugin/{interface}@{INTERFACE_VERSION}");
    let Some(exported) = component.get_export_index(None, &*name) else { return Ok(None) };
    match component.get_export(Some(&exported), function) {
        Some((ComponentItem::ComponentFunc(found), index))
            if found.typecheck::<P, R>(&linked.instance_type()).is_ok() =>
        {
            Ok(Some(index))
        }
        _ => Err(LoadError::Export { interface, function }),
    }
}

/// Refuses the name of an import or export if it is of a `berth:plugin` that this host lacks.
fn check_version(name: &str) -> Result<(), LoadError> {
    let Some(rest) = name.strip_prefix("berth:plugin/") else { return Ok(()) };
    let version = rest.split_once('@').map_or("none", |(_, version)| version);
    let numbers = |version: &str| -> Option<Vec<u64>> {
        version.split('.').map(|number| number.parse().ok()).collect()
    };
    let ours = numbers(INTERFACE_VERSION).expect("it is three numbers");
    match numbers(version) {
        Some(theirs) if theirs > ours => Err(LoadError::Newer(one_line(version))),
        Some(theirs) if theirs[0] == ours[0] => Ok(()),
        _ => Err(LoadError::Unsupported(one_line(version))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_that_of_the_wit() {
        let package = format!("package berth:plugin@{INTERFACE_VERSION};");
        assert!(include_str!("../wit/plugin.wit").contains(&package));
    }

    #[test]
    fn another_version_of_the_interface_is_refused_with_both_named() {
        for name in ["berth:plugin/cache@1.0.0", "wasi:io/poll@0.2.6"] {
            assert!(check_version(name).is_ok(), "{name}");
        }
        for version in ["1.4.1", "1.10.0", "2.0.0", "0.9.0", "1.4.0-rc.1"] {
            let error = check_version(&format!("berth:plugin/api@{version}")).unwrap_err();
            let error = error.to_string();
            assert!(error.contains(version) && error.contains(INTERFACE_VERSION), "{error}");
        }
    }
}
