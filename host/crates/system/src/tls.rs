//! Whom a TLS client trusts, and who it says it is.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {} as PEM", .0.display())]
    ReadPem(PathBuf, #[source] pem::Error),
    #[error("cannot set up TLS")]
    Tls(#[from] rustls::Error),
}

/// PEM files for TLS.
#[derive(Debug, Default)]
pub struct Trust {
    /// Takes the place of the system's authorities.
    pub authorities: Option<PathBuf>,
    /// A client certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Trust {
    pub fn config(&self) -> Result<ClientConfig, Error> {
        let mut roots = RootCertStore::empty();
        // An image may have no authorities at all, which matters only once HTTPS is used.
        roots.add_parsable_certificates(match &self.authorities {
            Some(file) => certificates(file)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let Some((chain, key)) = &self.identity else { return Ok(config.with_no_client_auth()) };
        // The parser's errors may quote the file, so they are not passed on for a key.
        let key = PrivateKeyDer::from_pem_file(key).map_err(|error| match error {
            pem::Error::Io(_) => Error::ReadPem(key.clone(), error),
            _ => Error::ReadPem(key.clone(), pem::Error::NoItemsFound),
        })?;
        Ok(config.with_client_auth_cert(certificates(chain)?, key)?)
    }
}

pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

pub fn certificates(file: &PathBuf) -> Result<Vec<CertificateDer<'static>>, Error> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(|error| Error::ReadPem(file.clone(), error))
}
