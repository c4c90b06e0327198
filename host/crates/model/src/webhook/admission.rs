//! An AdmissionReview, the plugin's part in it, and its response.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use json_patch::Patch;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Operation, Purpose, Webhook, mutation};
use crate::call::StatusCause;
use crate::{json, text};

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";

/// Two objects of the API server's largest size, and room for the rest.
pub const MAX_BYTES: usize = 7 << 20;
/// The most warnings, and the most causes, that reach the user.
const MAX_ITEMS: usize = 50;

/// What the API server asks.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub uid: String,
    pub resource: Resource,
    #[serde(default)]
    pub sub_resource: String,
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    pub name: String,
    pub operation: Operation,
    #[serde(default)]
    pub user_info: User,
    pub object: Option<Box<RawValue>>,
    pub old_object: Option<Box<RawValue>>,
    pub dry_run: Option<bool>,
    pub options: Option<Box<RawValue>>,
}

#[derive(Debug, Deserialize)]
pub struct Resource {
    #[serde(default)]
    pub group: String,
    pub version: String,
    pub resource: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    #[serde(alias = "username")]
    pub name: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    result: Outcome,
    message: Option<String>,
    #[serde(default)]
    causes: Vec<StatusCause>,
    #[serde(default)]
    warnings: Vec<String>,
    object: Option<Value>,
    unchanged: Option<Value>,
    status: Option<Status>,
}

/// What a denial's Status has beside its message and its causes, where the plugin chooses that.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Status {
    code: u16,
    reason: String,
    group: String,
    kind: String,
    name: String,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Allow,
    Deny,
    Error,
}

/// What becomes of a request. The default allows it as it is.
#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    pub denial: Option<Denial>,
    pub warnings: Vec<String>,
    /// Empty if it is denied.
    pub patch: Patch,
}

#[derive(Debug, PartialEq)]
pub struct Denial {
    /// It repeats the causes, unless there is a `status`.
    pub message: String,
    pub causes: Vec<StatusCause>,
    pub status: Option<Status>,
}

impl Request {
    /// An error quotes no object.
    pub fn parse(review: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Review {
            api_version: String,
            kind: String,
            request: Request,
        }
        let expected = format!("expected an {KIND} of {API_VERSION}");
        let Review { api_version, kind, request } =
            json::decode(review).map_err(|error| format!("{expected}: {error}"))?;
        let is_object =
            |it: &Option<Box<RawValue>>| it.as_ref().is_some_and(|it| it.get().starts_with('{'));
        match request.operation {
            _ if api_version != API_VERSION || kind != KIND => Err(expected),
            _ if request.uid.is_empty() => Err(format!("{expected}: request.uid is empty")),
            Operation::Create | Operation::Update if !is_object(&request.object) => {
                Err(format!("{expected}: request.object is no object"))
            }
            _ => Ok(request),
        }
    }

    /// Whether it is for the resource and an operation of `webhook`, in whichever version.
    pub fn is_for(&self, webhook: &Webhook) -> bool {
        let (kind, namespaces) = (&webhook.reach.kind, &webhook.reach.namespaces);
        let is_namespace = self.resource.group.is_empty() && self.resource.resource == "namespaces";
        (kind.group(), kind.resource()) == (&self.resource.group, &self.resource.resource)
            && webhook.subresource.as_deref().unwrap_or_default() == self.sub_resource
            && webhook.operations.contains(&self.operation)
            && webhook.reach.cluster_scoped == (self.namespace.is_empty() || is_namespace)
            && (namespaces.is_empty() || namespaces.contains(&self.namespace))
    }

