//! Which hosts a certificate is for, and which names an authority may vouch for.

use std::net::IpAddr;

use rustls::pki_types::ServerName;
use x509_parser::extensions::GeneralName::{DNSName, IPAddress, Invalid, RFC822Name, URI};
use x509_parser::extensions::{GeneralName, GeneralSubtree, NameConstraints};

/// The common name counts for nothing.
pub fn covers(names: &[GeneralName], server: &ServerName) -> bool {
    names.iter().any(|name| match (name, server) {
        (DNSName(pattern), ServerName::DnsName(host)) => {
            let host = host.as_ref().trim_end_matches('.');
            match (pattern.strip_prefix("*."), host.split_once('.')) {
                (Some(wanted), Some((_, parent))) => wanted.eq_ignore_ascii_case(parent),
                _ => pattern.eq_ignore_ascii_case(host),
            }
        }
        (IPAddress(bytes), ServerName::IpAddress(address)) => {
            ip(bytes).map(|it| it.to_canonical()) == Some(IpAddr::from(*address).to_canonical())
        }
        _ => false,
    })
}

pub fn hosts(names: &[GeneralName]) -> Vec<String> {
    let host = |name: &GeneralName| match name {
        DNSName(name) => Some((*name).to_owned()),
        IPAddress(bytes) => Some(ip(bytes)?.to_string()),
        _ => None,
    };
    names.iter().filter_map(host).collect()
}

