//! Decides which key is reconciled when: triggers, queue, gate and workers.

mod causes;
mod clock;
mod confinement;
mod controller;
mod excluded;
#[cfg(test)]
mod fixture;
mod gate;
mod job;
mod kept;
mod mapping;
mod memory;
mod orphaning;
mod own_writes;
mod ownership;
mod queue;
mod reads;
mod rights;
mod selection;
mod set;
mod tracker;
mod triggers;
mod unselected;
mod view;
mod workers;

pub use causes::Causes;
pub use clock::Clock;
pub use gate::{Closed, Export, Gate, Mode, Obstacle};
pub use job::{Circumstances, Job};
pub use mapping::{Batch, Mapper, Mapping, Occasion, Unmapped};
pub use orphaning::Orphans;
pub use own_writes::{Effect, OwnWrites, Written};
pub use ownership::{Claim, Proof};
pub use reads::{Read, Reads, Source, hash};
pub use set::{Child, ControllerSet, Environment};
pub use tracker::{Ending, Next, Outcome, Tracker};
pub use triggers::{controlling_owner, marked_owner};
pub use view::View;
pub use workers::{Reconciler, Workers};
