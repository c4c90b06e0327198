//! Running plugins: where they come from, their life cycle, and the calls of their exports.

mod context;
mod crds;
mod exports;
mod fault;
mod guest;
mod hints;
mod host;
mod lifecycle;
mod load;
mod reporter;
mod router;
pub mod source;
mod supervisor;
mod survey;
mod traps;
mod webhooks;

pub use self::context::{Context, Observers, Tracer};
pub use self::exports::Unanswered;
pub use self::exports::describe::describe;
pub use self::exports::handle::User;
pub use self::fault::Fault;
pub use self::guest::{Callee, Interceptor};
pub use self::host::{Host, Options};
pub use self::load::{Loaded, load};
pub use self::reporter::report;
pub use self::supervisor::Supervisor;
pub use self::survey::Survey;
pub use self::webhooks::Rejection;
