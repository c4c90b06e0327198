//! The fields of a kubeconfig. As in Go, an empty value is an absent one, and unknown fields pass.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a mapping with clusters, users and contexts")]
pub struct Kubeconfig {
    #[serde(rename = "apiVersion")]
    pub api_version: String,
    pub kind: String,
    #[serde(rename = "current-context")]
    pub current_context: String,
    pub clusters: Vec<NamedCluster>,
    pub users: Vec<NamedUser>,
    pub contexts: Vec<NamedContext>,
}

/// An entry of one of the three lists.
pub trait Named: Sized {
    type Value;
    /// The field of the value. The list's is its plural.
    const FIELD: &str;
    fn all(of: &Kubeconfig) -> &[Self];
    fn parts(&self) -> (&str, &Self::Value);
}

macro_rules! named {
    ($name:ident, $list:ident, $field:ident: $value:ty) => {
        #[derive(Default, Deserialize)]
        #[serde(default, expecting = "a mapping with a name")]
        pub struct $name {
            name: String,
            $field: $value,
        }

        impl Named for $name {
            type Value = $value;
            const FIELD: &str = stringify!($field);

            fn all(of: &Kubeconfig) -> &[Self] {
                &of.$list
            }

            fn parts(&self) -> (&str, &$value) {
                (&self.name, &self.$field)
            }
        }
    };
}

named!(NamedCluster, clusters, cluster: Cluster);
named!(NamedUser, users, user: User);
named!(NamedContext, contexts, context: Context);

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a mapping")]
pub struct Context {
    pub cluster: String,
    pub user: String,
    pub namespace: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", expecting = "a mapping")]
pub struct Cluster {
    pub server: String,
    pub tls_server_name: String,
    pub insecure_skip_tls_verify: bool,
    pub certificate_authority: String,
    #[serde(deserialize_with = "data")]
    pub certificate_authority_data: Vec<u8>,
    pub proxy_url: String,
    pub disable_compression: bool,
    pub extensions: Vec<Extension>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, expecting = "a mapping with a name")]
pub struct Extension {
    pub name: String,
    pub extension: Value,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", expecting = "a mapping")]
pub struct User {
    pub client_certificate: String,
    #[serde(deserialize_with = "data")]
    pub client_certificate_data: Vec<u8>,
    pub client_key: String,
    #[serde(deserialize_with = "data")]
    pub client_key_data: Vec<u8>,
    pub token: String,
    #[serde(rename = "tokenFile")]
    pub token_file: String,
    pub username: String,
    pub password: String,
    pub r#as: String,
    pub as_uid: String,
    pub as_groups: Vec<String>,
    pub as_user_extra: BTreeMap<String, Vec<String>>,
    pub auth_provider: Option<AuthProvider>,
    pub exec: Option<Exec>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, expecting = "a mapping with a name")]
pub struct AuthProvider {
    pub name: String,
    pub config: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase", expecting = "a mapping with a command")]
pub struct Exec {
    pub api_version: String,
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<Variable>,
    pub install_hint: String,
    pub provide_cluster_info: bool,
    pub interactive_mode: String,
}

#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, expecting = "a mapping with a name and a value")]
pub struct Variable {
    pub name: String,
    pub value: String,
}

/// Go's base64 may be broken into lines, and may have stray bits at its end.
pub fn base64(text: &str) -> Option<Vec<u8>> {
    let config = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    let engine = GeneralPurpose::new(&base64::alphabet::STANDARD, config);
    engine.decode(text.replace(['\r', '\n'], "")).ok()
}

fn data<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
    let expected = &"a PEM file in base64, as `base64 -w0 FILE` prints it";
    base64(&String::deserialize(from)?)
        .ok_or_else(|| de::Error::invalid_value(de::Unexpected::Other("text"), expected))
}
