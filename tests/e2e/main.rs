//! Berth's end-to-end tests: one binary, so that they share control planes, and a module a topic.

mod harness;
mod leader;
mod operate;
mod reconcile;
mod safety;
