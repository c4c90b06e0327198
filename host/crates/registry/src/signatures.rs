//! cosign's signatures by key: those of version 2 under a tag, and of version 3 in bundles that refer to the manifest.

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_system::tls;
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;
use webpki::RawPublicKeyEntity;

use crate::error::{Cause, Error};
use crate::layout::Layer;
use crate::repository::Repository;

/// Of each format, the most that are looked at, and the size of each.
const MAX_SIGNATURES: usize = 64;
const MAX_BYTES: u64 = 1 << 20;
const ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
/// An attestation, such as the result of a scan, has another, and approves nothing.
const PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";

pub struct Signature {
    /// The bytes that were signed.
    message: Vec<u8>,
    signature: Vec<u8>,
    /// The digests that they name.
    pub subjects: Vec<String>,
}

/// Those of `keys` that have signed the manifest `digest`. There is at least one.
pub async fn signers(
    repository: &Repository,
    digest: &str,
    keys: &[String],
) -> Result<Vec<String>, Error> {
    let mut found = Vec::new();
    // Trouble with one format must not hide a good signature in the other.
    let trouble = by_tag(repository, digest, &mut found)
        .await
        .and(by_referrers(repository, digest, &mut found).await);
    let by = |key: &String, is_of_this: bool| {
        found
            .iter()
            .any(|it| it.subjects.iter().any(|it| it == digest) == is_of_this && it.is_by(key))
    };
    let signers = Vec::from_iter(keys.iter().filter(|key| by(key, true)).cloned());
    if !signers.is_empty() {
        return Ok(signers);
    }
    trouble?;
    let cause = match found.is_empty() {
        true => "is not signed",
        false if keys.iter().any(|key| by(key, false)) => {
            "has only the signature of another digest"
        }
        false => "is signed, but by none of the allowed keys",
    };
    Err(Cause::Unverified.saying(format!(
        "{digest} {cause}; sign it with `cosign sign --key KEY`, with a key that is among `keys`"
    )))
}

async fn by_tag(
    repository: &Repository,
    digest: &str,
    found: &mut Vec<Signature>,
) -> Result<(), Error> {
    let manifest = repository.manifest(&format!("{}.sig", digest.replace(':', "-"))).await?;
    for layer in
        manifest.iter().flat_map(|(_, it)| &it.layers).filter(is_small).take(MAX_SIGNATURES)
    {
        if let Some(signature) = layer.annotations.get(ANNOTATION) {
            found.extend(Signature::simple(repository.blob(layer).await?, signature));
        }
    }
    Ok(())
}

async fn by_referrers(
    repository: &Repository,
    digest: &str,
    found: &mut Vec<Signature>,
) -> Result<(), Error> {
    for referrer in repository.referrers(digest).await?.iter().take(MAX_SIGNATURES) {
        let manifest = repository.manifest(referrer).await?;
        let mut layers = manifest.iter().flat_map(|(_, it)| &it.layers).filter(is_small);
        if let Some(layer) = layers.find(|it| it.media_type.starts_with(BUNDLE)) {
            found.extend(Signature::bundled(&repository.blob(layer).await?));
        }
    }
    Ok(())
}

fn is_small(layer: &&Layer) -> bool {
    layer.size <= MAX_BYTES
}

impl Signature {
    pub fn simple(message: Vec<u8>, signature: &str) -> Option<Self> {
        let critical = serde_json::from_slice::<Value>(&message).ok()?.get_mut("critical")?.take();
        let subjects = vec![critical["image"]["docker-manifest-digest"].as_str()?.to_owned()];
        let signature = BASE64_STANDARD.decode(signature).ok()?;
        (critical["type"] == "cosign container image signature").then_some(Self {
            message,
            signature,
            subjects,
        })
    }

    pub fn bundled(bundle: &[u8]) -> Option<Self> {
        let envelope =
            serde_json::from_slice::<Value>(bundle).ok()?.get_mut("dsseEnvelope")?.take();
        let decode = |text: &Value| BASE64_STANDARD.decode(text.as_str()?).ok();
        let (form, payload) = (envelope["payloadType"].as_str()?, decode(&envelope["payload"])?);
        let statement = serde_json::from_slice::<Value>(&payload).ok()?;
        let subject = |it: &Value| Some(format!("sha256:{}", it["digest"]["sha256"].as_str()?));
        let subjects = statement["subject"].as_array()?.iter().filter_map(subject).collect();
        let message =
            [format!("DSSEv1 {} {form} {} ", form.len(), payload.len()).as_bytes(), &payload]
                .concat();
        let is_approval =
            form == "application/vnd.in-toto+json" && statement["predicateType"] == PREDICATE;
        is_approval.then_some(Self {
            message,
            signature: decode(&envelope["signatures"][0]["sig"])?,
            subjects,
        })
    }

    pub fn is_by(&self, pem: &str) -> bool {
        let Ok(key) = SubjectPublicKeyInfoDer::from_pem_slice(pem.as_bytes()) else { return false };
        let mut algorithms = tls::provider().signature_verification_algorithms.all.iter();
        RawPublicKeyEntity::try_from(&key).is_ok_and(|key| {
            algorithms.any(|it| key.verify_signature(*it, &self.message, &self.signature).is_ok())
        })
    }
}
