//! Whether the host takes the answer of a webhook or of a conversion. A denial is a success.

use berth_model::descriptor::Descriptor;
use berth_model::webhook::{Operation, admission, conversion};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::format::Export;

/// `request` is what the plugin was given.
pub fn is_success(export: Export, descriptor: &Descriptor, request: &str, answer: &str) -> bool {
    match export {
        Export::Admit => verdict(descriptor, request, answer).is_some(),
        Export::Convert => converted(request, answer).is_some(),
    }
}

fn verdict(descriptor: &Descriptor, request: &str, answer: &str) -> Option<admission::Verdict> {
    #[derive(Deserialize)]
    struct Given {
        webhook: String,
        operation: Operation,
        object: Option<Box<RawValue>>,
    }
    let Given { webhook, operation, object } = serde_json::from_str(request).ok()?;
    let webhook = descriptor.webhooks.iter().find(|it| it.name == webhook)?;
    let resource = json!({"version": "", "resource": ""});
    let blank = json!({"uid": "", "resource": resource, "operation": operation}).to_string();
    let request = admission::Request { object, ..serde_json::from_str(&blank).ok()? };
    request.judge(webhook, answer, str::to_owned).ok()
}

fn converted(request: &str, answer: &str) -> Option<Vec<Box<RawValue>>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Given<'a> {
        api_version: String,
        #[serde(borrow)]
        objects: Vec<&'a RawValue>,
    }
    let Given { api_version, objects } = serde_json::from_str(request).ok()?;
    let blank = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "ConversionReview",
        "request": {"uid": "", "desiredAPIVersion": api_version, "objects": []},
    });
    conversion::Request::parse(&blank.to_string()).ok()?.complete(&objects, answer).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_the_host_refuses_is_a_failure_and_a_denial_is_not() {
        let webhook = json!({"name": "w", "type": "mutating", "apiVersion": "v1", "kind": "Pod"});
        let descriptor = Descriptor::parse("p", &json!({"webhooks": [webhook]}).to_string());
        let descriptor = descriptor.unwrap();
        let admit = r#"{"webhook": "w", "operation": "CREATE", "object": {"kind": "Pod"}}"#;
        let convert = r#"{"apiVersion": "a.b/v2", "objects": [{"kind": "A"}]}"#;
        for (export, request, answer, expected) in [
            (Export::Admit, admit, r#"{"result": "deny"}"#, true),
            (Export::Admit, admit, r#"{"result": "allow", "object": {"kind": "Pod"}}"#, true),
            (Export::Admit, admit, r#"{"result": "allow", "object": {"kind": "B"}}"#, false),
            (Export::Admit, admit, r#"{"result": "error"}"#, false),
            (Export::Admit, admit, "allow", false),
            (Export::Convert, convert, r#"{"objects": [{}]}"#, true),
            (Export::Convert, convert, r#"{"objects": []}"#, false),
            (Export::Convert, convert, r#"{"error": "no"}"#, false),
            (Export::Convert, convert, "{", false),
        ] {
            assert_eq!(is_success(export, &descriptor, request, answer), expected, "{answer}");
        }
    }
}
