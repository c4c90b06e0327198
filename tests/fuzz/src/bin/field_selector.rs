//! A field selector means the same once printed, and can judge any text.

#![no_main]

use berth_model::field_selector::FieldSelector;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, object) = input.split_once('\n').unwrap_or((input, "{}"));
    let Ok(selector) = text.parse::<FieldSelector>() else { return };
    let printed: FieldSelector = selector.to_string().parse().expect("what is printed parses");
    assert_eq!(printed, selector);
    assert_eq!(printed.matches(object), selector.matches(object));
});
