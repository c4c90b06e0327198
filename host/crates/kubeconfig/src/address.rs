//! The URL of a server or a proxy.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use percent_encoding::percent_decode;
use url::Url;

#[derive(Clone)]
pub struct Address {
    url: Url,
    /// The host, and the port if one was typed.
    pub authority: String,
}

impl Address {
    /// With no scheme, Go takes `http`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = if text.contains("://") { text.into() } else { format!("http://{text}") };
        let url = Url::parse(&text).ok()?;
        let host = url.host_str()?;
        let authority = match url.port().or_else(|| text.parse::<Uri>().ok()?.port_u16()) {
            Some(port) => format!("{host}:{port}"),
            None => host.into(),
        };
        let address = Self { url, authority };
        format!("http://{}{}", address.authority, address.path()).parse::<Uri>().ok()?;
        Some(address)
    }

    pub fn scheme(&self) -> &str {
        self.url.scheme()
    }

    pub fn is_https(&self) -> bool {
        self.scheme() == "https"
    }

    /// An IPv6 address has its brackets.
    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub fn port(&self) -> u16 {
        let default = if self.scheme().starts_with("socks5") { 1080 } else { 80 };
        self.url.port_or_known_default().unwrap_or(default)
    }

    /// With no slash at its end.
    pub fn path(&self) -> &str {
        self.url.path().trim_end_matches('/')
    }

    /// Without the user and the password.
    pub fn origin(&self) -> String {
        format!("{}://{}", self.scheme(), self.authority)
    }

    pub fn path_and_query(&self) -> &str {
        &self.url[url::Position::BeforePath..url::Position::AfterQuery]
    }

    pub fn user_and_password(&self) -> Option<(Vec<u8>, Vec<u8>)> {
        let decode = |text: &str| percent_decode(text.as_bytes()).collect();
        let (user, password) = (self.url.username(), self.url.password());
        (!user.is_empty() || password.is_some())
            .then(|| (decode(user), decode(password.unwrap_or_default())))
    }

    pub fn authorization(&self) -> Option<HeaderValue> {
        self.user_and_password().map(|(user, password)| basic(&user, &password))
    }
}

pub fn basic(user: &[u8], password: &[u8]) -> HeaderValue {
    let encoded = BASE64_STANDARD.encode([user, b":", password].concat());
    let mut value = HeaderValue::try_from(format!("Basic {encoded}")).expect("base64 is ASCII");
    value.set_sensitive(true);
    value
}
