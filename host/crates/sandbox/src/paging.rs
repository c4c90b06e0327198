//! Keeping in memory only the pages of a large module that it still uses.
//!
//! Checking a compiled file reads all of it, and the kernel maps what it holds in large pieces. A
//! module that links a framework runs a little of each of its packages once, as it starts.
//! All that is done here is advice, which the kernel may refuse.

use std::fs::File;

use rustix::mm::{Advice, madvise};
use wasmtime::component::Component;

/// Of compiled code. A smaller module has less to give back, and its first calls stay quick.
const LARGE_BYTES: usize = 64 << 20;

/// Call it before the file is mapped.
pub fn forget(file: &File) {
    if file.metadata().is_ok_and(|it| it.len() >= LARGE_BYTES as u64) {
        // Only pages that are written out can go.
        let _ = file.sync_data();
        let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
    }
}

/// Gives back the code that has run so far. What is needed again is read again.
#[expect(unsafe_code, reason = "madvise takes an address")]
pub fn page_out(component: &Component) {
    let image = component.image_range();
    let length = image.end.addr() - image.start.addr();
    if length >= LARGE_BYTES {
        for advice in [Advice::Random, Advice::LinuxPageOut] {
            // SAFETY: the range is the component's own mapping, and neither advice changes its content.
            let _ = unsafe { madvise(image.start.cast_mut().cast(), length, advice) };
        }
    }
}
