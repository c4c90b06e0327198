//! Why a call ended without an answer.

use std::time::Duration;

use berth_model::text::{MAX_MESSAGE, clip, printable};
use humantime::format_duration;
use wasmtime::WasmBacktrace;
use wasmtime_wasi::I32Exit;

use super::MAX_VALUE_BYTES;
use super::engine::STACK_BYTES;

/// The end of a call that gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Trap {
    pub cause: Cause,
    /// One printable line. For a limit, it names the setting that raises it.
    pub message: String,
    /// The message is the plugin's own. The host's wording may change between releases.
    pub own: bool,
    /// The guest's functions, innermost first, one a line.
    pub backtrace: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    Cpu,
    Timeout,
    Memory,
    Stack,
    Panic,
    TooLarge,
    /// The [`Host`](super::Host) stopped the call.
    Aborted,
    Other,
}

impl Cause {
    pub const ALL: [Self; 8] = [
        Self::Cpu,
        Self::Timeout,
        Self::Memory,
        Self::Stack,
        Self::Panic,
        Self::TooLarge,
        Self::Aborted,
        Self::Other,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Timeout => "timeout",
            Self::Memory => "memory",
            Self::Stack => "stack",
            Self::Panic => "panic",
            Self::TooLarge => "toolarge",
            Self::Aborted => "aborted",
            Self::Other => "other",
        }
    }
}

impl Trap {
    pub(super) fn new(cause: Cause, message: impl AsRef<str>) -> Self {
        Self { cause, message: one_line(message.as_ref()), own: false, backtrace: None }
    }

    /// A panic that the guest explained itself.
    pub(super) fn said(message: impl AsRef<str>) -> Self {
        Self { own: true, ..Self::new(Cause::Panic, message) }
    }

    pub(super) fn cpu(limit: Duration) -> Self {
        let limit = format_duration(limit);
        Self::new(Cause::Cpu, format!("used over {limit} of CPU in one call; limits.cpu raises it"))
    }

    pub(super) fn timeout(limit: Duration) -> Self {
        let limit = format_duration(limit);
        let message =
            format!("reached the timeout of {limit} for one call; limits.timeout raises it");
        Self::new(Cause::Timeout, message)
    }

    pub(super) fn memory(limit: u64) -> Self {
        let message = format!("needed over {} of memory; limits.memory raises it", size(limit));
        Self::new(Cause::Memory, message)
    }

    pub(super) fn never_fits(limit: u64, capacity: u64) -> Self {
        let (limit, capacity) = (size(limit), size(capacity));
        let message = format!(
            "limits.memory is {limit}, but all plugins together may use {capacity}; \
             lower it, or raise --max-plugin-memory"
        );
        Self::new(Cause::Memory, message)
    }

    /// Refuses `what` if it is too large to hand to a guest.
    pub(super) fn check_size(what: impl std::fmt::Display, bytes: usize) -> Result<(), Self> {
        if bytes <= MAX_VALUE_BYTES {
            return Ok(());
        }
        let limit = size(MAX_VALUE_BYTES as u64);
        let message = format!("{what} is too large: {bytes} bytes, and the fixed limit is {limit}");
        Err(Self::new(Cause::TooLarge, message))
    }

    /// Explains an error of the engine. `last_words` is the end of the guest's standard error.
    pub(super) fn explain(error: &wasmtime::Error, last_words: Option<String>) -> Self {
        let trap = error.downcast_ref::<Self>().cloned();
        let trap = trap.unwrap_or_else(|| Self::classify(error, last_words));
        Self { backtrace: error.downcast_ref::<WasmBacktrace>().and_then(frames), ..trap }
    }

