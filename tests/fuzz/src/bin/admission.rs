//! The patch for any review and any answer applies to the review's object.

#![no_main]

use berth_model::descriptor::Descriptor;
use berth_model::webhook::admission::Request;
use serde_json::Value;

const DESCRIPTOR: &str =
    r#"{"webhooks": [{"name": "h", "type": "mutating", "apiVersion": "v1", "kind": "Pod"}]}"#;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (review, answer) = input.split_once('\n').unwrap_or((input, ""));
    let Ok(request) = Request::parse(review) else { return };
    let webhook = Descriptor::parse("fuzz", DESCRIPTOR).unwrap().webhooks.remove(0);
    let Ok(verdict) = request.judge(&webhook, answer, str::to_owned) else { return };
    let response: Value = serde_json::from_str(&request.response(&verdict, "Pod")).unwrap();
    assert_eq!(response["response"]["uid"], request.uid);
    if let Some(object) = request.object.filter(|_| !verdict.patch.is_empty()) {
        json_patch::patch(&mut serde_json::from_str(object.get()).unwrap(), &verdict.patch)
            .unwrap();
    }
});
