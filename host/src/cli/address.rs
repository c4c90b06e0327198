//! The addresses that `--listen`, `--serve` and `--webhooks` take.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::{fmt, io};

use tokio::net::TcpListener;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Address {
    /// `:PORT`, as Go programs take it: all interfaces, over IPv6 and IPv4.
    Everywhere(u16),
    One(SocketAddr),
}

impl Address {
    pub async fn bind(self) -> io::Result<TcpListener> {
        match self {
            Self::One(address) => TcpListener::bind(address).await,
            Self::Everywhere(port) => match dual_stack(port) {
                Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                    TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await
                }
                bound => bound,
            },
        }
    }
}

/// It fails on a system without IPv6, and where `net.ipv6.bindv6only` is set.
fn dual_stack(port: u16) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind((Ipv6Addr::UNSPECIFIED, port))?;
    #[expect(deprecated, reason = "only setting the option comes too late on a bound socket")]
    if listener.only_v6()? {
        return Err(io::ErrorKind::Unsupported.into());
    }
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let address = match text.strip_prefix(':') {
            Some(port) => port.parse().ok().map(Self::Everywhere),
            None => text.to_socket_addrs().ok().and_then(|mut all| all.next()).map(Self::One),
        };
        address.ok_or("expected HOST:PORT, such as 127.0.0.1:8081")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everywhere(port) => write!(f, ":{port}"),
            Self::One(address) => address.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_port_means_both_families() {
        assert_eq!(":9".parse(), Ok(Address::Everywhere(9)));
        for one in ["0.0.0.0:9", "[::1]:9"] {
            assert_eq!(one.parse(), Ok(Address::One(one.parse().unwrap())));
        }
        for bad in ["", ":", ":65536", "::1", "9"] {
            assert!(bad.parse::<Address>().is_err(), "{bad}");
        }
    }
}
