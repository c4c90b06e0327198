//! Grants for outbound HTTP.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use ipnet::IpNet;

use crate::name::is_dns_subdomain;

/// A destination that a plugin may call. It displays as it is written, without the CA.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpGrant {
    pub host: HostPattern,
    /// `None` means every port.
    pub port: Option<u16>,
    /// A PEM file with the certificates to trust for this destination.
    pub ca: Option<PathBuf>,
}

/// The hosts of a grant. Names are in lower case, without a final dot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostPattern {
    Name(String),
    /// `*.name`: every name below this one, at any depth, but not the name itself.
    Subdomains(String),
    /// A CIDR, or one address as a network of its own.
    Network(IpNet),
}

/// Why a grant was refused. It never repeats the text, which may be a URL with a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("expected a name, *.name, an IP address or a CIDR, with an optional :port")]
    Host,
    #[error("expected a host, not a URL; leave out the scheme, the user and the path")]
    Url,
    #[error("the port must be from 1 to 65535")]
    Port,
    #[error("the address has bits outside the prefix; write {0}, or leave out the prefix")]
    HostBits(IpNet),
}

impl HttpGrant {
    /// Whether the grant names this host. A grant for a network names none.
    pub fn covers_name(&self, name: &str, port: u16) -> bool {
        let name = normalise(name);
        self.covers_port(port)
            && match &self.host {
                HostPattern::Name(granted) => name == *granted,
                HostPattern::Subdomains(parent) => name
                    .strip_suffix(parent)
                    .is_some_and(|front| front.len() > 1 && front.ends_with('.')),
                HostPattern::Network(_) => false,
            }
    }

    /// Whether the grant is for a network with this address. An IPv4-mapped address counts as IPv4.
    pub fn covers_address(&self, address: IpAddr, port: u16) -> bool {
        self.covers_port(port)
            && matches!(self.host, HostPattern::Network(it) if it.contains(&address.to_canonical()))
    }

    fn covers_port(&self, port: u16) -> bool {
        self.port.is_none_or(|granted| granted == port)
    }
}

impl FromStr for HttpGrant {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.contains("://") || text.contains('@') {
            return Err(Error::Url);
        }
        // An IPv6 address has colons of its own, so it needs brackets to take a port.
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                (host, Some(port.parse().ok().filter(|port| *port > 0).ok_or(Error::Port)?))
            }
            _ => (text, None),
        };
        Ok(Self { host: host.parse()?, port, ca: None })
    }
}

impl FromStr for HostPattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bare = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(text);
        if let Ok(address) = bare.parse::<IpAddr>() {
            return Ok(Self::Network(address.to_canonical().into()));
        }
        if let Ok(network) = bare.parse::<IpNet>() {
            return match network.trunc() {
                exact if exact == network => Ok(Self::Network(network)),
                wider => Err(Error::HostBits(wider)),
            };
        }
        let text = normalise(text);
        let parent = text.strip_prefix("*.");
        let name = parent.unwrap_or(&text);
        // URL parsers take a name that ends in a number for an address.
        let last = name.rsplit('.').next().unwrap_or(name);
        if !is_dns_subdomain(name) || last.starts_with(|c: char| c.is_ascii_digit()) {
            return Err(Error::Host);
        }
        Ok(if parent.is_some() { Self::Subdomains(name.into()) } else { Self::Name(name.into()) })
    }
}

impl fmt::Display for HttpGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match &self.host {
            HostPattern::Name(name) => name.clone(),
            HostPattern::Subdomains(parent) => format!("*.{parent}"),
            HostPattern::Network(it) if *it == it.addr().into() => it.addr().to_string(),
            HostPattern::Network(network) => network.to_string(),
        };
        match self.port {
            None => f.write_str(&host),
            Some(port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Some(port) => write!(f, "{host}:{port}"),
        }
    }
}

fn normalise(name: &str) -> String {
    name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grant(text: &str) -> HttpGrant {
        text.parse().unwrap()
    }

    #[test]
    fn every_form_displays_as_it_is_written() {
        for text in [
            "vault",
            "api.example.com:8443",
            "*.example.com",
            "192.0.2.7",
            "192.0.2.0/24:443",
            "2001:db8::1",
            "[2001:db8::1]:443",
            "[2001:db8::/32]:443",
        ] {
            assert_eq!(grant(text).to_string(), text);
        }
        assert_eq!(grant("API.Example.com."), grant("api.example.com"));
    }

    #[test]
    fn a_doubtful_grant_is_refused() {
        for text in ["", "*", "a.*.com", "*example.com", "a.com/x", "192.0.2.256", "0x7f", "[a]"] {
            assert_eq!(text.parse::<HttpGrant>(), Err(Error::Host), "{text}");
        }
        for text in ["a.com:", "a.com:0", "a.com:65536", "a.com:https"] {
            assert_eq!(text.parse::<HttpGrant>(), Err(Error::Port), "{text}");
        }
        assert_eq!("https://a.com".parse::<HttpGrant>(), Err(Error::Url));
        let wider = "192.0.2.0/24".parse().unwrap();
        assert_eq!("192.0.2.7/24".parse::<HttpGrant>(), Err(Error::HostBits(wider)));
    }

    #[test]
    fn a_wildcard_covers_only_names_below_it() {
        let below = grant("*.example.com:443");
        assert!(below.covers_name("a.b.EXAMPLE.com.", 443));
        assert!(!below.covers_name("a.example.com", 80));
        for name in ["example.com", ".example.com", "badexample.com", "a.example.com.org"] {
            assert!(!below.covers_name(name, 443), "{name}");
        }
    }

    #[test]
    fn a_network_covers_its_addresses_and_no_name() {
        let network = grant("192.0.2.0/24");
        assert!(network.covers_address("192.0.2.9".parse().unwrap(), 80));
        assert!(network.covers_address("::ffff:192.0.2.9".parse().unwrap(), 80));
        assert!(!network.covers_address("192.0.3.9".parse().unwrap(), 80));
        assert!(!network.covers_name("192.0.2.9", 80));
    }
}
