//! A container's `env` with each name once.
//!
//! The kubelet goes through the list in order. It replaces each `$(NAME)` by the value so far, and
//! passes over an optional variable whose source is missing. The container gets the last values.

use std::collections::{BTreeMap, BTreeSet};

use berth_sdk::prelude::*;

pub fn resolve(variables: &mut Vec<Value>) {
    remove_unread(variables);
    rename_hidden(variables);
}

/// Removes the values that are overwritten before anything refers to them.
fn remove_unread(variables: &mut Vec<Value>) {
    let mut overwritten = BTreeSet::new();
    for variable in std::mem::take(variables).into_iter().rev() {
        if overwritten.contains(name(&variable)) || is_retried(&variable, variables) {
            continue;
        }
        if !is_optional(&variable) {
            overwritten.insert(name(&variable).to_owned());
        }
        for (_, read) in references(text(&variable)) {
            overwritten.remove(read);
        }
        variables.push(variable);
    }
    variables.reverse();
}

/// Whether the same optional variable comes again, and nothing refers to its name.
fn is_retried(variable: &Value, later: &[Value]) -> bool {
    let reads = |it: &Value| references(text(it)).iter().any(|(_, read)| *read == name(variable));
    is_optional(variable) && later.contains(variable) && !later.iter().any(reads)
}

/// Gives each value that a later one hides a name of its own, and has its readers use that.
fn rename_hidden(variables: &mut [Value]) {
    let mut taken = BTreeSet::new();
    for variable in variables.iter() {
        taken.insert(name(variable).to_owned());
        taken.extend(references(text(variable)).into_iter().map(|(_, read)| read.to_owned()));
    }
    // Which of such a variable's values counts is known only on the node.
    let optional: BTreeSet<_> =
        variables.iter().filter(|it| is_optional(it)).map(|it| name(it).to_owned()).collect();
    let last: BTreeMap<_, _> =
        variables.iter().enumerate().map(|(index, it)| (name(it).to_owned(), index)).collect();

    let mut renamed = BTreeMap::<String, String>::new();
    for (index, variable) in variables.iter_mut().enumerate() {
        let mut value = text(variable).to_owned();
        for (at, read) in references(text(variable)).into_iter().rev() {
            if let Some(new) = renamed.get(read) {
                value.replace_range(at..at + read.len(), new);
            }
        }
        if !value.is_empty() {
            variable["value"] = value.into();
        }

        let old = name(variable).to_owned();
        renamed.remove(&old);
        if last[&old] != index && !optional.contains(&old) {
            let mut candidates = (1..).map(|number| format!("BERTH_{number}_{old}"));
            let new =
                candidates.find(|new| taken.insert(new.clone())).expect("few names are taken");
            variable["name"] = new.as_str().into();
            renamed.insert(old, new);
        }
    }
}

/// The name in each `$(NAME)`, with its offset. `$$` stands for `$`.
fn references(text: &str) -> Vec<(usize, &str)> {
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(dollar) = text[at..].find('$') {
        at += dollar + 1;
        let rest = &text[at..];
        if rest.starts_with('$') {
            at += 1;
        } else if let Some((name, _)) = rest.strip_prefix('(').and_then(|it| it.split_once(')')) {
            found.push((at + 1, name));
            at += name.len() + 2;
        }
    }
    found
}

fn name(variable: &Value) -> &str {
    variable["name"].as_str().unwrap_or_default()
}

fn text(variable: &Value) -> &str {
    variable["value"].as_str().unwrap_or_default()
}

fn is_optional(variable: &Value) -> bool {
    let sources = variable["valueFrom"].as_object();
    sources.is_some_and(|sources| sources.values().any(|source| source["optional"] == true))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the kubelet makes of a list, if optional sources are all `present` or all missing.
    fn environment(variables: &[Value], present: bool) -> BTreeMap<String, String> {
        let mut values = BTreeMap::from([("B".to_owned(), "from envFrom".to_owned())]);
        for variable in variables.iter().filter(|it| present || !is_optional(it)) {
            let (mut rest, mut value) = (text(variable), variable["valueFrom"].to_string());
            while !rest.is_empty() {
                let length = match rest.find(')') {
                    _ if rest.starts_with("$$") => 2,
                    Some(end) if rest.starts_with("$(") => end + 1,
                    _ => 1,
                };
                let (piece, after) = rest.split_at(length);
                let known = piece.strip_prefix("$(").and_then(|it| values.get(&it[..it.len() - 1]));
                value += known.map_or(piece, String::as_str);
                rest = after;
            }
            values.insert(name(variable).into(), value);
        }
        values.retain(|name, _| !name.starts_with("BERTH_"));
        values
    }

    fn optional(name: &str) -> Value {
        json!({"name": name, "valueFrom": {"secretKeyRef": {"key": "k", "optional": true}}})
    }

    #[test]
    fn every_short_list_keeps_its_meaning_and_names_each_variable_once() {
        let mut choices = vec![optional("A"), json!({"name": "B", "valueFrom": {"fieldRef": {}}})];
        for name in ["A", "B"] {
            let values = ["x", "$(A)$(B)", "$$(A)$$$(B)$(A", "$(BERTH_1_A)$(A)"];
            choices.extend(values.map(|value| json!({"name": name, "value": value})));
        }
        let count = choices.len();
        for number in 0..count.pow(4) {
            let given: Vec<_> =
                (0..4).map(|place| choices[number / count.pow(place) % count].clone()).collect();
            let mut resolved = given.clone();
            resolve(&mut resolved);
            for present in [true, false] {
                let expected = environment(&given, present);
                assert_eq!(environment(&resolved, present), expected, "{given:?}");
            }
            let names: BTreeSet<_> = resolved.iter().map(name).collect();
            assert!(names.len() == resolved.len() || resolved.iter().any(is_optional), "{given:?}");
        }
    }

    #[test]
    fn a_value_that_nothing_reads_goes() {
        let last = json!({"name": "A", "value": "$$(A)"});
        let mut variables = vec![optional("A"), optional("B"), last.clone(), optional("B")];
        resolve(&mut variables);
        assert_eq!(variables, [last, optional("B")]);
    }
}
