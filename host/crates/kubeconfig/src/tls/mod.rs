//! TLS that takes and refuses the certificates and keys that Go's does.
//!
//! rustls' own verifier follows the rules of the public web, which clusters do not: it refuses
//! X.509 v1, and a server whose certificate is its own authority. It also checks less than Go of a
//! root, such as whether it has expired.

mod certificate;
mod chain;
mod identity;
mod names;
mod p521;
mod pem;
mod signature;
mod trust;

use std::sync::Arc;

use rustls::ClientConfig;
use rustls::sign::SingleCertAndKey;

pub use self::identity::Identity;
pub use self::trust::{Trust, refusal};

pub fn client_config(trust: Trust, identity: Option<&Identity>) -> ClientConfig {
    let mut provider = Arc::unwrap_or_clone(berth_system::tls::provider());
    provider.kx_groups.push(&p521::P521);
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .expect("the provider has TLS 1.2 and 1.3")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(trust));
    match identity {
        None => builder.with_no_client_auth(),
        Some(Identity(key)) => {
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key.clone())))
        }
    }
}
