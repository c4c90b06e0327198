//! Berth's end-to-end tests: one binary, so that they share control planes, and a module a topic.

mod clusters;
mod deploy;
mod harness;
mod informers;
mod leader;
mod observer;
mod operate;
mod reconcile;
mod safety;
mod sample;
mod start;
