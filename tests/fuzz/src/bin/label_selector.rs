//! A label selector means the same once printed, which is how the API server gets it.

#![no_main]

use berth_model::selector::{Labels, Selector};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, labels) = input.split_once('\n').unwrap_or((input, ""));
    let Ok(selector) = text.parse::<Selector>() else { return };
    let printed: Selector = selector.to_string().parse().expect("what is printed parses");
    assert_eq!(printed, selector);

    let labels: Labels = labels.lines().filter_map(|line| line.split_once('=')).collect();
    if selector.matches(&labels) {
        // Dependencies are indexed by these, so a match that lacks one would wake nobody.
        for (name, values) in selector.anchors() {
            assert!(labels.get(name).is_some_and(|value| values.contains(value)));
        }
    }
});
