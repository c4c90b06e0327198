//! Tests that build controller-runtime operators, which takes minutes.

mod comparison;
mod jobset;
mod lws;
mod template;
mod tutorial;
