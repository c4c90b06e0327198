//! An accepted answer makes a response with as many objects as the review has.

#![no_main]

use berth_model::webhook::conversion::Request;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (review, answer) = input.split_once('\n').unwrap_or((input, ""));
    let Ok(request) = Request::parse(review) else { return };
    let Ok(converted) = request.complete(&request.batches().concat(), answer) else { return };
    // Objects pass as text, which may be nested too deep or hold too large a number for a Value.
    let Ok(response) = serde_json::from_str::<Value>(&request.response(&converted)) else { return };
    let objects = response["response"]["convertedObjects"].as_array().unwrap();
    assert_eq!(objects.len(), request.objects.len());
    assert!(objects.iter().all(|it| it["apiVersion"] == request.api_version));
});
