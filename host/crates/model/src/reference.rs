//! Where a module is in a registry: `oci://HOST/REPOSITORY:TAG`, `@DIGEST`, or both.

use std::fmt;
use std::str::FromStr;

use crate::name;

pub const SCHEME: &str = "oci://";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// A host, with or without a port.
    pub registry: String,
    pub repository: String,
    pub tag: Option<String>,
    /// Of the manifest. It decides if there is a tag too.
    pub digest: Option<String>,
}

/// None repeats the text, in which someone may have put a password.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("expected oci://HOST/REPOSITORY:TAG, or oci://HOST/REPOSITORY@sha256:DIGEST")]
    Form,
    #[error(
        "expected a registry's host in lower case, such as registry.example:5000, with no credentials"
    )]
    Registry,
    #[error("a repository has lower-case letters, digits, '.', '_', '-' and '/', at most 255")]
    Repository,
    #[error("a tag has letters, digits, '.', '_' and '-', at most 128")]
    Tag,
    #[error("a digest is sha256: and 64 lower-case hexadecimal digits")]
    Digest,
}

impl Reference {
    /// Whether it is in the repository `source`, or in one below it.
    pub fn is_within(&self, source: &str) -> bool {
        self.name()
            .strip_prefix(source)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// The registry and the repository.
    pub fn name(&self) -> String {
        format!("{}/{}", self.registry, self.repository)
    }

    pub fn at(&self, digest: &str) -> Self {
        Self { digest: Some(digest.to_owned()), ..self.clone() }
    }
}

/// A registry, or a repository in one, as [`Reference::is_within`] takes it.
pub fn source(text: &str) -> Result<String, Error> {
    let text = text.strip_prefix(SCHEME).unwrap_or(text).trim_end_matches('/');
    let (registry, repository) = text.split_once('/').map_or((text, None), |(a, b)| (a, Some(b)));
    check_registry(registry)?;
    repository.map(check_repository).transpose()?;
    Ok(text.to_owned())
}

pub fn is_digest(text: &str) -> bool {
    let is_hex = |hex: &str| {
        hex.len() == 64 && hex.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
    };
    text.strip_prefix("sha256:").is_some_and(is_hex)
}

pub fn check_registry(text: &str) -> Result<(), Error> {
    let (host, port) = text.split_once(':').unwrap_or((text, "443"));
    (name::is_dns_subdomain(host) && port.parse::<u16>().is_ok() && !port.starts_with('+'))
        .then_some(())
        .ok_or(Error::Registry)
}

fn check_repository(text: &str) -> Result<(), Error> {
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_part = |part: &str| {
        part.starts_with(is_edge)
            && part.ends_with(is_edge)
            && part.chars().all(|c| is_edge(c) || "._-".contains(c))
    };
    (text.len() <= 255 && text.split('/').all(is_part)).then_some(()).ok_or(Error::Repository)
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        fn split(text: &str, at: char) -> (&str, Option<&str>) {
            text.split_once(at).map_or((text, None), |(before, after)| (before, Some(after)))
        }
        let parts = text.trim().strip_prefix(SCHEME).and_then(|rest| rest.split_once('/'));
        let (registry, rest) = parts.ok_or(Error::Form)?;
        let (rest, digest) = split(rest, '@');
        let (repository, tag) = split(rest, ':');
        check_registry(registry)?;
        check_repository(repository)?;
        let is_tag = |tag: &str| {
            (1..=128).contains(&tag.len())
                && !tag.starts_with(['.', '-'])
                && tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        match (tag, digest) {
            (None, None) => Err(Error::Form),
            _ if !tag.is_none_or(is_tag) => Err(Error::Tag),
            _ if !digest.is_none_or(is_digest) => Err(Error::Digest),
            _ => Ok(Self {
                registry: registry.into(),
                repository: repository.into(),
                tag: tag.map(Into::into),
                digest: digest.map(Into::into),
            }),
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}", self.name())?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_read_back_as_they_were_written() {
        let digest = format!("sha256:{}", "0a".repeat(32));
        for end in [":1.4.0".into(), format!("@{digest}"), format!(":v1_x@{digest}")] {
            let text = format!("oci://registry.example:5000/team-a/back.up{end}");
            assert_eq!(text.parse::<Reference>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn what_could_lead_elsewhere_is_refused() {
        for (text, error) in [
            ("registry.example/a:1", Error::Form),
            ("oci://registry.example/a", Error::Form),
            ("oci://user:secret@registry.example/a:1", Error::Registry),
            ("oci://registry.example#.other/a:1", Error::Registry),
            ("oci://registry.example:+5000/a:1", Error::Registry),
            ("oci://registry.example/team-a/../team-b/a:1", Error::Repository),
            ("oci://registry.example/team-a/%2e%2e/a:1", Error::Repository),
            ("oci://registry.example/a:1/../../b", Error::Tag),
            ("oci://registry.example/a@sha256:../b", Error::Digest),
        ] {
            assert_eq!(text.parse::<Reference>(), Err(error), "{text}");
        }
    }

    #[test]
    fn a_source_holds_whole_segments() {
        let reference: Reference = "oci://registry.example/team-a/backup:1".parse().unwrap();
        let is_within = |text| reference.is_within(&source(text).unwrap());
        assert!(
            [
                "registry.example",
                "oci://registry.example/team-a/",
                "registry.example/team-a/backup"
            ]
            .into_iter()
            .all(is_within)
        );
        assert!(
            ![
                "registry.exam",
                "registry.example/team",
                "registry.example:443",
                "registry.example/team-a/backup/x"
            ]
            .into_iter()
            .any(is_within)
        );
    }
}
