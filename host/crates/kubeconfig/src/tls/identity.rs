//! A client's certificate and its key.

use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::sign::CertifiedKey;

use super::certificate::Certificate;
use super::pem;
use super::signature::{PublicKey, signing_key};

#[derive(Clone)]
pub struct Identity(pub(super) Arc<CertifiedKey>);

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.cert == other.0.cert
    }
}

/// The client's own certificate, and then any of its authorities.
pub struct Chain(Vec<CertificateDer<'static>>);

impl Identity {
    pub(crate) fn chain(pem: &[u8]) -> Result<Chain, &'static str> {
        let chain = pem::certificates(pem);
        chain.first().and_then(|der| Certificate::parse(der)).ok_or(pem::NO_CERTIFICATE)?;
        Ok(Chain(chain))
    }

    pub(crate) fn new(Chain(chain): Chain, pem: &[u8]) -> Result<Self, &'static str> {
        let key =
            pem::key(pem).ok_or(match String::from_utf8_lossy(pem).contains("ENCRYPTED") {
                true => "the key is encrypted; decrypt it with `openssl pkey`",
                false => "expected a private key in PEM, which begins with a line -----BEGIN",
            })?;
        let key = signing_key(key)
            .ok_or("expected a key of RSA (1024 to 8192 bits), P-256, P-384, P-521 or Ed25519")?;
        let (public, certificate) = (key.public_key(), Certificate::parse(&chain[0]));
        if public.as_deref().and_then(PublicKey::parse) != certificate.map(|it| it.key) {
            return Err("it is not the key of the client certificate");
        }
        Ok(Self(Arc::new(CertifiedKey::new(chain, key))))
    }
}
