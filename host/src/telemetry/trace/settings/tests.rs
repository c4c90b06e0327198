use std::collections::BTreeMap;

use super::*;

const BASE: (&str, &str) = ("OTEL_EXPORTER_OTLP_ENDPOINT", "https://example.test/otlp/");

/// With its warnings. The first of two variables of one name counts.
fn read(set: &[(&str, &str)]) -> (Result<Option<Settings>, Error>, Vec<String>) {
    let environment = |name: &str| set.iter().find(|it| it.0 == name).map(|it| it.1.into());
    let mut variables = Variables::new(&environment);
    (Settings::read(&mut variables), variables.warnings)
}

/// The settings of `set` and an endpoint, which cause no warning.
fn valid(set: &[(&str, &str)]) -> Settings {
    let (settings, warnings) = read(&[set, &[BASE]].concat());
    assert_eq!(warnings, [""; 0]);
    settings.unwrap().unwrap()
}

fn attributes(settings: &Settings) -> BTreeMap<String, String> {
    settings.resource.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

#[test]
fn tracing_is_off_unless_asked_for() {
    for (set, warnings) in [
        (&[][..], 0),
        (&[(BASE.0, ""), ("OTEL_SERVICE_NAME", "a"), ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")], 0),
        (&[BASE, ("OTEL_SDK_DISABLED", "TRUE"), ("OTEL_TRACES_EXPORTER", "zipkin")], 0),
        (&[BASE, ("OTEL_TRACES_EXPORTER", "None")], 0),
        (&[("OTEL_TRACES_EXPORTER", "zipkin")], 1),
    ] {
        let (settings, said) = read(set);
        assert!(matches!(settings, Ok(None)) && said.len() == warnings, "{set:?}: {said:?}");
    }
}

#[test]
fn only_the_general_endpoint_gets_a_path() {
    assert_eq!(valid(&[]).endpoint.as_str(), "https://example.test/otlp/v1/traces");
    let exact = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://example.test/in");
    assert_eq!(valid(&[exact]).endpoint.as_str(), exact.1);
    let default = valid(&[(BASE.0, ""), ("OTEL_TRACES_EXPORTER", "otlp")]);
    assert_eq!(default.endpoint.as_str(), "http://localhost:4318/v1/traces");
}

#[test]
fn an_invalid_value_is_named_not_quoted_and_counts_as_unset() {
    let sampler = ("OTEL_TRACES_SAMPLER", "traceidratio");
    let summary = |it: Settings| {
        let resource = attributes(&it);
        format!("{:?} {resource:?}", Settings { resource: Resource::builder_empty().build(), ..it })
    };
    let default = summary(valid(&[]));
    for bad in [
        ("OTEL_SDK_DISABLED", "1"),
        ("OTEL_CONFIG_FILE", "secret.yaml"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_TRACES_EXPORTER", "console, otlp"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "5s"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Bearer secret"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a b=secret"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=secret%0A"),
        ("OTEL_RESOURCE_ATTRIBUTES", "=secret"),
        ("OTEL_TRACES_SAMPLER", "parentbased_jaeger_remote"),
        ("OTEL_TRACES_SAMPLER_ARG", "-1"),
        ("OTEL_TRACES_SAMPLER_ARG", "NaN"),
        ("OTEL_BSP_SCHEDULE_DELAY", "-1"),
        ("OTEL_BSP_EXPORT_TIMEOUT", "1.5"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "0"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "2147483647"),
        ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "0"),
        ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "4096"),
        ("OTEL_ATTRIBUTE_COUNT_LIMIT", "-1"),
        ("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "long"),
    ] {
        let (settings, warnings) = read(&[bad, BASE, sampler]);
        let [warning] = &warnings[..] else { panic!("{bad:?}: {warnings:?}") };
        assert!(warning.starts_with(bad.0) && !warning.contains("secret"), "{warning}");
        assert_eq!(summary(settings.unwrap().unwrap()), default, "{bad:?}");
    }
}

#[test]
fn a_destination_that_cannot_be_used_is_not_replaced_by_another() {
    for bad in [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4317"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "unix:///secret.sock"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://{secret}:4318"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://user:secret@example.test"),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "key.pem"),
    ] {
        let error = read(&[bad, BASE]).0.unwrap_err().to_string();
        assert!(error.starts_with(bad.0) && !error.contains("secret"), "{error}");
    }
}

#[test]
fn the_variable_for_traces_wins_unless_it_is_empty_or_invalid() {
    let timeout = |value| {
        let general = ("OTEL_EXPORTER_OTLP_TIMEOUT", "7");
        let (settings, _) = read(&[BASE, general, ("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", value)]);
        settings.unwrap().unwrap().timeout.as_millis()
    };
    assert_eq!(["3", "", "-3", "0"].map(timeout), [3, 7, 7, i32::MAX as u128]);
    assert_eq!(valid(&[("OTEL_BSP_EXPORT_TIMEOUT", "5")]).timeout.as_millis(), 5);
}

#[test]
fn names_are_read_in_any_case() {
    let set = [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "HTTP/Protobuf"),
        ("OTEL_TRACES_SAMPLER", "ParentBased_TraceIdRatio"),
        ("OTEL_TRACES_SAMPLER_ARG", " 0.25 "),
    ];
    assert_eq!(valid(&set).ratio, 0.25);
    assert_eq!(valid(&[("OTEL_TRACES_SAMPLER", "ALWAYS_OFF"), set[2]]).ratio, 0.0);
}

#[test]
fn lists_are_percent_decoded_and_the_service_name_wins() {
    let list = ("OTEL_RESOURCE_ATTRIBUTES", "service.name=a, service.version=7,team=x%2Cy+z&=,");
    let own = attributes(&valid(&[list]));
    assert_eq!(
        ["service.name", "service.version", "team"].map(|it| &own[it]),
        ["a", "7", "x,y+z&="]
    );
    assert_eq!(attributes(&valid(&[list, ("OTEL_SERVICE_NAME", "b")]))["service.name"], "b");
    assert_eq!(attributes(&valid(&[]))["service.name"], "berth");

    let headers = ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20a+b==");
    let settings = valid(&[headers, ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "")]);
    assert_eq!(settings.headers["authorization"], "Basic a+b==");
}
