//! Berth's end-to-end tests: one binary, so that they share control planes, and a module a topic.

mod clusters;
mod compat;
mod connect;
mod deploy;
mod develop;
mod functions;
mod handlers;
mod harness;
mod informers;
mod leader;
mod mapping;
mod observer;
mod operate;
mod operators;
mod outbound;
mod reconcile;
mod releases;
mod safety;
mod sample;
mod start;
mod status;
mod tenant;
mod tenants;
mod traces;
mod wait;
mod webhooks;
