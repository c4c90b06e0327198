//! Text that is safe in an nginx.conf.
//!
//! Text from the cluster reaches the file only as a [`Word`]. No word has a space, a quote, a
//! backslash, `$`, `;`, `#` or a brace, so none can end a directive, start one or name a variable.

use std::fmt;

/// Text that passed one of the checks below.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Word(String);

/// The word, or what is wrong with the text.
pub type Checked = Result<Word, String>;

impl Word {
    /// The name of an object.
    pub fn name(text: &str) -> Checked {
        Self::checked(text, is_dns_name(text), "a DNS name")
    }

    /// A DNS name, which may start with `*.`.
    pub fn host(text: &str) -> Checked {
        let valid = text.len() <= 253 && is_dns_name(text.strip_prefix("*.").unwrap_or(text));
        Self::checked(text, valid, "a host name")
    }

    /// An absolute path.
    pub fn path(text: &str) -> Checked {
        let valid = text.starts_with('/') && text.len() <= 250 && has_only(text, "/._~-+:@,=!*()&");
        Self::checked(text, valid, "a path of at most 250 letters, digits and /._~-+:@,=!*()&")
    }

    /// An HTTP or HTTPS URL.
    pub fn url(text: &str) -> Checked {
        let rest = text.strip_prefix("https://").or(text.strip_prefix("http://"));
        let valid = text.len() <= 1000
            && rest.is_some_and(|rest| !rest.is_empty() && has_only(rest, "/._~-+:@,=!*()&?%"));
        Self::checked(text, valid, "an http or https URL of letters, digits and /._~-+:@,=!*()&?%")
    }

    fn checked(text: &str, valid: bool, expected: &str) -> Checked {
        let shown = || text.chars().take(60).collect::<String>();
        if valid { Ok(Self(text.into())) } else { Err(format!("{:?} is not {expected}", shown())) }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn has_only(text: &str, marks: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

fn is_dns_name(text: &str) -> bool {
    text.len() <= 253
        && text.split('.').all(|label| {
            !label.is_empty()
                && !label.starts_with('-')
                && !label.ends_with('-')
                && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_word_holds_a_character_that_means_something_to_nginx() {
        type Check = fn(&str) -> Checked;
        let checks: [(Check, &str); 4] =
            [(Word::name, "a"), (Word::host, "*.a"), (Word::path, "/a"), (Word::url, "https://a")];
        for (check, start) in checks {
            assert!(check(&format!("{start}.b")).is_ok());
            for mark in " \t\r\n\0\"'\\$;#{}é\u{2028}".chars() {
                assert!(check(&format!("{start}{mark}b")).is_err(), "{start} with {mark:?}");
            }
        }
    }

    #[test]
    fn a_host_cannot_be_a_pattern_that_nginx_refuses_or_widens() {
        for host in ["", "*", "*.", ".a", "a.*", "a..b", "*.*.a", "~a", "_", "A"] {
            assert!(Word::host(host).is_err(), "{host}");
        }
    }
}
