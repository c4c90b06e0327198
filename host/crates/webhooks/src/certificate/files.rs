//! A certificate that someone else issues, kept in line with its files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_system::key_pair;
use rustls::sign::CertifiedKey;
use tokio::time::Instant;

use crate::shared::{Served, Shared};

const POLL: Duration = Duration::from_secs(2);
/// How long a replaced authority stays trusted, for replicas whose files come later.
const OVERLAP: Duration = Duration::from_secs(3600);
/// How long a new certificate waits for its new authority to be registered.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Files {
    chain: PathBuf,
    key: PathBuf,
    authority: Option<PathBuf>,
    first: Content,
}

#[derive(Clone)]
struct Content {
    key: Arc<CertifiedKey>,
    /// In PEM, with nothing but certificates.
    authority: Option<String>,
}

impl Files {
    pub fn load(chain: PathBuf, key: PathBuf, authority: Option<PathBuf>) -> Result<Self, String> {
        Ok(Self { first: read(&chain, &key, authority.as_ref())?, chain, key, authority })
    }

    /// Never resolves. `registers`: the host itself tells API servers what to trust.
    pub(super) async fn follow(&self, shared: &Shared, registers: bool) {
        let (mut served, mut latest) = (self.first.clone(), self.first.clone());
        let (mut replaced, mut is_trusted) = (Vec::<(String, Instant)>::new(), false);
        loop {
            let has_waited =
                replaced.last().is_none_or(|(_, since)| since.elapsed() > LONGEST_WAIT);
            // As it was one poll ago, which gave API servers time to notice.
            if is_trusted || has_waited || !registers || served.authority == latest.authority {
                if served.key.cert != latest.key.cert {
                    tracing::info!(file = %self.chain.display(), "certificate reloaded");
                }
                served = latest.clone();
            }
            replaced.retain(|(_, since)| since.elapsed() < OVERLAP);
            let mut authorities = latest.authority.clone();
            authorities
                .iter_mut()
                .for_each(|all| all.extend(replaced.iter().map(|(pem, _)| pem.as_str())));
            let next = Served { key: served.key.clone(), authorities };
            shared.served.send_if_modified(|known| {
                let authorities = next.authorities.clone();
                known.replace(next).is_none_or(|known| known.authorities != authorities)
            });
            is_trusted = latest.authority.as_ref().is_some_and(|it| shared.is_trusted(it));

            tokio::time::sleep(POLL).await;
            let Self { chain, key, authority, .. } = self.clone();
            let Ok(content) =
                tokio::task::spawn_blocking(move || read(&chain, &key, authority.as_ref())).await
            else {
                continue;
            };
            let refusal = content
                .as_ref()
                .err()
                .map(|error| format!("{error}; the old certificate is still served"));
            shared.report("certificate", refusal);
            let Ok(content) = content else { continue };
            if content.authority != latest.authority {
                replaced.extend(latest.authority.map(|old| (old, Instant::now())));
                is_trusted = false;
            }
            latest = content;
        }
    }
}

/// The authority is read last, so it is never older than the certificate.
fn read(chain: &Path, key: &Path, authority: Option<&PathBuf>) -> Result<Content, String> {
    let key = Arc::new(key_pair::load(chain, key).map_err(|error| error.to_string())?);
    let authority = authority
        .map(|file| key_pair::certificates(file))
        .transpose()
        .map_err(|error| error.to_string())?;
    let pem = |der| {
        let encoded = BASE64_STANDARD.encode(der);
        let lines = Vec::from_iter(encoded.as_bytes().chunks(64).map(String::from_utf8_lossy));
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
    };
    Ok(Content { key, authority: authority.map(|all| all.into_iter().map(pem).collect()) })
}
