//! The plugin's config, and the settings that a ConfigMap holds for nginx.

use std::collections::BTreeMap;

use berth_sdk::prelude::*;
use serde::Deserialize;

use crate::word::Word;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    pub output: Place,
    pub settings: Place,
    pub class: Option<String>,
    pub redirects: bool,
    pub tls_directory: String,
}

/// A ConfigMap's `namespace/name`.
#[derive(Deserialize, PartialEq)]
#[serde(from = "String")]
pub struct Place {
    pub namespace: String,
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ConfigMap {
    pub metadata: Metadata,
    pub data: BTreeMap<String, String>,
}
resource!(ConfigMap, "v1", "ConfigMap");

/// All are numbers, so none can carry a directive.
#[derive(Debug, PartialEq)]
pub struct Settings {
    pub http_port: u32,
    pub https_port: u32,
    pub worker_connections: u32,
    pub max_body_mib: u32,
    pub read_timeout_seconds: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            output: String::from("default/nginx-conf").into(),
            settings: String::from("default/nginx-settings").into(),
            class: None,
            redirects: false,
            tls_directory: "/etc/nginx/tls".into(),
        }
    }
}

impl Config {
    pub fn checked(self) -> Result<Self> {
        for (field, place) in [("output", &self.output), ("settings", &self.settings)] {
            if Word::name(&place.namespace).and(Word::name(&place.name)).is_err() {
                return Err(Error::new(format!("{field} must be a ConfigMap's NAMESPACE/NAME")));
            }
        }
        if self.output == self.settings {
            return Err(Error::new("output and settings must be different ConfigMaps"));
        }
        Word::path(&self.tls_directory).map_err(Error::new).context("tlsDirectory")?;
        Ok(self)
    }
}

impl From<String> for Place {
    fn from(text: String) -> Self {
        let (namespace, name) = text.split_once('/').unwrap_or(("", &text));
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl Place {
    pub fn get(&self, watch: &str) -> Result<Option<ConfigMap>> {
        Cache::named(watch).namespace(&self.namespace).get(&self.name)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            http_port: 8080,
            https_port: 8443,
            worker_connections: 1024,
            max_body_mib: 1,
            read_timeout_seconds: 60,
        }
    }
}

impl Settings {
    /// The settings, with defaults for those that are wrong, and what is wrong.
    pub fn parse(data: &BTreeMap<String, String>) -> (Self, Vec<String>) {
        let (mut settings, mut problems) = (Self::default(), Vec::new());
        for (key, text) in data {
            let (setting, least, most) = match key.as_str() {
                "http-port" => (&mut settings.http_port, 1, 65_535),
                "https-port" => (&mut settings.https_port, 1, 65_535),
                "worker-connections" => (&mut settings.worker_connections, 16, 1_000_000),
                "max-body-mib" => (&mut settings.max_body_mib, 0, 1_000_000),
                "read-timeout-seconds" => (&mut settings.read_timeout_seconds, 1, 86_400),
                _ => {
                    problems.push(format!(
                        "{key} is not one of http-port, https-port, worker-connections, \
                         max-body-mib and read-timeout-seconds"
                    ));
                    continue;
                }
            };
            match text.trim().parse().ok().filter(|number| (least..=most).contains(number)) {
                Some(number) => *setting = number,
                None => problems.push(format!("{key} must be a number from {least} to {most}")),
            }
        }
        if settings.http_port == settings.https_port {
            problems.push("http-port and https-port must differ".into());
            let Self { http_port, https_port, .. } = Self::default();
            (settings.http_port, settings.https_port) = (http_port, https_port);
        }
        (settings, problems)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_setting_is_reported_and_the_good_ones_hold() {
        let data = json!({
            "max-body-mib": "8\r\n", "worker-connections": "1; daemon off", "typo": "1",
            "http-port": "8443",
        });
        let (settings, problems) = Settings::parse(&serde_json::from_value(data).unwrap());
        assert_eq!(settings, Settings { max_body_mib: 8, ..Settings::default() });
        assert_eq!(problems.len(), 3, "{problems:?}");
    }

    #[test]
    fn a_config_that_names_no_usable_place_is_refused() {
        let checked = |config| Config::deserialize(config).unwrap().checked();
        assert!(checked(json!({"output": "web/conf"})).is_ok());
        assert!(checked(json!({"output": "conf"})).is_err());
        assert!(checked(json!({"output": "default/nginx-settings"})).is_err());
        assert!(checked(json!({"tlsDirectory": "/a\"; b"})).is_err());
    }
}
