//! Finding a chain from a server's certificate to a trusted one, by the rules of `crypto/x509`.

use berth_model::text;
use jiff::Timestamp;
use rustls::pki_types::ServerName;

use super::certificate::Certificate;
use super::names;

/// A server cannot make us check more signatures than this.
const MAX_SIGNATURES: usize = 100;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the server sent a certificate that cannot be parsed")]
    Malformed,
    #[error("the server's certificate is of an unknown authority; check certificate-authority")]
    UnknownAuthority,
    #[error(
        "the server's certificate is not for {wanted}, but for [{}]; mend server, or set tls-server-name",
        text::printable(&text::some_of(hosts, hosts.len()))
    )]
    OtherHost { wanted: String, hosts: Vec<String> },
    #[error("the certificate {:?} {cause}", text::clip(subject, 200))]
    Invalid { subject: String, cause: String },
}

fn invalid(certificate: &Certificate, cause: impl Into<String>) -> Refusal {
    Refusal::Invalid { subject: certificate.parsed.subject().to_string(), cause: cause.into() }
}

pub struct Search<'a> {
    pub roots: &'a [Certificate<'a>],
    pub intermediates: &'a [Certificate<'a>],
    /// In seconds since 1970.
    pub now: i64,
}

impl<'a> Search<'a> {
    pub fn verify(&self, leaf: &'a Certificate<'a>, server: &ServerName) -> Result<(), Refusal> {
        self.check(leaf, &[])?;
        // A certificate that is trusted itself needs no authority.
        if self.roots.iter().all(|root| root.der != leaf.der) {
            self.climb(&[leaf], &mut 0)?;
        }
        names::covers(&leaf.names, server).then_some(()).ok_or_else(|| Refusal::OtherHost {
            wanted: server.to_str().into(),
            hosts: names::hosts(&leaf.names),
        })
    }

    /// `chain` begins with the server's own certificate.
    fn climb(&self, chain: &[&'a Certificate<'a>], signatures: &mut usize) -> Result<(), Refusal> {
        let child = chain[chain.len() - 1];
        if child.constrains_policies {
            return Err(invalid(child, "constrains certificate policies, which is not supported"));
        }
        let roots = self.roots.iter().map(|it| (it, true));
        let mut refusal = Refusal::UnknownAuthority;
        for (parent, is_root) in roots.chain(self.intermediates.iter().map(|it| (it, false))) {
            if parent.parsed.subject().as_raw() != child.parsed.issuer().as_raw()
                || chain.iter().any(|it| is_same(it, parent))
            {
                continue;
            }
            *signatures += 1;
            if *signatures > MAX_SIGNATURES {
                break;
            }
            let outcome = if !child.is_signed_by(parent) {
                Err(invalid(
                    child,
                    "has no good signature of its authority, or one with SHA-1 or MD5; check \
                     certificate-authority",
                ))
            } else if !parent.may_sign() || !is_root && parent.basic_constraints.is_none() {
                Err(invalid(parent, "may not sign certificates"))
            } else {
                self.check(parent, chain).and_then(|()| match is_root {
                    true => Ok(()),
                    false => self.climb(&[chain, &[parent]].concat(), signatures),
                })
            };
            match outcome {
                Ok(()) => return Ok(()),
                Err(first) if refusal == Refusal::UnknownAuthority => refusal = first,
                Err(_) => {}
            }
        }
        Err(refusal)
    }

    /// Whether `certificate` is good above the chain `below`. A root is held to the same rules.
    fn check(&self, certificate: &Certificate, below: &[&Certificate]) -> Result<(), Refusal> {
        let validity = certificate.parsed.validity();
        let (from, until) = (validity.not_before.timestamp(), validity.not_after.timestamp());
        let time = |seconds| Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX);
        let depth = certificate.basic_constraints.as_ref().and_then(|it| it.path_len_constraint);
        let forbidden = certificate.name_constraints.as_ref().and_then(|constraints| {
            below.iter().flat_map(|it| &it.names).find(|name| !names::allows(constraints, name))
        });
        let cause = if self.now < from {
            format!("is not valid before {}; check the clocks", time(from))
        } else if self.now > until {
            format!("expired at {}", time(until))
        } else if certificate.has_unknown_demand {
            "has an unknown critical extension".into()
        } else if !certificate.has_server_usage {
            "is not for servers, by its extended key usage".into()
        } else if depth.is_some_and(|depth| below.len().saturating_sub(1) > depth as usize) {
            "has more authorities below it than it allows".into()
        } else if let Some(name) = forbidden {
            format!("may not vouch for {}", text::printable(&text::clip(&name.to_string(), 200)))
        } else {
            return Ok(());
        };
        Err(invalid(certificate, cause))
    }
}

fn is_same(one: &Certificate, other: &Certificate) -> bool {
    one.parsed.subject().as_raw() == other.parsed.subject().as_raw()
        && one.key == other.key
        && one.names == other.names
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

    use super::*;

    fn authority(name: &str) -> CertificateParams {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
    }

    fn leaf(issuer: &Issuer<&KeyPair>) -> Vec<u8> {
        let params = CertificateParams::new(["api.example".into()]).unwrap();
        params.signed_by(&KeyPair::generate().unwrap(), issuer).unwrap().der().to_vec()
    }

    fn verify(root: &[u8], sent: &[Vec<u8>]) -> Result<(), Refusal> {
        let sent: Option<Vec<_>> = sent.iter().map(|der| Certificate::parse(der)).collect();
        let (sent, roots) = (sent.ok_or(Refusal::Malformed)?, [Certificate::parse(root).unwrap()]);
        let search = Search { roots: &roots, intermediates: &sent[1..], now: 1_800_000_000 };
        search.verify(&sent[0], &"api.example".try_into().unwrap())
    }

    #[test]
    fn a_chain_with_any_bit_changed_is_refused_without_a_panic() {
        let [root_key, key] = [(); 2].map(|()| KeyPair::generate().unwrap());
        let root = authority("root").self_signed(&root_key).unwrap();
        let middle =
            authority("middle").signed_by(&key, &Issuer::new(authority("root"), &root_key));
        let sent = [leaf(&Issuer::new(authority("middle"), &key)), middle.unwrap().der().to_vec()];
        assert_eq!(verify(root.der(), &sent), Ok(()));
        for which in 0..2 {
            for bit in 0..8 * sent[which].len() {
                let mut changed = sent.clone();
                changed[which][bit / 8] ^= 1 << (bit % 8);
                assert!(verify(root.der(), &changed).is_err(), "bit {bit} of {which}");
            }
        }
    }

    #[test]
    fn a_maze_of_authorities_is_given_up() {
        let key = KeyPair::generate().unwrap();
        let issuer = Issuer::new(authority("maze"), &key);
        let twin = |number| {
            let mut params = authority("maze");
            let name = format!("n{number}").try_into().unwrap();
            params.subject_alt_names.push(rcgen::SanType::DnsName(name));
            params.signed_by(&key, &issuer).unwrap().der().to_vec()
        };
        let sent = Vec::from_iter([leaf(&issuer)].into_iter().chain((0..40).map(twin)));
        let root = authority("root").self_signed(&key).unwrap();
        assert_eq!(verify(root.der(), &sent), Err(Refusal::UnknownAuthority));
    }
}
