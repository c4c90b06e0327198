//! Plain data, and the rules that need nothing else.

pub mod apply;
pub mod call;
pub mod child;
pub mod descriptor;
pub mod diff;
pub mod field_selector;
pub mod file;
pub mod grant;
pub mod histogram;
pub mod history;
pub mod json;
pub mod key;
pub mod kind;
pub mod managed_fields;
pub mod name;
pub mod path;
pub mod protocol;
pub mod quantity;
pub mod rbac;
pub mod rule;
pub mod selector;
pub mod settings;
pub mod status;
pub mod text;
pub mod yaml;
