//! An accepted descriptor or declaration points only at watches that it has, and the host
//! keeps every field that it shows or compares.

#![no_main]

use berth_model::descriptor::{Declaration, Descriptor, Fields};
use berth_model::rule;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (base, declaration) = input.split_once('\n').unwrap_or((input, ""));
    let Ok(descriptor) = Descriptor::parse("fuzz", base) else { return };
    check(&descriptor);
    if let Ok(declaration) = Declaration::parse("fuzz", &descriptor, declaration) {
        check(&declaration.descriptor);
    }
});

fn check(Descriptor { watches, controllers, rules, webhooks, .. }: &Descriptor) {
    for controller in controllers {
        assert!(controller.primary.is_none_or(|primary| watches[primary].is_required()));
        assert!(controller.owns.iter().all(|owned| *owned < watches.len()));
    }
    for Fields { compared, shown, kept } in watches.iter().map(|watch| &watch.chosen) {
        assert!(kept.covers(shown) && shown.covers(compared));
        assert!(compared.field("metadata").and_then(|it| it.field("uid")).is_some());
    }
    assert!(webhooks.iter().flat_map(|it| it.reads.iter()).all(|read| *read < watches.len()));
    assert!(rule::missing(rules, &rule::compact(rules)).is_empty());
}
