//! Which hosts a certificate is for, and which names an authority may vouch for.

use std::net::IpAddr;

use rustls::pki_types::ServerName;
use x509_parser::extensions::{GeneralName, GeneralSubtree, NameConstraints};

/// The common name counts for nothing.
pub fn covers(names: &[GeneralName], server: &ServerName) -> bool {
    names.iter().any(|name| match (name, server) {
        (GeneralName::DNSName(pattern), ServerName::DnsName(host)) => {
            let host = host.as_ref().trim_end_matches('.');
            match (pattern.strip_prefix("*."), host.split_once('.')) {
                (Some(wanted), Some((_, parent))) => wanted.eq_ignore_ascii_case(parent),
                _ => pattern.eq_ignore_ascii_case(host),
            }
        }
        (GeneralName::IPAddress(bytes), ServerName::IpAddress(address)) => {
            ip(bytes).map(|it| it.to_canonical()) == Some(IpAddr::from(*address).to_canonical())
        }
        _ => false,
    })
}

pub fn hosts(names: &[GeneralName]) -> Vec<String> {
    let host = |name: &GeneralName| match name {
        GeneralName::DNSName(name) => Some((*name).to_owned()),
        GeneralName::IPAddress(bytes) => Some(ip(bytes)?.to_string()),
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
    use GeneralName::{DNSName, IPAddress, RFC822Name, URI};
    matches!(name, DNSName(_) | IPAddress(_) | RFC822Name(_) | URI(_))
}

pub fn allows(constraints: &NameConstraints, name: &GeneralName) -> bool {
    let verdicts = |subtrees: &Option<Vec<GeneralSubtree>>, excludes| {
        let subtrees = subtrees.iter().flatten();
        Vec::from_iter(subtrees.filter_map(|it| is_within(name, &it.base, excludes)))
    };
    let permitted = verdicts(&constraints.permitted_subtrees, false);
    (permitted.is_empty() || permitted.contains(&true))
        && !verdicts(&constraints.excluded_subtrees, true).contains(&true)
}

/// Gives nothing if their types differ. What cannot be told is excluded, and is not permitted.
fn is_within(name: &GeneralName, subtree: &GeneralName, excludes: bool) -> Option<bool> {
    use GeneralName::{DNSName, IPAddress, RFC822Name, URI};
    let verdict = match (name, subtree) {
        (DNSName(name), DNSName(domain)) => {
            // A wildcard may stand for the very name that is excluded.
            let siblings = name.strip_prefix("*.").zip(domain.split_once('.')).filter(|_| excludes);
            let overlaps = siblings.is_some_and(|(ours, (_, its))| ours.eq_ignore_ascii_case(its));
            is_in_domain(name, domain).map(|is_in| is_in || overlaps)
        }
        (IPAddress(address), IPAddress(network)) if [8, 32].contains(&network.len()) => {
            let (network, mask) = network.split_at(network.len() / 2);
            let is_same = |((ours, its), mask): ((&u8, &u8), &u8)| ours & mask == its & mask;
            let is_in =
                address.len() == mask.len() && address.iter().zip(network).zip(mask).all(is_same);
            // An IPv4 address may be written as an IPv6 one.
            ip(address).filter(|it| *it == it.to_canonical()).map(|_| is_in)
        }
        (IPAddress(_), IPAddress(_)) => None,
        (RFC822Name(mailbox), RFC822Name(wanted)) => match wanted.contains('@') {
            true => Some(mailbox.eq_ignore_ascii_case(wanted)),
            false => mailbox.rsplit_once('@').and_then(|(_, host)| is_in_domain(host, wanted)),
        },
        (URI(uri), URI(domain)) => {
            url::Url::parse(uri).ok().and_then(|uri| is_in_domain(uri.domain()?, domain))
        }
        _ => return None,
    };
    Some(verdict.unwrap_or(excludes))
}

/// A `domain` that begins with a dot has only subdomains, and an empty one has every name.
fn is_in_domain(name: &str, domain: &str) -> Option<bool> {
    let (name, domain) = (name.to_ascii_lowercase(), domain.to_ascii_lowercase());
    let is_in = name.strip_suffix(&domain).is_some_and(|rest| {
        domain.is_empty() || domain.starts_with('.') || rest.is_empty() || rest.ends_with('.')
    });
    name.split('.').all(|label| !label.is_empty()).then_some(is_in)
}

#[cfg(test)]
mod tests {
    use GeneralName::{DNSName, IPAddress, RFC822Name, URI};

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
