//! Checking and making signatures. Go takes RSA keys from 1024 bits, and the provider from 2048.

use std::sync::{Arc, LazyLock};

use rsa::pkcs1::{DecodeRsaPrivateKey, DecodeRsaPublicKey, EncodeRsaPublicKey};
use rsa::pkcs8::DecodePrivateKey;
use rsa::sha2::{Sha256, Sha384, Sha512};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{
    PrivateKeyDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, alg_id,
};
use rustls::sign::{Signer, SigningKey, public_key_to_spki};
use rustls::{SignatureAlgorithm, SignatureScheme};
use x509_parser::asn1_rs::{Any, FromDer};

pub static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> =
    LazyLock::new(|| berth_system::tls::provider().signature_verification_algorithms);

#[derive(Clone, Copy, PartialEq)]
pub struct PublicKey<'a> {
    algorithm: &'a [u8],
    bits: &'a [u8],
}

pub const SEQUENCE: u8 = 0x30;
pub const BITS: u8 = 3;

/// The contents of a DER sequence's values, if they are exactly those of `tags`.
pub fn fields<const N: usize>(sequence: &[u8], tags: [u8; N]) -> Option<[&[u8]; N]> {
    let next = |der, tag| Any::from_der(der).ok().filter(|_| der.first() == Some(&tag));
    let (mut rest, mut fields) = (next(sequence, SEQUENCE)?.1.data, [&[][..]; N]);
    for (field, tag) in fields.iter_mut().zip(tags) {
        let (after, value) = next(rest, tag)?;
        (rest, *field) = (after, value.data);
    }
    rest.is_empty().then_some(fields)
}

impl<'a> PublicKey<'a> {
    pub fn parse(subject_public_key_info: &'a [u8]) -> Option<Self> {
        let [algorithm, bits] = fields(subject_public_key_info, [SEQUENCE, BITS])?;
        Some(Self { algorithm, bits: bits.strip_prefix(&[0])? })
    }

    /// Whether this key made `signature` with one of `algorithms`.
    pub fn has_signed<'b>(
        &self,
        message: &[u8],
        signature: &[u8],
        algorithms: impl IntoIterator<Item = &'b &'static dyn SignatureVerificationAlgorithm>,
    ) -> bool {
        let mut algorithms = algorithms.into_iter();
        let Some(algorithm) = algorithms.find(|it| *it.public_key_alg_id() == *self.algorithm)
        else {
            return false;
        };
        algorithm.verify_signature(self.bits, message, signature).is_ok()
            || self.has_signed_short(*algorithm, message, signature).is_some()
    }

    fn has_signed_short(
        &self,
        algorithm: &dyn SignatureVerificationAlgorithm,
        message: &[u8],
        signature: &[u8],
    ) -> Option<()> {
        let verify = match algorithm.signature_alg_id() {
            alg_id::RSA_PSS_SHA256 => rsa::PublicKey::pss_verify::<Sha256>,
            alg_id::RSA_PSS_SHA384 => rsa::PublicKey::pss_verify::<Sha384>,
            alg_id::RSA_PSS_SHA512 => rsa::PublicKey::pss_verify::<Sha512>,
            alg_id::RSA_PKCS1_SHA256 => rsa::PublicKey::pkcs1v15_verify::<Sha256>,
            alg_id::RSA_PKCS1_SHA384 => rsa::PublicKey::pkcs1v15_verify::<Sha384>,
            alg_id::RSA_PKCS1_SHA512 => rsa::PublicKey::pkcs1v15_verify::<Sha512>,
            _ => return None,
        };
        let key = rsa::PublicKey::from_pkcs1_der(self.bits).ok().filter(is_short)?;
        verify(&key, message, signature).ok()
    }
}

fn is_short(key: &rsa::PublicKey) -> bool {
    (1024..2048).contains(&rsa::traits::PublicKeyParts::n(key).bit_width())
}

pub fn signing_key(der: PrivateKeyDer<'static>) -> Option<Arc<dyn SigningKey>> {
    let provider = berth_system::tls::provider();
    provider.key_provider.load_private_key(der.clone_key()).ok().or_else(|| {
        let key = match &der {
            PrivateKeyDer::Pkcs8(_) => rsa::PrivateKey::from_pkcs8_der(der.secret_der()).ok()?,
            _ => rsa::PrivateKey::from_pkcs1_der(der.secret_der()).ok()?,
        };
        let scheme = SignatureScheme::RSA_PSS_SHA256;
        is_short(key.as_ref()).then(|| Arc::new(ShortRsa { key: key.into(), scheme }) as _)
    })
}

#[derive(Clone)]
struct ShortRsa {
    key: Arc<rsa::PrivateKey>,
    scheme: SignatureScheme,
}

impl std::fmt::Debug for ShortRsa {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("ShortRsa")
    }
}

impl SigningKey for ShortRsa {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        let known = [SignatureScheme::RSA_PSS_SHA256, SignatureScheme::RSA_PKCS1_SHA256];
        let scheme = known.into_iter().find(|scheme| offered.contains(scheme))?;
        Some(Box::new(Self { scheme, ..self.clone() }))
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        let bits = self.key.to_public_key().to_pkcs1_der().ok()?;
        Some(public_key_to_spki(&alg_id::RSA_ENCRYPTION, bits.as_bytes()))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::RSA
    }
}

impl Signer for ShortRsa {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature = match self.scheme {
            SignatureScheme::RSA_PSS_SHA256 => self.key.pss_sign::<Sha256>(message),
            _ => self.key.pkcs1v15_sign::<Sha256>(message),
        };
        signature.map_err(|error| rustls::Error::General(error.to_string()))
    }

    fn scheme(&self) -> SignatureScheme {
        self.scheme
    }
}
