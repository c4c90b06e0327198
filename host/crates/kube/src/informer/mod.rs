//! Shared caches of the cluster, kept by list and watch.

mod announcer;
mod budget;
mod catch_up;
mod family;
mod feed;
mod filter;
mod finalized;
mod handle;
mod holding;
mod listing;
mod object;
mod packer;
mod packing;
mod pool;
mod progress;
mod reflector;
mod registry;
mod replay;
mod spec;
mod store;
mod tenant;
mod wire;

pub use handle::{Informer, Listener};
pub use object::{Form, Metadata, Object};
pub use packer::Packer;
pub use registry::{Informers, Subscription};
pub use spec::Spec;
pub use store::{Change, Origin, Store, index_values};
pub use wire::{Event, Events, Page};
