//! Whether and where the standard `OTEL_` variables ask for traces.

use std::time::Duration;

use berth_system::tls::Trust;
use url::Url;

use super::Error;

/// What the OpenTelemetry crates leave to us. They read the headers, the sampler, the resource and
/// the batch sizes themselves.
#[derive(Debug)]
pub struct Settings {
    pub endpoint: Url,
    pub timeout: Duration,
    pub trust: Trust,
}

impl Settings {
    /// `None` if tracing is off. An empty variable counts as unset.
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, Error> {
        let get = |name: &str| Some(variable(name)?.trim().to_owned()).filter(|it| !it.is_empty());
        // The name and value of an exporter's variable; the one for traces wins.
        let otlp = |suffix: &str| {
            ["TRACES_", ""].into_iter().find_map(|signal| {
                let name = format!("OTEL_EXPORTER_OTLP_{signal}{suffix}");
                get(&name).map(|value| (name, value))
            })
        };

        if get("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        match get("OTEL_TRACES_EXPORTER").map(|it| it.to_ascii_lowercase()).as_deref() {
            Some("none") => return Ok(None),
            None if otlp("ENDPOINT").is_none() => return Ok(None),
            Some(list) if !list.split(',').any(|it| it.trim() == "otlp") => {
                return Err(Error::Variable("OTEL_TRACES_EXPORTER".into(), "`otlp` or `none`"));
            }
            _ => {}
        }
        if let Some((name, _)) = otlp("PROTOCOL").filter(|(_, it)| it != "http/protobuf") {
            let wanted = "`http/protobuf`, which collectors usually take on port 4318";
            return Err(Error::Variable(name, wanted));
        }
        if let Some((name, _)) = otlp("COMPRESSION").filter(|(_, it)| it != "none") {
            return Err(Error::Variable(name, "unset: traces are sent uncompressed"));
        }
        let timeout = match otlp("TIMEOUT") {
            Some((name, value)) => {
                value.parse().map_err(|_| Error::Variable(name, "milliseconds"))?
            }
            None => 10_000,
        };
        let file = |suffix| otlp(suffix).map(|(name, path)| (name, path.into()));
        let identity = match (file("CLIENT_CERTIFICATE"), file("CLIENT_KEY")) {
            (Some((_, chain)), Some((_, key))) => Some((chain, key)),
            (None, None) => None,
            (Some((name, _)), None) | (None, Some((name, _))) => {
                return Err(Error::Variable(name, "one of a pair: a certificate and its key"));
            }
        };
        let default = || ("OTEL_EXPORTER_OTLP_ENDPOINT".into(), "http://localhost:4318".into());
        Ok(Some(Self {
            endpoint: endpoint(otlp("ENDPOINT").unwrap_or_else(default))?,
            timeout: Duration::from_millis(timeout),
            trust: Trust { authorities: file("CERTIFICATE").map(|(_, path)| path), identity },
        }))
    }
}

/// The variable for traces is the whole URL, and the general one its base.
fn endpoint((name, value): (String, String)) -> Result<Url, Error> {
    let usable = |url: &Url| matches!(url.scheme(), "http" | "https");
    let Some(mut url) = Url::parse(&value).ok().filter(usable) else {
        return Err(Error::Variable(name, "a URL such as http://collector:4318"));
    };
    if !url.username().is_empty() || url.password().is_some() {
        let wanted = "free of credentials: put them in OTEL_EXPORTER_OTLP_HEADERS";
        return Err(Error::Variable(name, wanted));
    }
    if !name.contains("TRACES") {
        url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: (&str, &str) = ("OTEL_EXPORTER_OTLP_ENDPOINT", "https://example.test/otlp/");

    fn read(variables: &[(&str, &str)]) -> Result<Option<String>, String> {
        Settings::read(|name| variables.iter().find(|it| it.0 == name).map(|it| it.1.into()))
            .map(|settings| settings.map(|settings| settings.endpoint.into()))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn tracing_is_off_unless_asked_for() {
        assert_eq!(read(&[]), Ok(None));
        assert_eq!(read(&[(BASE.0, ""), ("OTEL_SERVICE_NAME", "a")]), Ok(None));
        assert_eq!(read(&[BASE, ("OTEL_SDK_DISABLED", "TRUE")]), Ok(None));
        assert_eq!(read(&[BASE, ("OTEL_TRACES_EXPORTER", "none")]), Ok(None));
    }

    #[test]
    fn only_the_general_endpoint_gets_a_path() {
        let endpoint = |variables| read(variables).unwrap().unwrap();
        assert_eq!(endpoint(&[BASE]), "https://example.test/otlp/v1/traces");
        let exact = [BASE, ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://example.test/in")];
        assert_eq!(endpoint(&exact), "http://example.test/in");
        assert_eq!(
            endpoint(&[("OTEL_TRACES_EXPORTER", "otlp")]),
            "http://localhost:4318/v1/traces"
        );
    }

    #[test]
    fn a_bad_variable_is_named_and_not_quoted() {
        for bad in [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4318"),
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://user:secret@example.test"),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
            ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "5s"),
            ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "key.pem"),
            ("OTEL_TRACES_EXPORTER", "zipkin"),
        ] {
            let error = read(&[bad, BASE]).unwrap_err();
            assert!(error.starts_with(bad.0) && !error.contains("secret"), "{error}");
        }
    }
}
