//! The body of an apply, in a form that the server stores as it was meant.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// YAML looks no further than 1,024 characters for the colon after a key that is not announced.
const LONGEST_PLAIN_KEY: usize = 1000;

/// The server reads an apply as YAML, which refuses some characters that JSON allows in a string,
/// and takes others for line breaks.
pub fn encode(body: &Value) -> String {
    let mut text = String::new();
    write(body, &mut text);
    text
}

fn write(value: &Value, text: &mut String) {
    match value {
        Value::String(string) => quote(string, text),
        Value::Array(items) => {
            text.push('[');
            for (at, item) in items.iter().enumerate() {
                text.push_str(if at == 0 { "" } else { "," });
                write(item, text);
            }
            text.push(']');
        }
        Value::Object(fields) => {
            text.push('{');
            for (at, (name, value)) in fields.iter().enumerate() {
                text.push_str(if at == 0 { "" } else { "," });
                let start = text.len();
                quote(name, text);
                if text.len() - start > LONGEST_PLAIN_KEY {
                    text.insert_str(start, "? ");
                }
                text.push(':');
                write(value, text);
            }
            text.push('}');
        }
        scalar => write!(text, "{scalar}").expect("a String takes all"),
    }
}

fn quote(string: &str, text: &mut String) {
    text.push('"');
    for character in string.chars() {
        match character {
            '"' | '\\' => text.extend(['\\', character]),
            '\n' => text.push_str("\\n"),
            '\0'..='\x1f'
            | '\x7f'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                write!(text, "\\u{:04x}", u32::from(character)).expect("a String takes all");
            }
            _ => text.push(character),
        }
    }
    text.push('"');
}

/// Moves a Secret's `stringData` into its `data`, as the server would. The server notes the keys
/// under `stringData`, which it does not store, so a later apply could never remove one.
pub fn fold_string_data(secret: &mut Value) {
    let Some(strings) = secret["stringData"].as_object() else { return };
    let encode = |(key, text): (&String, &Value)| {
        Some((key.clone(), Value::from(BASE64_STANDARD.encode(text.as_str()?))))
    };
    // What is malformed is left for the server to refuse.
    let Some(encoded) = strings.iter().map(encode).collect::<Option<Vec<_>>>() else { return };
    if secret["data"].is_object() || secret["data"].is_null() {
        encoded.into_iter().for_each(|(key, value)| secret["data"][key] = value);
        secret.as_object_mut().map(|fields| fields.remove("stringData"));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_character_is_read_back_as_json_and_none_is_one_that_yaml_alters() {
        let all = String::from_iter('\0'..=char::MAX);
        let body = json!({"a\u{85}": [all, 0.1, -7, null, true, {}, []]});
        let text = encode(&body);
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), body);
        assert!(!text.contains(|c: char| c.is_control() || "\u{2028}\u{feff}".contains(c)));
    }

    #[test]
    fn string_data_replaces_the_same_key_in_data() {
        let mut secret = json!({"data": {"a": "b2xk", "b": "Yg=="}, "stringData": {"a": "new"}});
        fold_string_data(&mut secret);
        assert_eq!(secret, json!({"data": {"a": "bmV3", "b": "Yg=="}}));
        for mut odd in [json!({"stringData": {"a": 1}}), json!({"data": 1, "stringData": {}})] {
            let before = odd.clone();
            fold_string_data(&mut odd);
            assert_eq!(odd, before);
        }
    }
}
