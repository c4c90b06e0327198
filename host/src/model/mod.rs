//! Plain data, and the rules that need nothing else.
pub mod call;
pub mod histogram;
pub mod history;
pub mod name;
pub mod quantity;
pub mod rule;
pub mod settings;
pub mod status;
pub mod text;
pub mod yaml;
