//! Tests that build controller-runtime operators, which takes minutes.

mod template;
mod tutorial;
