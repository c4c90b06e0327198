//! Reaching a cluster wherever kubectl does.

mod credentials;
mod issuer;
mod parity;
mod proxies;
mod world;
