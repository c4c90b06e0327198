//! The handlers' certificate, kept in line with its files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use berth_model::file;
use berth_system::read;
use berth_system::tls::provider;
use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

const POLL: Duration = Duration::from_secs(2);
const MAX_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct Certificate {
    chain: PathBuf,
    key: PathBuf,
    /// The last pair that was whole and matched.
    current: RwLock<Arc<CertifiedKey>>,
}

/// The PEM parser's errors may quote a key, so they are not kept.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] file::Error),
    #[error("{}: expected certificates in PEM, the server's own first", .0.display())]
    Chain(PathBuf),
    #[error("{}: expected a private key in PEM, without a passphrase", .0.display())]
    Key(PathBuf),
    #[error("{} is not a usable key for the first certificate in {}: {cause}", key.display(), chain.display())]
    Pair { chain: PathBuf, key: PathBuf, cause: rustls::Error },
}

impl Certificate {
    pub fn load(chain: &Path, key: &Path) -> Result<Arc<Self>, Error> {
        let current = RwLock::new(Arc::new(read(chain, key)?));
        Ok(Arc::new(Self { chain: chain.into(), key: key.into(), current }))
    }

    pub(super) fn acceptor(self: Arc<Self>) -> TlsAcceptor {
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("the provider has the default versions")
            .with_no_client_auth()
            .with_cert_resolver(self);
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        Arc::new(config).into()
    }

    /// Never resolves.
    pub(super) async fn follow(self: Arc<Self>) {
        let mut reported = None;
        loop {
            tokio::time::sleep(POLL).await;
            let this = self.clone();
            let reloaded = tokio::task::spawn_blocking(move || this.reload()).await;
            let error = reloaded.ok().and_then(Result::err).map(|error| error.to_string());
            if error.is_some() && error != reported {
                tracing::warn!(error, "new certificate refused; the old one is still served");
            }
            reported = error;
        }
    }

    fn reload(&self) -> Result<(), Error> {
        let new = read(&self.chain, &self.key)?;
        if new.cert != self.current.read().cert {
            *self.current.write() = Arc::new(new);
            tracing::info!(file = %self.chain.display(), "certificate reloaded");
        }
        Ok(())
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.read().clone())
    }
}

fn read(chain: &Path, key: &Path) -> Result<CertifiedKey, Error> {
    let pem = |file| {
        let bytes = read::file(file, MAX_BYTES)?;
        Ok::<_, Error>(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
    };
    let certificates = CertificateDer::pem_slice_iter(&pem(chain)?).collect::<Result<Vec<_>, _>>();
    let certificates = certificates.ok().filter(|all| !all.is_empty());
    let certificates = certificates.ok_or_else(|| Error::Chain(chain.into()))?;
    let private = PrivateKeyDer::from_pem_slice(&pem(key)?).map_err(|_| Error::Key(key.into()))?;
    CertifiedKey::from_der(certificates, private, &provider()).map_err(|cause| Error::Pair {
        chain: chain.into(),
        key: key.into(),
        cause,
    })
}
