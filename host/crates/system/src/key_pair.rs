//! A server's certificate and its key, from files.

use std::path::{Path, PathBuf};

use berth_model::file;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use crate::read;
use crate::tls::provider;

const MAX_BYTES: usize = 1 << 20;

/// The PEM parser's errors may quote a key, so they are not kept.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] file::Error),
    #[error("{}: expected certificates in PEM, a server's own first", .0.display())]
    Chain(PathBuf),
    #[error("{}: expected a private key in PEM, without a passphrase", .0.display())]
    Key(PathBuf),
    #[error("{} is not a usable key for the first certificate in {}: {cause}", key.display(), chain.display())]
    Pair { chain: PathBuf, key: PathBuf, cause: rustls::Error },
}

pub fn load(chain: &Path, key: &Path) -> Result<CertifiedKey, Error> {
    let certificates = certificates(chain)?;
    let private = PrivateKeyDer::from_pem_slice(&pem(key)?).map_err(|_| Error::Key(key.into()))?;
    CertifiedKey::from_der(certificates, private, &provider()).map_err(|cause| Error::Pair {
        chain: chain.into(),
        key: key.into(),
        cause,
    })
}

pub fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let all = CertificateDer::pem_slice_iter(&pem(file)?).collect::<Result<Vec<_>, _>>();
    all.ok().filter(|all| !all.is_empty()).ok_or_else(|| Error::Chain(file.into()))
}

fn pem(file: &Path) -> Result<Vec<u8>, Error> {
    let bytes = read::file(file, MAX_BYTES)?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}
