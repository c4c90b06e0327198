//! The host's functions in a native build, where unit tests run and there is no host.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use crate::http::Message;
use crate::items::Page;
use crate::{Error, Result};

macro_rules! needs_berth {
    ($($name:ident($($argument:ty),*) -> $answer:ty;)*) => {$(
        pub(crate) fn $name($(_: $argument),*) -> Result<$answer> {
            let message = concat!(
                stringify!($name),
                " needs Berth, and this is a native build; test such code with `berth test`"
            );
            Err(Error::from_host(501, "NotImplemented".into(), message.into()))
        }
    )*};
}

needs_berth! {
    cache_get(&str) -> Option<String>;
    cache_list(&str) -> Page;
    cache_by_index(&str) -> Page;
    members() -> String;
    apply(&str, &str) -> String;
    patch(&str, &str) -> String;
    create(&str, &str) -> String;
    update(&str, &str) -> String;
    delete(&str) -> ();
    delete_collection(&str) -> ();
    keep(&str) -> ();
    set_status(&str) -> ();
    live_get(&str) -> Option<String>;
    live_list(&str) -> Page;
    event(&str) -> ();
    metric(&str) -> ();
    readiness(&str) -> String;
    declare(&str) -> String;
    send(Message) -> Message;
}

pub(crate) fn config() -> String {
    "{}".into()
}

pub(crate) fn log(level: &str, message: &str, fields: &str) {
    eprintln!("{level}: {message} {fields}");
}

pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

pub(crate) fn random(length: u32) -> Vec<u8> {
    let keys = RandomState::new();
    (0..length).map(|index| keys.hash_one(index) as u8).collect()
}
