//! A kind of object, and where the API serves it.

use super::name;

/// Every part is fit to stand in a URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    api_version: String,
    kind: String,
    resource: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("apiVersion {0:?} is not of the form \"v1\" or \"apps/v1\"")]
    ApiVersion(String),
    #[error("kind {0:?} is not a name such as \"ConfigMap\"")]
    Kind(String),
    #[error("resource {0:?} is not a lower-case plural such as \"configmaps\"")]
    Resource(String),
}

impl Kind {
    /// Without a `resource`, the kind's English plural is taken.
    pub fn new(api_version: &str, kind: &str, resource: Option<&str>) -> Result<Self, Error> {
        let valid = match api_version.split_once('/') {
            Some((group, version)) => name::is_dns_subdomain(group) && name::is_dns_label(version),
            None => name::is_dns_label(api_version),
        };
        if !valid {
            return Err(Error::ApiVersion(api_version.to_owned()));
        }
        let lower = kind.to_ascii_lowercase();
        if !name::is_dns_label(&lower) {
            return Err(Error::Kind(kind.to_owned()));
        }
        let resource = resource.map_or_else(|| plural(lower), str::to_owned);
        if !name::is_dns_label(&resource) {
            return Err(Error::Resource(resource));
        }
        Ok(Self { api_version: api_version.to_owned(), kind: kind.to_owned(), resource })
    }

    pub fn api_version(&self) -> &str {
        &self.api_version
    }

    pub fn kind(&self) -> &str {
        &self.kind
    }

    pub fn resource(&self) -> &str {
        &self.resource
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    pub fn is(&self, api_version: &str, kind: &str) -> bool {
        self.kind == kind && self.api_version == api_version
    }

    /// Whether both are views of the same objects, whatever their versions.
    pub fn same_resource(&self, other: &Self) -> bool {
        self.resource == other.resource && self.group() == other.group()
    }

    pub fn is_secret(&self) -> bool {
        self.resource == "secrets" && self.group().is_empty()
    }

    /// As kubectl writes it: `pods`, `deployments.apps`.
    pub fn qualified(&self) -> String {
        match self.group() {
            "" => self.resource.clone(),
            group => format!("{}.{group}", self.resource),
        }
    }

    /// The path of its group and version.
    pub fn root(&self) -> String {
        let prefix = if self.group().is_empty() { "api" } else { "apis" };
        format!("/{prefix}/{}", self.api_version)
    }

    /// The path of its objects in a namespace, which must be a DNS label, or in all if it is empty.
    pub fn collection(&self, namespace: &str) -> String {
        match namespace {
            "" => format!("{}/{}", self.root(), self.resource),
            _ => format!("{}/namespaces/{namespace}/{}", self.root(), self.resource),
        }
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Whether a subresource leads past the API to a workload, where neither grants nor dry runs hold.
pub fn is_tunnel(subresource: &str) -> bool {
    ["attach", "exec", "portforward", "proxy"].contains(&subresource)
}

fn plural(singular: String) -> String {
    if singular == "endpoints" {
        return singular;
    }
    if ["s", "x", "z", "ch", "sh"].iter().any(|end| singular.ends_with(end)) {
        return singular + "es";
    }
    match singular.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ => singular + "s",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plurals_follow_english() {
        for (kind, resource) in [
            ("Pod", "pods"),
            ("Ingress", "ingresses"),
            ("NetworkPolicy", "networkpolicies"),
            ("Gateway", "gateways"),
            ("Endpoints", "endpoints"),
        ] {
            assert_eq!(Kind::new("v1", kind, None).unwrap().resource(), resource);
        }
    }

    #[test]
    fn nothing_can_add_a_segment_to_a_path() {
        assert!(Kind::new("apps/v1/../v2", "Pod", None).is_err());
        assert!(Kind::new("v1", "Pod", Some("pods/exec")).is_err());
        assert!(Kind::new("v1?watch=1", "Pod", None).is_err());
    }
}
