use serde_json::{Value, json};

use super::*;

const FORMAT: Format = Format { max_bytes: 1 << 20, max_depth: 64, last_key_wins: false };

fn parse(bytes: impl AsRef<[u8]>) -> Result<Vec<(usize, Value)>, String> {
    let source = Source::new(Path::new("a.yaml"), bytes.as_ref(), FORMAT);
    let documents = source.and_then(|it| it.documents()).map_err(|error| error.to_string())?;
    Ok(documents.into_iter().map(|it| (it.line, it.value)).collect())
}

fn assert_refused(bytes: impl AsRef<[u8]>, part: &str) {
    let message = parse(bytes).map(drop).expect_err(part);
    assert!(message.contains(part), "{message}");
}

#[test]
fn encodings_and_line_endings_read_alike() {
    let clean = "a: é😀\nb: |\n  one\n  two\n";
    let expected = Ok(vec![(1, json!({"a": "é😀", "b": "one\ntwo\n"}))]);
    for text in [clean.into(), format!("\u{feff}{clean}"), clean.replace('\n', "\r\n")] {
        assert_eq!(parse(&text), expected);
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_eq!(parse(text.encode_utf16().flat_map(order).collect::<Vec<_>>()), expected);
        }
    }
}

#[test]
fn bytes_that_are_not_text_are_refused_with_their_line() {
    assert_refused(b"a: 1\nb: caf\xe9\n", "a.yaml:2: this is not UTF-8");
    assert_refused(b"a: 1\n\0\0\0", "a.yaml:2: this is not UTF-8");
    assert_refused(b"\xff\xfea\0b", "a.yaml:1: this is not UTF-8");
}

#[test]
fn empty_documents_are_skipped_and_the_others_know_their_line() {
    let text = "---\n# Source: a\n---\n\u{feff}a: 1\n...\n---\n---\n\nb: 2\n---\n";
    assert_eq!(parse(text), Ok(vec![(4, json!({"a": 1})), (9, json!({"b": 2}))]));
}

#[test]
fn anchors_and_merge_keys_are_expanded() {
    let text = "base: &base {a: 1, b: 2}\ncopy:\n  b: 3\n  <<: *base\n";
    assert_eq!(parse(text).unwrap()[0].1["copy"], json!({"a": 1, "b": 3}));
}

#[test]
fn scalars_resolve_as_for_kubectl() {
    let text = "[yes, 'yes', 0644, 1.5, 2024-01-02, 1.2.3, inf, {80: a}]";
    let expected = json!([true, "yes", 420, 1.5, "2024-01-02", "1.2.3", "inf", {"80": "a"}]);
    assert_eq!(parse(text), Ok(vec![(1, expected)]));
}

#[test]
fn json_is_read_with_tabs_escapes_and_several_values() {
    let text = "{\n\t\"a\":\"\\ud83d\\ude00\\/\"\n}\n{\"b\":2}\n";
    assert_eq!(parse(text), Ok(vec![(1, json!({"a": "😀/"})), (4, json!({"b": 2}))]));
}

#[test]
fn json_may_hold_characters_that_yaml_must_escape() {
    let value = json!({"a\u{7f}": "\u{80}\u{85}\u{9f}\u{fffe}\u{ffff}"});
    assert_eq!(parse(format!("{value}\n{value}")), Ok(vec![(1, value.clone()), (2, value)]));
}

#[test]
fn a_repeated_key_is_an_error_unless_the_format_allows_it() {
    let text = b"a:\n  b: 1\n  b: 2\n";
    assert_refused(text, "a.yaml:3: a: \"b\" is set twice");
    let source = Source::new(Path::new("a"), text, Format { last_key_wins: true, ..FORMAT });
    assert_eq!(source.unwrap().documents::<Value>().unwrap()[0].value, json!({"a": {"b": 2}}));
}

#[test]
fn common_slips_come_with_their_remedy() {
    assert_refused("verbs: [*]", "a.yaml:1: invalid YAML: put a lone * or & in quotes");
    assert_refused("a:\n\tb: 1", "a.yaml:2: invalid YAML: a tab is not allowed here");
    assert_refused("a:\u{a0}1\nb: 2", "line 1 has a no-break space");
    assert_refused("a: !secret", "put a value that starts with ! in quotes");
    assert_refused("commit: 12e4567", "a.yaml:1: commit: not a finite number; put it in quotes");
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(parse(nested(64)).is_ok());
    for text in [nested(65), nested(100_000), "- ".repeat(100_000)] {
        assert_refused(text, "a.yaml:1: nested deeper than the limit of 64 levels");
    }
    let mut chain = format!("a0: &a0 {}\n", nested(30));
    for level in 1..20 {
        let (open, close) = ("[".repeat(30), "]".repeat(30));
        chain += &format!("a{level}: &a{level} {open}*a{}{close}\n", level - 1);
    }
    assert_refused(chain, "nested deeper than the limit of 64 levels");
}

#[test]
fn aliases_cannot_blow_a_file_up() {
    let mut laughs = String::from("a0: &a0 [x]\n");
    for level in 1..12 {
        laughs += &format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9));
    }
    assert_refused(laughs, "aliases expand past the limit of 250000 values");
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a, ".repeat(1000));
    assert_refused(long, "aliases expand the text past the limit of 2Mi");
    assert_refused("a: &a [*a]", "an alias refers to the value that holds it");
}

#[test]
fn a_later_fault_is_placed_at_its_field_or_the_closest_ancestor() {
    let text = b"items: [a]\n---\nkind: List\nitems:\n- name: a\n- kind: b\n  name: c\n";
    let source = Source::new(Path::new("a.yaml"), text, FORMAT).unwrap();
    let shown = |field| source.error(3, field, "bad").to_string();
    assert_eq!(shown("items[1].name"), "a.yaml:7: items[1].name: bad");
    assert_eq!(shown("items[1].other"), "a.yaml:6: items[1].other: bad");
    assert_eq!(shown(""), "a.yaml:3: bad");
}

#[test]
fn a_key_cannot_put_control_characters_in_an_error() {
    let message = parse("\"\\e[2J\\n\": 1\n\"\\e[2J\\n\": 2\n").unwrap_err();
    assert!(message.contains("set twice") && !message.contains(char::is_control), "{message}");
}
