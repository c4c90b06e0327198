//! The log macros.

use std::fmt::Arguments;

use serde_json::Value;

use crate::host;

/// Writes one line.
pub fn log(level: &str, message: Arguments<'_>, fields: Option<Value>) {
    let fields = fields.map(|fields| crate::decode::encode(&fields)).unwrap_or_default();
    host::log(level, &message.to_string(), &fields);
}

#[doc(hidden)]
#[macro_export]
macro_rules! __log {
    ($level:literal, $($field:ident = $value:expr),+ ; $($message:tt)+) => {
        $crate::__private::log(
            $level,
            format_args!($($message)+),
            Some($crate::json!({$((stringify!($field)): $value),+})),
        )
    };
    ($level:literal, $($message:tt)+) => {
        $crate::__private::log($level, format_args!($($message)+), None)
    };
}

/// Logs at the level `info`. Berth adds the plugin and the key.
///
/// It takes what [`format!`] takes. Fields, whose values are anything that serializes, may come
/// first:
///
/// ```
/// # use berth_sdk::info;
/// # let (name, replicas) = ("web", 3);
/// info!("scaled {name}");
/// info!(replicas = replicas, paused = false; "scaled {name}");
/// ```
#[macro_export]
macro_rules! info {
    ($($line:tt)+) => { $crate::__log!("info", $($line)+) };
}

/// Logs at the level `trace`, as [`info!`](crate::info) does.
#[macro_export]
macro_rules! trace {
    ($($line:tt)+) => { $crate::__log!("trace", $($line)+) };
}

/// Logs at the level `debug`, as [`info!`](crate::info) does.
#[macro_export]
macro_rules! debug {
    ($($line:tt)+) => { $crate::__log!("debug", $($line)+) };
}

/// Logs at the level `warn`, as [`info!`](crate::info) does.
#[macro_export]
macro_rules! warn {
    ($($line:tt)+) => { $crate::__log!("warn", $($line)+) };
}

/// Logs at the level `error`, as [`info!`](crate::info) does.
#[macro_export]
macro_rules! error {
    ($($line:tt)+) => { $crate::__log!("error", $($line)+) };
}
