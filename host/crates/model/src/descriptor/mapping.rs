//! The checks of what a descriptor leaves to its mapper.

use super::checks::{each, require};
use super::{Controller, Descriptor, Watch};

const NO_MAPPER: &str = "it is mapped; declare it in describe, beside \"mapper\": true";

/// Checks the controllers, and the watches from the position `first` on.
pub fn check(descriptor: &Descriptor, first: usize) -> Result<(), String> {
    let watch = |watch: &Watch| {
        require(!watch.mapped || descriptor.mapper, NO_MAPPER)?;
        require(
            !watch.mapped || watch.is_required(),
            "a mapped watch can be neither optional nor for members",
        )?;
        require(
            watch.mapped || watch.mapped_indexes.is_empty(),
            "it has a mapped index; declare the watch \"mapped\" too",
        )?;
        require(
            watch.changes.is_none() || watch.mapped_indexes.is_empty(),
            "a mapped index needs every change; leave out changes",
        )
    };
    let controller = |controller: &Controller| {
        require(!controller.mapped || descriptor.mapper, NO_MAPPER)?;
        require(
            !controller.mapped || (controller.primary.is_none() && controller.owns.is_empty()),
            "a mapped controller's keys have no objects, so it has neither primary nor owns",
        )
    };
    each("watches", descriptor.watches[first..].iter().collect(), watch)?;
    each("controllers", descriptor.controllers.iter().collect(), controller).map(drop)
}
