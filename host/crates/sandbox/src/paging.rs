//! Keeping in memory only the pages of a module that it still uses.
//!
//! Checking a compiled file reads all of it, and the kernel maps what it holds in large pieces.
//! Much of that is needed once or never: what describes the plugin, what starts a framework, and
//! what reports errors. All that is done here is advice, which the kernel may refuse.

use std::fs::File;

use rustix::mm::{Advice, madvise};
use wasmtime::component::Component;

/// Of compiled code. Modules between the two sizes stay as they are, so that their first calls
/// are quick.
#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    /// What its calls need is read again once, in a few hundred reads at most.
    Small,
    /// It links a framework, and runs a little of each package as it starts.
    Large,
}

impl Size {
    fn of(bytes: u64) -> Option<Self> {
        match bytes >> 20 {
            ..2 => Some(Self::Small),
            64.. => Some(Self::Large),
            _ => None,
        }
    }
}

/// Call it before the file is mapped.
pub fn prepare(file: &File) {
    let Some(size) = file.metadata().ok().and_then(|it| Size::of(it.len())) else { return };
    // Only pages that are written out can go.
    let _ = file.sync_data();
    if size == Size::Large {
        let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
    }
}

/// Gives back the code of a module of that size. What is needed again is read again.
#[expect(unsafe_code, reason = "madvise takes an address")]
pub fn page_out(component: &Component, size: Size) {
    let image = component.image_range();
    let length = image.end.addr() - image.start.addr();
    if Size::of(length as u64) == Some(size) {
        for advice in [Advice::Random, Advice::LinuxPageOut] {
            // SAFETY: the range is the component's own mapping, and neither advice changes its content.
            let _ = unsafe { madvise(image.start.cast_mut().cast(), length, advice) };
        }
    }
}
