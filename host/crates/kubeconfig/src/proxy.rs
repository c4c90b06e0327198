//! Which proxy the environment names for a server, by the rules of Go's `httpproxy`.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::address::Address;

/// `variable` gives those that are set and not empty.
pub fn from_environment(
    server: &Address,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Address>, String> {
    let either = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
    let name = if server.is_https() { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let Some(proxy) = either(name) else { return Ok(None) };
    if !server.is_https() && variable("REQUEST_METHOD").is_some() {
        return Err("HTTP_PROXY is refused in a CGI program, where a request can set it".into());
    }
    if is_direct(server, &either("NO_PROXY").unwrap_or_default()) {
        return Ok(None);
    }
    let unusable = || format!("{name} is not a URL such as http://proxy.example.com:3128");
    Address::parse(&proxy).map(Some).ok_or_else(unusable)
}

fn is_direct(server: &Address, no_proxy: &str) -> bool {
    let ip = parse_ip(server.host().trim_matches(['[', ']']));
    let matches = |entry: &str| {
        if let Ok(network) = entry.parse::<IpNet>() {
            return ip.is_some_and(|ip| network.contains(&ip));
        }
        let (host, port) = split_port(entry);
        let is_host = match (parse_ip(host), ip) {
            (None, None) => is_in_domain(server.host(), host),
            (listed, ip) => listed == ip,
        };
        entry == "*" || is_host && (port.is_empty() || port == server.port().to_string())
    };
    server.host() == "localhost"
        || ip.is_some_and(|ip| ip.is_loopback())
        || no_proxy.to_lowercase().split(',').map(str::trim).any(matches)
}

fn parse_ip(text: &str) -> Option<IpAddr> {
    text.parse::<IpAddr>().ok().map(|ip| ip.to_canonical())
}

/// The colons of a bare IPv6 address begin no port.
fn split_port(entry: &str) -> (&str, &str) {
    let bracketed = entry.strip_prefix('[').and_then(|rest| rest.split_once("]:"));
    let plain = entry.split_once(':').filter(|(_, port)| !port.contains(':'));
    bracketed.or(plain).unwrap_or((entry, ""))
}

/// `corp.com` covers itself and its subdomains. `.corp.com` and `*.corp.com` cover only those.
fn is_in_domain(host: &str, entry: &str) -> bool {
    let parent = entry.strip_prefix("*.").or(entry.strip_prefix('.'));
    let Ok(url::Host::Domain(domain)) = url::Host::parse(parent.unwrap_or(entry)) else {
        return false;
    };
    host.strip_suffix(&domain)
        .is_some_and(|rest| rest.ends_with('.') || rest.is_empty() && parent.is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(server: &str, variables: &[(&str, &str)]) -> Result<Option<String>, String> {
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.into());
        let proxy = from_environment(&Address::parse(server).unwrap(), variable)?;
        Ok(proxy.map(|it| format!("{}://{}:{}", it.scheme(), it.host(), it.port())))
    }

    #[test]
    fn no_proxy_lists_domains_addresses_and_networks() {
        for (server, no_proxy, is_direct) in [
            ("api.corp.com", "corp.com", true),
            ("corp.com", "corp.com", true),
            ("corp.com", ".corp.com", false),
            ("corp.com", "*.corp.com", false),
            ("API.corp.com", " x , *.Corp.com,", true),
            ("notcorp.com", "corp.com", false),
            ("api.corp.com", "*corp.com", false),
            ("api.corp.com", "x corp.com", false),
            ("api.corp.com", "corp.com:443", true),
            ("api.corp.com:6443", "corp.com:443", false),
            ("api.corp.com", ",,:443", false),
            ("api.corp.com", "x,*", true),
            ("api.xn--bcher-kva.example", "bücher.example", true),
            ("10.1.2.3", "10.0.0.1/8", true),
            ("10.1.2.3", "10.1.2.3:443", true),
            ("10.1.2.3", "2.3,10.1.*,10.1.2.30", false),
            ("[fd00::1]", "fd00::/8", true),
            ("[fd00::1]", "fd00:0::1", true),
            ("[fd00::1]:6443", "[fd00::1]:6443", true),
            ("[fd00::1]", "[fd00::1]", false),
            ("localhost", "", true),
            ("127.8.9.1", "", true),
            ("[::1]", "", true),
            ("[::ffff:127.0.0.1]", "", true),
        ] {
            let variables = [("HTTPS_PROXY", "p:1"), ("no_proxy", no_proxy)];
            let found = proxy(&format!("https://{server}"), &variables).unwrap();
            assert_eq!(found.is_none(), is_direct, "{server} with {no_proxy}");
        }
    }

    #[test]
    fn the_variable_follows_the_scheme_and_upper_case_comes_first() {
        let all = [("https_proxy", "a"), ("HTTPS_PROXY", "socks5://b"), ("http_proxy", "u:p@c:8")];
        assert_eq!(proxy("https://x", &all), Ok(Some("socks5://b:1080".into())));
        assert_eq!(proxy("x:80", &all), Ok(Some("http://c:8".into())));
        assert_eq!(proxy("https://x", &[("HTTP_PROXY", "a"), ("ALL_PROXY", "a")]), Ok(None));
        assert!(proxy("http://x", &[("HTTP_PROXY", "a"), ("REQUEST_METHOD", "GET")]).is_err());
        let message = proxy("https://x", &[("HTTPS_PROXY", "http://u:hunter2@a b")]).unwrap_err();
        assert!(message.contains("HTTPS_PROXY") && !message.contains("hunter2"));
    }
}
