//! The blocks of a PEM file. As in Go, one that is broken or indented is passed over.

use rustls::pki_types::pem::{PemObject, SectionKind};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub const NO_CERTIFICATE: &str =
    "expected a certificate in PEM, which begins with a line -----BEGIN CERTIFICATE-----";

fn blocks(pem: &[u8]) -> Vec<(SectionKind, Vec<u8>)> {
    let text = format!("\n{}", String::from_utf8_lossy(pem).trim_start_matches('\u{feff}'));
    let parse = |rest| PemObject::from_pem_slice(format!("-----BEGIN {rest}").as_bytes()).ok();
    text.split("\n-----BEGIN ").skip(1).filter_map(parse).collect()
}

pub fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    let wanted = blocks(pem).into_iter().filter(|(kind, _)| *kind == SectionKind::Certificate);
    wanted.map(|(_, der)| der.into()).collect()
}

/// Its bytes tell its format, whatever the block is called.
pub fn key(pem: &[u8]) -> Option<PrivateKeyDer<'static>> {
    use SectionKind::{EcPrivateKey, PrivateKey, RsaPrivateKey};
    let is_key = |kind: &SectionKind| [PrivateKey, RsaPrivateKey, EcPrivateKey].contains(kind);
    blocks(pem).into_iter().find(|(kind, _)| is_key(kind))?.1.try_into().ok()
}
