//! Plain data, and the rules that need nothing else.
pub mod call;
pub mod histogram;
pub mod history;
pub mod name;
pub mod status;
pub mod text;
