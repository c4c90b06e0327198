//! No altered certificate passes for the server's, and none vouches for it without the root's key.

#![no_main]

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_kubeconfig::tls::Trust;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{CertificateDer, UnixTime};

const ROOT: &[u8] = include_bytes!("../../seeds/certificate/root");
const SERVER: &[u8] = include_bytes!("../../seeds/certificate/server");
/// What precedes the 32 bytes of an Ed25519 key.
const KEY_PREFIX: &[u8] = &[0x2b, 0x65, 0x70, 0x03, 0x21, 0x00];
/// In 2030, when both are valid.
const NOW: Duration = Duration::from_secs(1_900_000_000);

libfuzzer_sys::fuzz_target!(|der: &[u8]| {
    assert_eq!(is_trusted(der, ROOT), der == SERVER);
    if is_trusted(SERVER, der) {
        let key = find(ROOT, KEY_PREFIX).unwrap() + KEY_PREFIX.len();
        assert!(find(der, &ROOT[key..key + 32]).is_some() || der == SERVER);
    }
    if is_trusted(der, der) {
        assert!(find(&der.to_ascii_lowercase(), b".example.com").is_some());
    }

    // A broken block does not hide the next.
    let body = BASE64_STANDARD.encode(ROOT);
    let block = format!("\n-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n");
    let trust = Trust::of(&[der, block.as_bytes()].concat());
    assert!(matches!(trust, Ok(Trust::Roots(roots)) if *roots[roots.len() - 1] == *ROOT));
});

fn is_trusted(server: &[u8], root: &[u8]) -> bool {
    let trust = Trust::Roots([CertificateDer::from(root.to_vec())].into());
    let (name, now) = ("api.example.com".try_into().unwrap(), UnixTime::since_unix_epoch(NOW));
    trust.verify_server_cert(&server.into(), &[], &name, &[], now).is_ok()
}

fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|it| it == part)
}
