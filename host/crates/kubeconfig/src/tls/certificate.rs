//! What verification needs of an X.509 certificate.

use std::collections::HashSet;

use x509_parser::extensions::{
    BasicConstraints, GeneralName, NameConstraints, ParsedExtension as Parsed, X509Extension,
};
use x509_parser::prelude::{FromDer, X509Certificate, X509Version};

use super::names;
use super::signature::{ALGORITHMS, BITS, PublicKey, SEQUENCE, fields};

/// Under 2.5.29: key usage, alternative names, basic and name constraints, revocation lists,
/// policies, their mappings and constraints, extended key usage, and the limit on `anyPolicy`.
const VERIFIED: [u8; 10] = [15, 17, 19, 30, 31, 32, 33, 36, 37, 54];
const ANY_POLICY: &[u8] = &[0x55, 29, 32, 0];

pub struct Certificate<'a> {
    pub der: &'a [u8],
    pub parsed: X509Certificate<'a>,
    pub key: PublicKey<'a>,
    pub basic_constraints: Option<BasicConstraints>,
    pub names: Vec<GeneralName<'a>>,
    pub name_constraints: Option<NameConstraints<'a>>,
    /// Its key usage has the signing of certificates, or it has none.
    has_signing_usage: bool,
    /// Its extended key usage has servers, or it has none.
    pub has_server_usage: bool,
    /// It has a critical extension that Go does not know.
    pub has_unknown_demand: bool,
    /// It makes demands of the policies below it.
    pub constrains_policies: bool,
}

impl<'a> Certificate<'a> {
    /// Gives nothing for one that Go does not parse.
    pub fn parse(der: &'a [u8]) -> Option<Self> {
        let ([], parsed) = X509Certificate::from_der(der).ok()? else { return None };
        let is_sound = parsed.version.0 <= X509Version::V3.0
            && parsed.raw_serial().first().is_some_and(|first| first & 0x80 == 0)
            && parsed.signature == parsed.signature_algorithm
            && parsed.extensions_map().is_ok();
        let mut certificate = Self {
            der,
            key: PublicKey::parse(parsed.tbs_certificate.subject_pki.raw).filter(|_| is_sound)?,
            basic_constraints: None,
            names: Vec::new(),
            name_constraints: None,
            has_signing_usage: true,
            has_server_usage: true,
            has_unknown_demand: false,
            constrains_policies: false,
            parsed: parsed.clone(),
        };
        for extension in parsed.tbs_certificate.extensions() {
            // Earlier versions have no extensions.
            if parsed.version == X509Version::V3 {
                let is_known = certificate.take(extension)?;
                certificate.has_unknown_demand |= extension.critical && !is_known;
            }
        }
        Some(certificate)
    }

    /// Says whether the extension is understood, and gives nothing if it is malformed.
    fn take(&mut self, extension: &X509Extension<'a>) -> Option<bool> {
        match extension.parsed_extension() {
            Parsed::BasicConstraints(it) => self.basic_constraints = Some(it.clone()),
            Parsed::SubjectAlternativeName(it) => {
                self.names = it.general_names.clone();
                let is_known = self.names.iter().any(names::is_known);
                return self.names.iter().all(names::is_well_formed).then_some(is_known);
            }
            Parsed::KeyUsage(it) => self.has_signing_usage = it.flags == 0 || it.key_cert_sign(),
            Parsed::ExtendedKeyUsage(it) => {
                let is_empty = fields(extension.value, []).is_some();
                self.has_server_usage = it.any || it.server_auth || is_empty;
            }
            Parsed::NameConstraints(it) => {
                // The parser leaves out a list that it cannot read.
                match (&it.permitted_subtrees, &it.excluded_subtrees) {
                    (Some(_), None) => _ = fields(extension.value, [0xa0])?,
                    (None, _) => {
                        _ = fields(extension.value, [0xa1]).and(it.excluded_subtrees.as_ref())?
                    }
                    (Some(_), Some(_)) => {}
                }
                self.name_constraints = Some(it.clone());
                let subtrees = it.permitted_subtrees.iter().chain(&it.excluded_subtrees).flatten();
                let mut bases = subtrees.map(|subtree| &subtree.base);
                return bases.clone().all(names::is_constraint).then(|| bases.all(names::is_known));
            }
            Parsed::PolicyConstraints(it) => {
                self.constrains_policies |= it.require_explicit_policy.is_some();
            }
            Parsed::PolicyMappings(it) => {
                let mut policies = it.mappings.iter().flat_map(|mapping| {
                    [&mapping.issuer_domain_policy, &mapping.subject_domain_policy]
                });
                self.constrains_policies |= policies.any(|it| it.as_bytes() == ANY_POLICY);
            }
            Parsed::CertificatePolicies(policies) => {
                let distinct = HashSet::<_>::from_iter(policies.iter().map(|it| &it.policy_id));
                return (distinct.len() == policies.len()).then_some(true);
            }
            Parsed::InhibitAnyPolicy(_) | Parsed::CRLDistributionPoints(_) => {}
            _ => {
                let oid = extension.oid.as_bytes();
                let is_needed = matches!(oid, [0x55, 29, last] if VERIFIED.contains(last));
                return (!is_needed).then_some(false);
            }
        }
        Some(true)
    }

    /// A root of version 1 cannot say that it is an authority.
    pub fn may_sign(&self) -> bool {
        let is_old = self.parsed.version != X509Version::V3;
        self.has_signing_usage && self.basic_constraints.as_ref().map_or(is_old, |it| it.ca)
    }

    pub fn is_signed_by(&self, issuer: &Self) -> bool {
        let Some([_, algorithm, [0, signature @ ..]]) =
            fields(self.der, [SEQUENCE, SEQUENCE, BITS])
        else {
            return false;
        };
        let algorithms = ALGORITHMS.all.iter().filter(|it| *it.signature_alg_id() == *algorithm);
        issuer.key.has_signed(self.parsed.tbs_certificate.as_ref(), signature, algorithms)
    }
}
