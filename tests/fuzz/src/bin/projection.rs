//! The scanner takes the JSON that serde_json takes, and a cut of the text is a cut of the value.

#![no_main]

use berth_model::path::FieldPath;
use berth_model::projection::Projection;
use berth_model::scan::{Malformed, Scanner};
use serde::de::IgnoredAny;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (paths, json) = input.split_once('\n').unwrap_or(("", input));
    let (mut scanner, mut copy) = (Scanner::new(json), String::new());
    let is_json = scan(&mut scanner, &mut copy, 0).is_ok() && scanner.peek().is_none();
    assert_eq!(is_json, serde_json::from_str::<IgnoredAny>(json).is_ok());
    if is_json {
        assert_eq!(value(&copy), value(json));
    }

    let (one, other) = paths.split_once('|').unwrap_or((paths, ""));
    let [one, other] = [one, other].map(|it| Vec::from_iter(it.split(' ').flat_map(str::parse)));
    let [part, other] = [one.clone(), other].map(Projection::from_iter);
    let union = part.union(&other);
    assert!(union.covers(&part) && union == other.union(&part));
    assert_eq!(part.covers(&other), union == part);
    let listed = part.listed().into_iter().flatten();
    assert_eq!(Projection::from_iter(listed.map(|path| path.parse().unwrap())), part);

    let cut = part.cut(json.into());
    if is_json {
        assert_eq!(part.cut(cut.clone()), cut);
        assert_eq!(part.cut(union.cut(json.into())), cut);
    }
    if let Some(whole) = value(json) {
        let names = Vec::from_iter(one.iter().map(FieldPath::names));
        assert_eq!(value(&cut), Some(cut_value(whole, &names)));
    }
});

fn value(json: &str) -> Option<Value> {
    serde_json::from_str(json).ok()
}

/// Takes a value apart, and puts it together again in `out`.
fn scan(json: &mut Scanner<'_>, out: &mut String, depth: usize) -> Result<(), Malformed> {
    let mut separator = "";
    let mut item = |name: &[&str], json: &mut Scanner<'_>, out: &mut String| {
        out.extend([std::mem::replace(&mut separator, ","), &name.concat()]);
        scan(json, out, depth + 1)
    };
    match json.peek().filter(|_| depth < 200) {
        Some(b'{') => {
            out.push('{');
            json.fields(|name, json| item(&[name, ":"], json, out))?;
            out.push('}');
        }
        Some(b'[') => {
            out.push('[');
            json.items(|json| item(&[], json, out))?;
            out.push(']');
        }
        _ => out.push_str(json.value()?),
    }
    Ok(())
}

fn cut_value(value: Value, paths: &[&[String]]) -> Value {
    let field = |(name, value): (String, Value)| {
        let below = Vec::from_iter(paths.iter().filter(|it| it[0] == name).map(|it| &it[1..]));
        (!below.is_empty()).then(|| (name, cut_value(value, &below)))
    };
    match value {
        _ if paths.is_empty() || paths.iter().any(|path| path.is_empty()) => value,
        Value::Object(fields) => fields.into_iter().filter_map(field).collect(),
        Value::Array(items) => items.into_iter().map(|item| cut_value(item, paths)).collect(),
        _ => value,
    }
}
