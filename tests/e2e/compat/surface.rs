//! Commands, flags and chart values. The host's unit tests have the routes and the metrics.

use std::collections::BTreeSet;

use super::*;

#[track_caller]
fn assert_covers(today: BTreeSet<String>, list: &str) {
    let frozen = frozen_text(&format!("1.4.0/surface/{list}"));
    let gone = Vec::from_iter(frozen.lines().filter(|line| !today.contains(*line)));
    assert!(gone.is_empty(), "gone: {gone:?}\ntoday:\n{}", Vec::from_iter(today).join("\n"));
}

/// The text in `[LABEL: ...]`.
fn note<'a>(help: &'a str, label: &str) -> Option<&'a str> {
    Some(help.split_once(&format!("[{label}: "))?.1.split_once(']')?.0)
}

/// A line for each name, variable and value of each argument in a command's short help.
fn arguments(command: &str, help: &str) -> Vec<String> {
    let mut entries = Vec::<String>::new();
    for line in help.split("\nExamples:").next().unwrap().lines() {
        let text = line.trim_start();
        match line.len() - text.len() {
            2..=6 => entries.push(text.into()),
            7.. => entries.last_mut().into_iter().for_each(|it| *it += &format!(" {text}")),
            _ => {}
        }
    }
    let mut lines = vec![command.to_owned()];
    for entry in entries {
        let flags = entry.split([' ', ',']).filter(|it| !it.is_empty());
        let flags = Vec::from_iter(flags.take_while(|it| it.starts_with('-')));
        lines.extend(flags.iter().map(|flag| format!("{command} {flag}")));
        let name = flags.last().unwrap_or(&"ARGUMENT");
        let variable = note(&entry, "env").and_then(|it| it.split('=').next());
        lines.extend(variable.map(|variable| format!("{command} {name} ${variable}")));
        let values = note(&entry, "possible values").into_iter().flat_map(|it| it.split(", "));
        lines.extend(values.map(|value| format!("{command} {name}={value}")));
    }
    lines
}

#[tokio::test]
async fn every_frozen_command_flag_and_variable_exists() {
    let (help, mut today) = (berth(["-h"]).run().await.success(), BTreeSet::new());
    let listed = help.lines().skip_while(|it| *it != "Commands:").take_while(|it| !it.is_empty());
    for command in listed.filter_map(|it| it.strip_prefix("  ")?.split(' ').next()) {
        if !["", "help"].contains(&command) {
            today.extend(arguments(command, &berth([command, "-h"]).run().await.success()));
        }
    }
    assert_covers(today, "commands.txt");
}

#[tokio::test]
async fn inspect_prints_the_frozen_json() {
    let inspect = offline("inspect").current_dir(frozen("1.4.0/plugins"));
    let inspect = inspect.args(["gadgets.wasm", "--settings=gadgets.yaml", "--output=json"]);
    let today = inspect.run().await.success().parse().unwrap();
    assert_includes(&today, &frozen_json("1.4.0/surface/inspect.json"));
}

/// Adds the path of each value that `schema` names. `*` stands for any key.
fn add_values(root: &Value, schema: &Value, path: &str, all: &mut BTreeSet<String>) {
    let target = schema["$ref"].as_str().and_then(|it| root.pointer(&it[1..]));
    if let Some(target) = target {
        return add_values(root, target, path, all);
    }
    let named = schema["properties"].as_object().into_iter().flatten();
    for (name, inner) in named {
        let path = format!("{path}.{name}");
        add_values(root, inner, &path, all);
        all.insert(path[1..].to_owned());
    }
    for (keyword, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[keyword].is_object() {
            add_values(root, &schema[keyword], &format!("{path}{step}"), all);
        }
    }
}

#[test]
fn every_frozen_chart_value_exists() {
    let schema = repository_file("deploy/chart/values.schema.json").parse().unwrap();
    let mut today = BTreeSet::new();
    add_values(&schema, &schema, "", &mut today);
    assert_covers(today, "values.txt");
}

#[tokio::test]
async fn the_chart_takes_the_frozen_settings_as_values() {
    for file in ["1.0.0/plugins/frozen.yaml", "1.4.0/plugins/gadgets.yaml", "1.4.0/pulled.yaml"] {
        let settings: Value = serde_saphyr::from_str(&frozen_text(file)).unwrap();
        let values = json!({"image": "berth:test", "rbac": {"create": false}, "requireGrants": false, "settings": {"frozen": settings}});
        let helm = tool("helm").args(["template", "--values=-"]).stdin(values.to_string());
        let rendered = helm.arg(repository().join("deploy/chart")).run().await.success();
        let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered).unwrap();
        let text = objects.iter().find_map(|it| it["data"]["frozen.yaml"].as_str()).unwrap();
        assert_eq!(serde_saphyr::from_str::<Value>(text).unwrap(), settings);
    }
}
