//! Fills `${path}` in JSON with the values of variables.

use serde_json::Value;

/// A string that is one `${path}` becomes the value, whatever its type. Elsewhere it is text.
pub fn fill(template: &Value, variables: &Value) -> Value {
    match template {
        Value::String(text) => fill_string(text, variables),
        Value::Array(items) => items.iter().map(|item| fill(item, variables)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| (text(&fill_string(name, variables)), fill(value, variables)))
            .collect(),
        other => other.clone(),
    }
}

/// A string as it is, and any other value as JSON.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn fill_string(template: &str, variables: &Value) -> Value {
    let (mut filled, mut rest) = (String::new(), template);
    while let Some((before, inside)) = rest.split_once("${")
        && let Some((path, after)) = inside.split_once('}')
    {
        let value = match path.strip_suffix("|text") {
            Some(path) => text(look_up(variables, path)).into(),
            None => look_up(variables, path).clone(),
        };
        if rest.len() == template.len() && before.is_empty() && after.is_empty() {
            return value;
        }
        filled = filled + before + &text(&value);
        rest = after;
    }
    (filled + rest).into()
}

/// Follows `a.0.b[c.d/e]`. What is not there is `null`.
fn look_up<'a>(mut value: &'a Value, mut path: &str) -> &'a Value {
    while !path.is_empty() {
        let (name, rest) = match path.strip_prefix('[') {
            Some(quoted) => quoted.split_once(']').unwrap_or((quoted, "")),
            None => path.split_at(path.find(['.', '[']).unwrap_or(path.len())),
        };
        value = match name.parse::<usize>() {
            Ok(index) if value.is_array() => &value[index],
            _ => &value[name],
        };
        path = rest.strip_prefix('.').unwrap_or(rest);
    }
    value
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_whole_string_keeps_the_type_and_a_part_becomes_text() {
        let variables = json!({"n": 3, "o": {"list": [{"a.b/c": "x"}]}});
        let template =
            json!({"k${n}": ["${n}", "${n|text}", "${n}-${o.list.0[a.b/c]}", "${no.such}", "${"]});
        assert_eq!(fill(&template, &variables), json!({"k3": [3, "3", "3-x", null, "${"]}));
    }
}