    /// What the export `admit` is given.
    pub fn for_plugin(&self, webhook: &Webhook) -> String {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Given<'a> {
            webhook: &'a str,
            uid: &'a str,
            operation: Operation,
            namespace: &'a str,
            name: &'a str,
            object: Option<&'a RawValue>,
            old_object: Option<&'a RawValue>,
            user: &'a User,
            dry_run: bool,
            options: Option<&'a RawValue>,
        }
        let given = Given {
            webhook: &webhook.name,
            uid: &self.uid,
            operation: self.operation,
            namespace: if webhook.reach.cluster_scoped { "" } else { &self.namespace },
            name: &self.name,
            object: self.object.as_deref(),
            old_object: self.old_object.as_deref(),
            user: &self.user_info,
            dry_run: self.dry_run == Some(true),
            options: self.options.as_deref(),
        };
        serde_json::to_string(&given).expect("plain data serialises")
    }

    /// Reads the plugin's answer. `shown` makes each of its texts fit for the user. An error is
    /// for the operator.
    pub fn judge(
        &self,
        webhook: &Webhook,
        answer: &str,
        shown: impl Fn(&str) -> String,
    ) -> Result<Verdict, String> {
        let invalid = |error: &str| format!("its answer is invalid: {error}");
        let Answer { result, message, mut causes, warnings, object, unchanged, mut status } =
            json::decode(answer).map_err(|error| invalid(&error))?;
        let message = message.filter(|it| !it.is_empty());
        let warnings = warnings.iter().take(MAX_ITEMS).map(|it| shown(it)).collect();
        let may_change = result == Outcome::Allow && webhook.purpose == Purpose::Mutating;
        match (result, object) {
            (Outcome::Error, _) => Err(message.unwrap_or("it failed, with no message".into())),
            (_, Some(_)) if !may_change => {
                Err(invalid("only a mutating webhook that allows may give an object"))
            }
            (Outcome::Allow, _) if !causes.is_empty() => Err(invalid("causes are only for deny")),
            (Outcome::Allow, _) if status.is_some() => Err(invalid("status is only for deny")),
            (Outcome::Allow, None) => Ok(Verdict { warnings, ..Verdict::default() }),
            (Outcome::Allow, Some(object)) => {
                let patch =
                    self.patch(unchanged.as_ref(), &object).map_err(|error| invalid(&error))?;
                Ok(Verdict { denial: None, warnings, patch })
            }
            (Outcome::Deny, _) => {
                causes.truncate(MAX_ITEMS);
                for StatusCause { reason, message, field } in &mut causes {
                    let known =
                        if reason.is_empty() { "FieldValueInvalid" } else { reason.as_str() };
                    (*reason, *message, *field) = (shown(known), shown(message), shown(field));
                }
                if let Some(Status { code, reason, group, kind, name }) = &mut status {
                    *code = if (400..600).contains(code) { *code } else { 400 };
                    [reason, group, kind, name].into_iter().for_each(|it| *it = shown(it));
                }
                let listed = causes.iter().filter(|_| status.is_none());
                let listed = listed.map(|it| match it.field.as_str() {
                    "" => it.message.clone(),
                    field => format!("{field}: {}", it.message),
                });
                let parts = Vec::from_iter(message.map(|it| shown(&it)).into_iter().chain(listed));
                let denial = Some(Denial { message: parts.join("; "), causes, status });
                Ok(Verdict { denial, warnings, patch: Patch::default() })
            }
        }
    }

    fn patch(&self, unchanged: Option<&Value>, object: &Value) -> Result<Patch, String> {
        if !object.is_object() || unchanged.is_some_and(|it| !it.is_object()) {
            return Err("object and unchanged must be objects".into());
        }
        if unchanged == Some(object) {
            return Ok(Patch::default());
        }
        let original: Value = json::decode(self.object.as_ref().map_or("{}", |it| it.get()))?;
        let merged = mutation::merge(&original, unchanged.unwrap_or(&original), object)?;
        let fixed = ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/uid"];
        match fixed.into_iter().find(|it| original.pointer(it) != merged.pointer(it)) {
            Some(field) => Err(format!("it changes {}", field[1..].replace('/', "."))),
            None => Ok(json_patch::diff(&original, &merged)),
        }
    }

    /// The AdmissionReview that answers it. `kind` names the object in a denial.
    pub fn response(&self, verdict: &Verdict, kind: &str) -> String {
        let mut response = json!({"uid": self.uid, "allowed": verdict.denial.is_none()});
        if !verdict.warnings.is_empty() {
            // The API server drops a warning that has a line break.
            response["warnings"] = verdict.warnings.iter().map(|it| text::printable(it)).collect();
        }
        if !verdict.patch.is_empty() {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(json!(verdict.patch).to_string()).into();
        }
        if let Some(Denial { message, causes, status }) = &verdict.denial {
            response["status"] = match (status, causes.as_slice()) {
                (Some(Status { code, reason, group, kind, name }), _) => {
                    let mut status = json!({"code": code, "reason": reason, "message": message});
                    if !kind.is_empty() || !causes.is_empty() {
                        status["details"] =
                            json!({"group": group, "kind": kind, "name": name, "causes": causes});
                    }
                    status
                }
                (None, []) => json!({"code": 403, "reason": "Forbidden", "message": message}),
                (None, _) => {
                    json!({"code": 422, "reason": "Invalid", "message": message, "details": {
                        "group": self.resource.group, "kind": kind, "name": self.name, "causes": causes,
                    }})
                }
            };
        }
        json!({"apiVersion": API_VERSION, "kind": KIND, "response": response}).to_string()
    }
}

impl Verdict {
    pub fn warning(text: String) -> Self {
        Self { warnings: vec![text], ..Self::default() }
    }

    /// What a dry run says in place of denying or changing. It names fields, and no values.
    pub fn in_words(&self) -> Option<String> {
        let fields = Vec::from_iter(self.patch.iter().take(5).map(|it| it.path().to_string()));
        match &self.denial {
            Some(denial) => Some(format!("would deny this: {}", denial.message)),
            None if fields.is_empty() => None,
            None => Some(format!("would change {}", text::some_of(&fields, self.patch.len()))),
        }
    }
}
