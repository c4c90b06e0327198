//! The forms that Kubernetes allows for names.

fn is_word(text: &str, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_lower_alphanumeric(byte: &u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

/// What [`is_dns_label`] asks for, to quote in errors.
pub const DNS_LABEL: &str =
    "at most 63 lower-case letters, digits and '-', with a letter or digit at each end";

/// The form of namespaces, plugins, controllers and members.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_word(text, is_lower_alphanumeric, b"-")
}

/// The form of API groups and of most objects' names.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|part| is_word(part, is_lower_alphanumeric, b"-"))
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && is_word(text, u8::is_ascii_alphanumeric, b"-_."))
}

/// The form of labels' names and of finalizers.
pub fn is_qualified(text: &str) -> bool {
    let name = match text.split_once('/') {
        Some((prefix, name)) if is_dns_subdomain(prefix) => name,
        Some(_) => return false,
        None => text,
    };
    !name.is_empty() && is_label_value(name)
}

/// The loosest form of an object's name: one segment of a URL's path.
pub fn is_path_segment(text: &str) -> bool {
    !matches!(text, "" | "." | "..")
        && text.len() <= 1024
        && !text.contains(|c: char| c == '/' || c == '%' || c.is_control())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_would_change_a_path_are_refused() {
        for name in ["", ".", "..", "a/b", "%2e%2e", "a\nb"] {
            assert!(!is_path_segment(name), "{name:?}");
        }
        assert!(is_path_segment("system:controller:a.b"));
    }

    #[test]
    fn a_qualified_name_has_at_most_one_prefix() {
        assert!(is_qualified("berth.dev/A_b") && is_qualified("app"));
        for name in ["", "/a", "a/", "a/b/c", "A/b", "-a", &"a".repeat(64)] {
            assert!(!is_qualified(name), "{name:?}");
        }
    }
}
