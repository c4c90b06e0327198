//! Each item of a list page is stored as JSON that reads back as the same object.

#![no_main]

use berth_kube::informer::{Form, Object, Page};
use berth_model::kind::Kind;

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let kind = Kind::new("v1", "Pod", None).expect("it is a kind");
    for metadata_only in [false, true] {
        let form = Form { metadata_only, ..Form::whole(Some(&kind)) };
        for object in Page::parse(json, form).map(|page| page.items).unwrap_or_default() {
            let again =
                Object::parse(object.json().as_bytes(), form).expect("it is stored as JSON");
            assert!(again == object, "{} became {}", object.json(), again.json());
            assert_eq!(again.finalizers, object.finalizers);
        }
    }
});
