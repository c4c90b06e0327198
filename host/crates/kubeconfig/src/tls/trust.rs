//! Which servers are believed.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, DigitallySignedStruct, Error, OtherError, PeerMisbehaved, SignatureScheme,
};
use rustls_native_certs::{load_certs_from_paths, load_native_certs};

use super::certificate::Certificate;
use super::chain::{Refusal, Search};
use super::pem;
use super::signature::ALGORITHMS;
use crate::variable;

#[derive(Clone, Debug)]
pub enum Trust {
    /// `insecure-skip-tls-verify`.
    Anyone,
    System,
    Roots(Arc<[CertificateDer<'static>]>),
}

impl Trust {
    /// As for kubectl, an empty file stands for the system's authorities.
    pub fn of(pem: &[u8]) -> Result<Self, &'static str> {
        let roots = pem::certificates(pem);
        match roots.iter().any(|der| Certificate::parse(der).is_some()) {
            true => Ok(Self::Roots(roots.into())),
            false if pem.is_empty() => Ok(Self::System),
            false => Err(pem::NO_CERTIFICATE),
        }
    }

    fn verify(
        &self,
        sent: &[&CertificateDer],
        server: &ServerName,
        now: i64,
    ) -> Result<(), Refusal> {
        let roots = match self {
            Self::Anyone => return Ok(()),
            Self::System => &SYSTEM[..],
            Self::Roots(roots) => roots,
        };
        let roots = Vec::from_iter(roots.iter().filter_map(|der| Certificate::parse(der)));
        let sent: Option<Vec<_>> = sent.iter().map(|der| Certificate::parse(der)).collect();
        let Some([leaf, intermediates @ ..]) = sent.as_deref() else {
            return Err(Refusal::Malformed);
        };
        Search { roots: &roots, intermediates, now }.verify(leaf, server)
    }
}

/// In Go, each of the two variables replaces only its own default.
static SYSTEM: LazyLock<Vec<CertificateDer>> = LazyLock::new(|| {
    let (file, directories) = (variable("SSL_CERT_FILE"), variable("SSL_CERT_DIR"));
    if !cfg!(target_os = "linux") {
        return load_native_certs().certs;
    }
    let bundles = [
        "/etc/ssl/certs/ca-certificates.crt",
        "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/ssl/ca-bundle.pem",
        "/etc/pki/tls/cacert.pem",
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "/etc/ssl/cert.pem",
    ];
    let bundle = || bundles.into_iter().map(PathBuf::from).find(|file| file.exists());
    let mut roots =
        load_certs_from_paths(file.map(Into::into).or_else(bundle).as_deref(), None).certs;
    for directory in
        directories.as_deref().unwrap_or("/etc/ssl/certs:/etc/pki/tls/certs").split(':')
    {
        roots.extend(load_certs_from_paths(None, Some(Path::new(directory))).certs);
    }
    roots.sort_by(|one, other| one.as_ref().cmp(other));
    roots.dedup();
    roots
});

/// Our own words for a failed handshake, if it failed on the server's certificate.
pub fn refusal(error: &(dyn std::error::Error + 'static)) -> Option<String> {
    if let Some(Error::InvalidCertificate(CertificateError::Other(refusal))) = error.downcast_ref()
    {
        return Some(refusal.to_string());
    }
    let wrapped = error.downcast_ref().and_then(io::Error::get_ref);
    refusal(wrapped.map(|it| it as _).or(error.source())?)
}

fn refused(refusal: Refusal) -> Error {
    CertificateError::Other(OtherError(Arc::new(refusal))).into()
}

/// TLS 1.3 ties a scheme to one curve, which is that of its first algorithm.
fn check_handshake(
    message: &[u8],
    certificate: &CertificateDer,
    signed: &DigitallySignedStruct,
    algorithms: usize,
) -> Result<HandshakeSignatureValid, Error> {
    let certificate = Certificate::parse(certificate).ok_or(refused(Refusal::Malformed))?;
    let offered = ALGORITHMS.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
    let (_, offered) = offered.ok_or(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme)?;
    match certificate.key.has_signed(message, signed.signature(), offered.iter().take(algorithms)) {
        true => Ok(HandshakeSignatureValid::assertion()),
        false => Err(CertificateError::BadSignature.into()),
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        server: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let sent = Vec::from_iter([leaf].into_iter().chain(intermediates));
        self.verify(&sent, server, now.as_secs() as i64).map_err(refused)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        check_handshake(message, certificate, signed, usize::MAX)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        use SignatureScheme::{RSA_PKCS1_SHA256, RSA_PKCS1_SHA384, RSA_PKCS1_SHA512};
        if [RSA_PKCS1_SHA256, RSA_PKCS1_SHA384, RSA_PKCS1_SHA512].contains(&signed.scheme) {
            return Err(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme.into());
        }
        check_handshake(message, certificate, signed, 1)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        ALGORITHMS.supported_schemes()
    }
}