fn ip(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

/// Whether constraints on this type of name are enforced.
pub fn is_known(name: &GeneralName) -> bool {
    matches!(name, DNSName(_) | IPAddress(_) | RFC822Name(_) | URI(_))
}

/// Whether Go parses a certificate that has this alternative name.
pub fn is_well_formed(name: &GeneralName) -> bool {
    match name {
        DNSName(text) | RFC822Name(text) => text.is_ascii(),
        URI(uri) => {
            let has_host = uri.contains("://") && !uri.contains(":///");
            uri.is_ascii() && (!has_host || host_of(uri).is_some_and(|host| is_domain(&host)))
        }
        IPAddress(bytes) => ip(bytes).is_some(),
        Invalid(..) => false,
        _ => true,
    }
}

/// Whether Go parses a certificate that has this constraint. A malformed one would match nothing.
pub fn is_constraint(base: &GeneralName) -> bool {
    let is_parent = |it: &str| it.is_empty() || is_domain(it.strip_prefix('.').unwrap_or(it));
    match base {
        DNSName(domain) => is_parent(domain),
        URI(domain) => is_parent(domain) && domain.parse::<IpAddr>().is_err(),
        RFC822Name(text) if text.contains('@') => mailbox(text).is_some(),
        RFC822Name(domain) => is_parent(domain),
        IPAddress(bytes) => {
            let mask = ip(&bytes[bytes.len() / 2..]).filter(|_| bytes.len() % 2 == 0);
            mask.is_some_and(|mask| ipnet::ip_mask_to_prefix(mask).is_ok())
        }
        Invalid(..) => false,
        _ => true,
    }
}

fn is_domain(text: &str) -> bool {
    text.split('.').all(|label| !label.is_empty() && label.bytes().all(|it| it.is_ascii_graphic()))
}

fn mailbox(text: &str) -> Option<(&str, &str)> {
    text.split_once('@').filter(|(user, host)| is_domain(user) && is_domain(host))
}

fn host_of(uri: &str) -> Option<String> {
    url::Url::parse(uri).ok()?.host_str().map(Into::into)
}

/// The domain by which a name is judged, if it has one. An address needs none.
fn domain_of(name: &GeneralName) -> Option<String> {
    let domain = match name {
        DNSName(name) => (*name).into(),
        RFC822Name(text) => mailbox(text)?.1.into(),
        URI(uri) => {
            host_of(uri).filter(|it| !it.starts_with('[') && it.parse::<IpAddr>().is_err())?
        }
        _ => return Some(String::new()),
    };
    is_domain(&domain).then(|| domain.to_ascii_lowercase())
}

/// A name that cannot be judged is not allowed.
pub fn allows(constraints: &NameConstraints, name: &GeneralName) -> bool {
    let has_own_type = |base: &GeneralSubtree| matches!((name, &base.base), (URI(_), URI(_)));
    let mut all =
        constraints.permitted_subtrees.iter().chain(&constraints.excluded_subtrees).flatten();
    let Some(domain) = domain_of(name) else {
        // A URI need not have a host, unless URIs are constrained.
        return matches!(name, URI(_)) && !all.any(has_own_type);
    };
    let verdicts = |subtrees: &Option<Vec<GeneralSubtree>>, excludes| {
        let subtrees = subtrees.iter().flatten();
        Vec::from_iter(subtrees.filter_map(|it| is_within(name, &domain, &it.base, excludes)))
    };
    let permitted = verdicts(&constraints.permitted_subtrees, false);
    (permitted.is_empty() || permitted.contains(&true))
        && !verdicts(&constraints.excluded_subtrees, true).contains(&true)
}

/// Gives nothing if their types differ. `domain` is that of `name`.
fn is_within(name: &GeneralName, domain: &str, base: &GeneralName, excludes: bool) -> Option<bool> {
    Some(match (name, base) {
        (DNSName(_), DNSName(parent)) => {
            // A wildcard may stand for the very name that is excluded.
            let siblings =
                domain.strip_prefix("*.").zip(parent.split_once('.')).filter(|_| excludes);
            let overlaps = siblings.is_some_and(|(ours, (_, its))| ours.eq_ignore_ascii_case(its));
            overlaps || is_in_domain(domain, parent)
        }
        // An IPv4 address that is written as an IPv6 one must not slip past.
        (IPAddress(bytes), IPAddress(_)) if ip(bytes).is_none_or(|it| it != it.to_canonical()) => {
            excludes
        }
        (IPAddress(address), IPAddress(network)) => {
            let (network, mask) = network.split_at(network.len() / 2);
            let is_same = |((ours, its), mask): ((&u8, &u8), &u8)| ours & mask == its & mask;
            address.len() == mask.len() && address.iter().zip(network).zip(mask).all(is_same)
        }
        (RFC822Name(ours), RFC822Name(wanted)) => match (mailbox(ours), mailbox(wanted)) {
            (Some(ours), Some(wanted)) => {
                ours.0 == wanted.0 && domain.eq_ignore_ascii_case(wanted.1)
            }
            _ => is_in_domain(domain, wanted),
        },
        (URI(_), URI(parent)) => is_in_domain(domain, parent),
        _ => return None,
    })
}

/// A `parent` that begins with a dot has only subdomains, and an empty one has every name.
fn is_in_domain(domain: &str, parent: &str) -> bool {
    domain.strip_suffix(&parent.to_ascii_lowercase()).is_some_and(|rest| {
        parent.is_empty() || parent.starts_with('.') || rest.is_empty() || rest.ends_with('.')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_stands_for_one_whole_label() {
        for (name, host, expected) in [
            (DNSName("API.corp.com"), "api.corp.com.", true),
            (DNSName("*.corp.com"), "api.corp.com", true),
            (DNSName("*.corp.com"), "corp.com", false),
            (DNSName("*.corp.com"), "a.b.corp.com", false),
            (DNSName("a*.corp.com"), "api.corp.com", false),
            (DNSName("*"), "api", false),
            (DNSName("10.0.0.1"), "10.0.0.1", false),
            (IPAddress(&[10, 0, 0, 1]), "::ffff:10.0.0.1", true),
            (IPAddress(&[10, 0, 0, 1]), "10.0.0.2", false),
        ] {
            assert_eq!(covers(&[name], &host.try_into().unwrap()), expected, "{host}");
        }
    }

    #[test]
    fn a_constraint_permits_or_excludes_names_of_its_own_type() {
        let network = IPAddress(&[10, 0, 0, 0, 255, 0, 0, 0]);
        for (base, name, if_permitted, if_excluded) in [
            (DNSName("corp.com"), DNSName("Corp.com"), true, false),
            (DNSName("corp.com"), DNSName("*.a.corp.com"), true, false),
            (DNSName("corp.com"), DNSName("notcorp.com"), false, true),
            (DNSName(".corp.com"), DNSName("corp.com"), false, true),
            (DNSName("api.corp.com"), DNSName("*.corp.com"), false, false),
            (DNSName("corp.com"), DNSName("corp.com."), false, false),
            (DNSName("corp.com"), IPAddress(&[10, 0, 0, 1]), true, true),
            (network.clone(), IPAddress(&[10, 9, 9, 9]), true, false),
            (network, IPAddress(&[11, 0, 0, 1]), false, true),
            (RFC822Name("corp.com"), RFC822Name("a@b.corp.com"), true, false),
            (URI("corp.com"), URI("spiffe://other.com/a"), false, true),
        ] {
            let list = Some(vec![GeneralSubtree { base }]);
            let permits =
                NameConstraints { permitted_subtrees: list.clone(), excluded_subtrees: None };
            let excludes = NameConstraints { permitted_subtrees: None, excluded_subtrees: list };
            let verdicts = (allows(&permits, &name), allows(&excludes, &name));
            assert_eq!(verdicts, (if_permitted, if_excluded), "{name} and {permits:?}");
        }
    }
}
