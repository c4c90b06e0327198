//! Which Lease to use.

use std::str::FromStr;

use berth_model::name;

/// `NAME` or `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq)]
pub struct LeaseName {
    /// Absent for the host's own.
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("expected NAME or NAMESPACE/NAME in lower-case letters, digits and '-', such as ops/berth")]
pub struct Error;

impl Default for LeaseName {
    fn default() -> Self {
        Self { namespace: None, name: "berth".into() }
    }
}

impl FromStr for LeaseName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (namespace, name) = text.split_once('/').map_or((None, text), |(a, b)| (Some(a), b));
        (namespace.is_none_or(name::is_dns_label) && name::is_dns_subdomain(name))
            .then(|| Self { namespace: namespace.map(str::to_owned), name: name.to_owned() })
            .ok_or(Error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_namespace_may_be_left_out_but_not_empty() {
        assert_eq!("berth".parse(), Ok(LeaseName::default()));
        assert_eq!("a/b.c".parse::<LeaseName>().unwrap().namespace.as_deref(), Some("a"));
        for text in ["", "/a", "a/", "a/b/c", "A/b", "a.b/c", "a/.."] {
            assert_eq!(text.parse::<LeaseName>(), Err(Error), "{text:?}");
        }
    }
}
