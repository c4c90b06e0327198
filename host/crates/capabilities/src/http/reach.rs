//! Which names and addresses a plugin's grants let it reach.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;

use berth_model::settings::HttpGrant;
use url::{Host, Url};

/// Metadata services that clouds keep outside the link-local networks.
const METADATA: [IpAddr; 3] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

/// A URL's host and port, which some grant covers.
pub struct Destination<'a> {
    pub host: Host<&'a str>,
    pub port: u16,
    /// Of the first covering grant that has one.
    pub ca: Option<&'a Path>,
    grants: &'a [HttpGrant],
}

impl<'a> Destination<'a> {
    /// A name needs a grant of its own, whatever its address: even a look-up carries data out.
    pub fn granted(grants: &'a [HttpGrant], url: &'a Url) -> Option<Self> {
        let (host, port) = (url.host()?, url.port_or_known_default()?);
        let covers = |grant: &&HttpGrant| match host {
            Host::Domain(name) => grant.covers_name(name, port),
            Host::Ipv4(address) => grant.covers_address(address.into(), port),
            Host::Ipv6(address) => grant.covers_address(address.into(), port),
        };
        grants.iter().find(covers)?;
        let ca = grants.iter().filter(covers).find_map(|grant| grant.ca.as_deref());
        Some(Self { host, port, ca, grants })
    }

    /// Whether its name may lead to `address`. Whoever runs a name's zone decides where it leads.
    pub fn admits(&self, address: SocketAddr) -> bool {
        !is_local(address.ip())
            || self.grants.iter().any(|grant| grant.covers_address(address.ip(), address.port()))
    }
}

/// Whether `address` belongs to this machine or its link, where services trust whoever calls.
fn is_local(address: IpAddr) -> bool {
    let address = address.to_canonical();
    METADATA.contains(&address)
        || address.is_multicast()
        || match address {
            IpAddr::V4(v4) => {
                v4.is_loopback() || v4.is_link_local() || v4.is_broadcast() || v4.octets()[0] == 0
            }
            IpAddr::V6(v6) => match v6.segments() {
                // `::1`, `::`, and the forms that end in an IPv4 address, NAT64's included.
                [0, 0, 0, 0, 0, 0, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
                    is_local(Ipv4Addr::from_bits(v6.to_bits() as u32).into())
                }
                _ => v6.is_unicast_link_local(),
            },
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grants(texts: &[&str]) -> Vec<HttpGrant> {
        texts.iter().map(|text| text.parse().unwrap()).collect()
    }

    fn admits(granted: &[&str], address: &str) -> bool {
        let (grants, url) = (grants(granted), "https://a.example".parse().unwrap());
        let address = SocketAddr::new(address.parse().unwrap(), 443);
        Destination::granted(&grants, &url).unwrap().admits(address)
    }

    #[test]
    fn a_url_is_judged_by_the_host_and_port_that_it_really_names() {
        let grants = grants(&["a.example:443", "192.0.2.0/24"]);
        for (url, granted) in [
            ("https://A.example./x", true),
            ("http://a.example", false),
            ("https://a.example@b.example", false),
            ("https://b.example\\@a.example", false),
            ("https://b.example#a.example", false),
            ("https://a.example.b.example", false),
            ("http://192.0.2.1:9", true),
            ("http://0xc0000201", true),
            ("http://[::ffff:192.0.2.1]", true),
            ("http://192.0.2.1.b.example", false),
            ("http://2130706433", false),
        ] {
            let url = url.parse().unwrap();
            assert_eq!(Destination::granted(&grants, &url).is_some(), granted, "{url}");
        }
    }

    #[test]
    fn a_name_does_not_lead_to_this_machine_or_its_link() {
        let local = "127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 169.254.7.7 224.0.0.1 255.255.255.255 \
                     ::1 :: fe80::1 ff02::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::169.254.7.7 \
                     100.100.100.200 fd00:ec2::254";
        for address in local.split(' ') {
            assert!(!admits(&["a.example"], address), "{address}");
        }
        for address in ["192.0.2.1", "10.96.0.9", "2001:db8::1", "fd00::1", "64:ff9b::192.0.2.1"] {
            assert!(admits(&["a.example"], address), "{address}");
        }
    }

    #[test]
    fn an_address_grant_opens_only_its_own_addresses_and_port() {
        assert!(admits(&["a.example", "127.0.0.1:443"], "127.0.0.1"));
        assert!(!admits(&["a.example", "127.0.0.1:444"], "127.0.0.1"));
        assert!(!admits(&["a.example", "127.0.0.1"], "127.0.0.2"));
    }
}
