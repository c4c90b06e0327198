//! HTTP headers on their way to and from a plugin.

use http::header::CONNECTION;
use http::{HeaderMap, HeaderName, HeaderValue};

const MAX_COUNT: usize = 100;
const MAX_BYTES: usize = 64 << 10;

/// These describe one connection, which is the host's business.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Names and values, as the protocol carries them.
pub type Pairs = Vec<(String, String)>;

/// It never quotes a value, which may be a credential.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("header {0} has an invalid name")]
    Name(usize),
    #[error("the header {0} has a line break or another control character in its value")]
    Value(HeaderName),
    #[error("there are over {MAX_COUNT} headers, or over {} KiB of them", MAX_BYTES >> 10)]
    TooLarge,
}

/// Checks a plugin's headers, and leaves out those that frame or route a message.
pub fn from_plugin(pairs: &Pairs) -> Result<HeaderMap, Error> {
    let bytes = pairs.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
    if pairs.len() > MAX_COUNT || bytes > MAX_BYTES {
        return Err(Error::TooLarge);
    }
    let mut headers = HeaderMap::with_capacity(pairs.len());
    for (position, (name, value)) in pairs.iter().enumerate() {
        let name = HeaderName::try_from(name).map_err(|_| Error::Name(position + 1))?;
        let value =
            HeaderValue::from_bytes(value.as_bytes()).map_err(|_| Error::Value(name.clone()))?;
        let is_ours = matches!(name.as_str(), "content-length" | "host");
        if !is_ours && !HOP_BY_HOP.contains(&name.as_str()) {
            headers.append(name, value);
        }
    }
    Ok(headers)
}

/// The headers that concern the message, and not the connection that it came on.
pub fn for_plugin(headers: &HeaderMap) -> Pairs {
    let listed = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed = Vec::from_iter(listed.flat_map(|names| names.split(',')).map(str::trim));
    let is_passed = |name: &str| {
        !HOP_BY_HOP.contains(&name) && !listed.iter().any(|it| it.eq_ignore_ascii_case(name))
    };
    (headers.iter().filter(|(name, _)| is_passed(name.as_str())))
        .map(|(name, value)| (name.as_str().into(), String::from_utf8_lossy(value.as_ref()).into()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(pairs: &[(&str, &str)]) -> Pairs {
        pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
    }

    #[test]
    fn a_plugin_cannot_split_a_header() {
        for value in ["a\r\nb: c", "a\nb", "a\r", "a\0"] {
            let refusal = Error::Value(HeaderName::from_static("x"));
            assert_eq!(from_plugin(&pairs(&[("x", value)])), Err(refusal));
        }
        for name in ["", "a b", "a:", "a\r\nb"] {
            assert_eq!(from_plugin(&pairs(&[("x", ""), (name, "c")])), Err(Error::Name(2)));
        }
        assert_eq!(from_plugin(&pairs(&[("x", ""); MAX_COUNT + 1])), Err(Error::TooLarge));
    }

    #[test]
    fn framing_is_left_to_the_host() {
        let given =
            [("Content-Length", "1"), ("X", "é"), ("Host", "a"), ("upgrade", "b"), ("x", "2")];
        let mut headers = from_plugin(&pairs(&given)).unwrap();
        headers.insert(CONNECTION, HeaderValue::from_static("close, Y"));
        headers.insert("y", HeaderValue::from_static("1"));
        assert_eq!(for_plugin(&headers), pairs(&[("x", "é"), ("x", "2")]));
    }
}
