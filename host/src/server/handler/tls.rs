//! The handlers' certificate, kept in line with its files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use berth_system::key_pair::{self, Error};
use parking_lot::RwLock;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

const POLL: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Certificate {
    chain: PathBuf,
    key: PathBuf,
    /// The last pair that was whole and matched.
    current: RwLock<Arc<CertifiedKey>>,
}

impl Certificate {
    pub fn load(chain: &Path, key: &Path) -> Result<Arc<Self>, Error> {
        let current = RwLock::new(Arc::new(key_pair::load(chain, key)?));
        Ok(Arc::new(Self { chain: chain.into(), key: key.into(), current }))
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
        let new = key_pair::load(&self.chain, &self.key)?;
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
