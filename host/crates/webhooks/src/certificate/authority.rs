//! The host's own certificate authority.
//!
//! A new one is also signed by the one before it. So its certificates are good at once for an API
//! server that knows only the old one, and a rotation needs no agreement among replicas.

use std::collections::BTreeMap;

use berth_system::tls::provider;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use sha2::{Digest, Sha256};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);
const RENEWAL: SignedDuration = SignedDuration::from_hours(240 * 24);
/// How long the authorities before it stay trusted.
const OVERLAP: SignedDuration = SignedDuration::from_hours(1);
/// The most that are trusted at once, however quickly they follow each other.
const MAX_TRUSTED: usize = 8;
const END: &str = "-----END CERTIFICATE-----\n";

/// Its texts are PEM.
#[derive(Clone, PartialEq)]
pub struct Authority {
    key: String,
    pub issued: Timestamp,
    /// Its own certificate, and then those of the authorities before it.
    pub trusted: String,
    /// Each of those but the oldest, as signed by the one before.
    links: String,
}

impl Authority {
    pub fn new(before: Option<&Self>, now: Timestamp) -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate()?;
        let own = params(&key, now);
        let (mut trusted, mut links) = (own.self_signed(&key)?.pem(), String::new());
        if let Some(before) = before {
            links = own.signed_by(&key, &before.issuer()?)?.pem();
            links.extend(before.links.split_inclusive(END).take(MAX_TRUSTED - 2));
            trusted.extend(before.trusted.split_inclusive(END).take(MAX_TRUSTED - 1));
        }
        Ok(Self { key: key.serialize_pem(), issued: now, trusted, links })
    }

    /// From the data of its Secret. None unless all of it is usable.
    pub fn read(data: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let (key, trusted, links) =
            (data("ca.key")?, data("ca.crt")?, data("links.crt").unwrap_or_default());
        let issued = data("issued")?.trim().parse::<Timestamp>().ok();
        let issued = issued.filter(|it| (0..100_000_000_000).contains(&it.as_second()))?;
        let (own, private) =
            (certificates(&trusted)?, PrivateKeyDer::from_pem_slice(key.as_bytes()).ok()?);
        CertifiedKey::from_der(own, private, &provider()).ok()?;
        certificates(&links).zip(KeyPair::from_pem(&key).ok())?;
        Some(Self { key, issued, trusted, links })
    }

    pub fn data(&self) -> BTreeMap<&str, String> {
        let Self { key, issued, trusted, links } = self.clone();
        [("ca.key", key), ("ca.crt", trusted), ("links.crt", links), ("issued", issued.to_string())]
            .into()
    }

    pub fn certificate(&self) -> &str {
        self.trusted.split_inclusive(END).next().unwrap_or_default()
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        now.duration_since(self.issued) > RENEWAL
    }

    /// The same without those before it, once every replica has had time to leave them.
    pub fn alone(&self, now: Timestamp) -> Option<Self> {
        let is_over =
            self.certificate() != self.trusted && now.duration_since(self.issued) > OVERLAP;
        is_over.then(|| Self {
            trusted: self.certificate().to_owned(),
            links: String::new(),
            ..self.clone()
        })
    }

    /// A server's certificate for `names`, with a new key that never leaves the process.
    pub fn issue(
        &self,
        names: &[String],
    ) -> Result<CertifiedKey, Box<dyn std::error::Error + Send + Sync>> {
        let (key, mut leaf) =
            (KeyPair::generate()?, dated(CertificateParams::new(names)?, "berth", self.issued));
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let mut chain = vec![leaf.signed_by(&key, &self.issuer()?)?.der().clone()];
        chain.extend(certificates(&self.links).unwrap_or_default());
        Ok(CertifiedKey::from_der(
            chain,
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            &provider(),
        )?)
    }

    fn issuer(&self) -> Result<Issuer<'static, KeyPair>, rcgen::Error> {
        let key = KeyPair::from_pem(&self.key)?;
        Ok(Issuer::new(params(&key, self.issued), key))
    }
}

/// Its name follows from its key, so signing needs no certificate to be parsed.
fn params(key: &KeyPair, issued: Timestamp) -> CertificateParams {
    let name =
        format!("berth-webhooks-{}", hex::encode(&Sha256::digest(key.public_key_raw())[..8]));
    let mut params = dated(CertificateParams::default(), &name, issued);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    params
}

fn dated(mut params: CertificateParams, name: &str, issued: Timestamp) -> CertificateParams {
    let midnight = |time: Timestamp| {
        let date = jiff::tz::Offset::UTC.to_datetime(time).date();
        rcgen::date_time_ymd(date.year().into(), date.month() as u8, date.day() as u8)
    };
    // A day early, for clocks that are behind.
    (params.not_before, params.not_after) = (midnight(issued - DAY), midnight(issued + LIFETIME));
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn certificates(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().ok()
}

#[cfg(test)]
mod tests {
    use rustls::pki_types::UnixTime;

    use super::*;

    fn accepts(trusted: &str, served_by: &Authority) -> bool {
        let (chain, roots) =
            (served_by.issue(&["a.b.svc".into()]).unwrap().cert, certificates(trusted).unwrap());
        let anchors =
            Vec::from_iter(roots.iter().map(|it| webpki::anchor_from_trusted_cert(it).unwrap()));
        let (algorithms, usage) =
            (provider().signature_verification_algorithms.all, webpki::KeyUsage::server_auth());
        let leaf = webpki::EndEntityCert::try_from(&chain[0]).unwrap();
        leaf.verify_for_usage(algorithms, &anchors, &chain[1..], UnixTime::now(), usage, None, None)
            .is_ok()
    }

    #[test]
    fn any_replica_is_trusted_by_any_bundle_until_the_overlap_ends() {
        let now = Timestamp::now();
        let mut all = vec![Authority::new(None, now).unwrap()];
        for _ in 0..3 {
            all.push(Authority::new(all.last(), now).unwrap());
        }
        assert!(
            all.iter().all(|bundle| all.iter().all(|replica| accepts(&bundle.trusted, replica)))
        );
        assert!(!accepts(&all[0].trusted, &Authority::new(None, now).unwrap()));

        assert!(all[3].alone(now).is_none());
        let alone = all[3].alone(now + DAY).unwrap();
        assert!(accepts(&alone.trusted, &all[3]) && accepts(&all[3].trusted, &alone));
        assert!(!accepts(&alone.trusted, &all[2]) && alone.alone(now + DAY).is_none());
    }

    #[test]
    fn it_reads_back_unless_a_part_is_spoiled() {
        let [own, other] = [(); 2].map(|()| Authority::new(None, Timestamp::now()).unwrap());
        let with = |field, value: &str| {
            Authority::read(
                |it| if it == field { Some(value.into()) } else { own.data().remove(it) },
            )
        };
        assert!(with("", "").is_some_and(|it| it == own));
        for (field, value) in [
            ("ca.key", &*other.key),
            ("ca.crt", ""),
            ("issued", "soon"),
            ("issued", "9999-06-01T00:00:00Z"),
        ] {
            assert!(with(field, value).is_none(), "{field}");
        }
    }
}