    fn classify(error: &wasmtime::Error, last_words: Option<String>) -> Self {
        let code = error.downcast_ref::<wasmtime::Trap>();
        let root = error.root_cause().to_string();
        if code == Some(&wasmtime::Trap::StackOverflow) || ran_off_linear_stack(error) {
            let message = format!(
                "stack overflow: look for endless recursion, or large values on the stack, \
                 which has at most {}",
                size(STACK_BYTES as u64)
            );
            Self::new(Cause::Stack, message)
        } else if let Some(I32Exit(status)) = error.downcast_ref() {
            let exited = || format!("exited with status {status} instead of answering");
            last_words.map_or_else(|| Self::new(Cause::Panic, exited()), Self::said)
        } else if code == Some(&wasmtime::Trap::UnreachableCodeReached) {
            let silent = "crashed without a message (it ran `unreachable`)";
            last_words.map_or_else(|| Self::new(Cause::Panic, silent), Self::said)
        } else if root.contains("fuel allocated for hostcalls") {
            // The type of this error is private to wasmtime.
            let limit = size(MAX_VALUE_BYTES as u64);
            let message =
                format!("gave the host a value that is too large: the fixed limit is {limit}");
            Self::new(Cause::TooLarge, message)
        } else {
            Self::new(Cause::Other, root)
        }
    }
}

/// Compilers put a second stack at the bottom of linear memory, growing down. Its overflow wraps
/// round to the highest addresses.
fn ran_off_linear_stack(error: &wasmtime::Error) -> bool {
    error.chain().any(|cause| {
        let text = cause.to_string();
        let address = text.strip_prefix("memory fault at wasm address 0x");
        let address =
            address.and_then(|rest| u64::from_str_radix(rest.split(' ').next()?, 16).ok());
        address.is_some_and(|address| address.abs_diff(1 << 32) < 16 << 20)
    })
}

fn frames(backtrace: &WasmBacktrace) -> Option<String> {
    let lines = backtrace.frames().iter().enumerate().map(|(depth, frame)| {
        let name = match frame.func_name() {
            Some(name) => format!("{:#}", rustc_demangle::demangle(&clip(name, MAX_MESSAGE))),
            None => format!("function {}", frame.func_index()),
        };
        format!("{depth:>2}: {}", printable(&clip(&name, 200)))
    });
    Some(Vec::from_iter(lines).join("\n")).filter(|text| !text.is_empty())
}

/// Text that a module has a say in, as one bounded, printable line.
pub fn one_line(text: &str) -> String {
    let text = clip(text, MAX_MESSAGE);
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    printable(&Vec::from_iter(lines).join(" ")).into_owned()
}

/// A number of bytes as the settings would give it.
pub fn size(bytes: u64) -> String {
    let units = [(1 << 30, "Gi"), (1 << 20, "Mi"), (1_000_000, "M"), (1 << 10, "Ki")];
    match units.into_iter().find(|(unit, _)| bytes > 0 && bytes.is_multiple_of(*unit)) {
        Some((unit, suffix)) => format!("{}{suffix}", bytes / unit),
        None => format!("{bytes} bytes"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault_at(address: &str) -> Cause {
        let error = wasmtime::Error::new(wasmtime::Trap::MemoryOutOfBounds).context(format!(
            "memory fault at wasm address {address} in linear memory of size 0x1"
        ));
        Trap::explain(&error, None).cause
    }

    #[test]
    fn only_a_fault_just_below_address_zero_is_a_stack_overflow() {
        assert_eq!(fault_at("0xfffffff0"), Cause::Stack);
        assert_eq!(fault_at("0x7000000"), Cause::Other);
    }

    #[test]
    fn last_words_explain_a_crash_but_not_a_limit() {
        let words = || Some("bad\n  \u{1b}[2Jspec".to_owned());
        let crash = Trap::explain(&wasmtime::Error::new(I32Exit(2)), words());
        assert_eq!((crash.cause, &*crash.message), (Cause::Panic, "bad \\u{1b}[2Jspec"));
        let limit = Trap::explain(&wasmtime::Error::new(Trap::memory(64 << 20)), words());
        assert_eq!(limit.message, "needed over 64Mi of memory; limits.memory raises it");
        let silent = Trap::explain(&wasmtime::Error::new(I32Exit(2)), None);
        assert_eq!([crash.own, limit.own, silent.own], [true, false, false]);
    }
}
