//! `berth wait`: following the objects of manifests until they are ready.

mod deleted;
mod events;
mod live;
pub mod manifest;
pub mod report;
mod subject;

pub use self::live::{Options, Waiter};
