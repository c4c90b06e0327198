//! Sending a step's reviews to the plugin, as an API server would.

use berth_model::key::Key;
use berth_model::selector::Labels;
use berth_model::webhook::admission::{self, Verdict};
use berth_model::webhook::configuration::Identity;
use berth_model::webhook::{self, Operation, Webhook, conversion};
use berth_runtime::Unanswered;
use serde::Deserialize;
use serde_json::{Value, json};

use super::format::{Admit, Convert, SOMEONE, each};
use super::review::{Admission, Conversion};
use super::server::{Place, Served};
use super::setup::Setup;
use super::{Error, fixture};

/// The outcome has the object if that has changed, or with `wants_object`.
pub async fn admit(setup: &Setup, given: &Admit, wants_object: bool) -> Result<Admission, Error> {
    let context = setup.context.clone();
    let webhook = named(&context.plugin.set.descriptor.webhooks, given.webhook.as_deref())?.clone();
    let review = review(setup, &webhook, given)?;
    let request = admission::Request::parse(&review.to_string()).map_err(Error::refused)?;
    let [object, old_object] = ["object", "oldObject"].map(|it| &review["request"][it]);
    if let Some(reason) = why_skipped(setup, &webhook, &request, [object, old_object]) {
        setup.observer.seen.lock().remarks.push(format!("the webhook was not called: {reason}"));
        return Ok(Admission::bare("skipped".into()));
    }
    context.may_admit(&webhook).map_err(Error::refused)?;
    let call = async move { context.admit(&webhook, &request).await };
    let verdict = setup.sandbox.threads().spawn(call).await.map_err(Error::refused)?;
    let words = setup.observer.seen.lock().words.take();
    let Verdict { denial, warnings, patch } = match verdict {
        Ok(verdict) => verdict,
        Err(unanswered) => return failure(setup, unanswered, words).map(Admission::bare),
    };
    let mut outcome = Admission { warnings: Some(warnings), ..Admission::bare("allow".into()) };
    if let Some(denial) = denial {
        outcome.answer = words.map_or("deny".into(), |words| json!({"deny": words}));
        outcome.causes = Some(denial.causes.iter().map(|cause| json!(cause)).collect());
    } else if wants_object || !patch.is_empty() {
        let object = outcome.object.insert(object.clone());
        json_patch::patch(object, &patch).map_err(Error::refused)?;
    }
    Ok(outcome)
}

pub async fn convert(setup: &Setup, given: &Convert) -> Result<Conversion, Error> {
    let context = setup.context.clone();
    let conversion = converter(&context.plugin.set.descriptor.conversions, given)?.clone();
    let review = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "ConversionReview",
        "request": {"uid": "case", "desiredAPIVersion": given.api_version, "objects": given.objects},
    });
    let call = async move {
        let review = review.to_string();
        let request = conversion::Request::parse(&review).map_err(Unanswered::Failed)?;
        Ok(request.response(&context.convert(&conversion, &request).await?))
    };
    let response = setup.sandbox.threads().spawn(call).await.map_err(Error::refused)?;
    let words = setup.observer.seen.lock().words.take();
    match response {
        Ok(response) => {
            let review: Value = serde_json::from_str(&response).map_err(Error::refused)?;
            let objects = Vec::deserialize(&review["response"]["convertedObjects"]);
            objects.map(Conversion::of).map_err(Error::refused)
        }
        Err(unanswered) => {
            Ok(Conversion { answer: failure(setup, unanswered, words)?, objects: None })
        }
    }
}

/// As a case states it. `words` are those of the plugin's answer.
fn failure(setup: &Setup, unanswered: Unanswered, words: Option<String>) -> Result<Value, Error> {
    let (Unanswered::Trapped(message) | Unanswered::Failed(message)) = unanswered else {
        return Err(Error::refused(unanswered));
    };
    let seen = &mut *setup.observer.seen.lock();
    let trap = seen.trap.take();
    if trap.as_ref().map_or(words.as_ref() == Some(&message), |trap| trap.own) {
        return Ok(json!({"error": message}));
    }
    seen.remarks.push(format!("the host says: {message}"));
    Ok(trap.map_or("error".into(), |trap| json!({"trap": trap.cause.as_str()})))
}

fn named<'a>(webhooks: &'a [Webhook], name: Option<&str>) -> Result<&'a Webhook, Error> {
    let found = match name {
        Some(name) => webhooks.iter().find(|webhook| webhook.name == name),
        None => webhooks.first().filter(|_| webhooks.len() == 1),
    };
    let names = Vec::from_iter(webhooks.iter().map(|webhook| webhook.name.as_str()));
    found.ok_or_else(|| match names.join(", ").as_str() {
        "" => Error::at("webhook", "the plugin declares no webhooks; check `given.config`"),
        names => Error::at("webhook", format!("name one of the plugin's webhooks: {names}")),
    })
}

/// The AdmissionReview, with the defaults for what `given` leaves out.
fn review(setup: &Setup, webhook: &Webhook, given: &Admit) -> Result<Value, Error> {
    let kind = &webhook.reach.kind;
    let check = |field, object: &Option<Value>| {
        object.as_ref().map(|it| placed(webhook, it).map_err(|it| it.under(field))).transpose()
    };
    let (new, old) = (check("object", &given.object)?, check("oldObject", &given.old_object)?);
    let Some((key, _)) = new.clone().or(old.clone()) else {
        return Err(Error::at("object", "give the object, or for a DELETE the `oldObject`"));
    };
    if old.as_ref().is_some_and(|(old_key, _)| *old_key != key) {
        return Err(Error::at("oldObject", "give it the name and the namespace of `object`"));
    }
    let stored = setup.server.store.get(&Place::of(kind.clone(), key.clone()));
    let stored =
        stored.filter(|_| given.operation != Some(Operation::Create) && takes_its_kind(webhook));
    let (object, old_object) = (new.map(|it| it.1), old.map(|it| it.1).or(stored));
    let operation = match (&object, &old_object) {
        (None, _) => Operation::Delete,
        (_, None) => Operation::Create,
        _ => Operation::Update,
    };
    if let Some(stated) = given.operation.filter(|stated| *stated != operation) {
        let remedy = match stated {
            Operation::Create => "a CREATE has an `object`, and no `oldObject`",
            Operation::Update => "an UPDATE has an `object`, and an `oldObject` or a stored one",
            Operation::Delete => "a DELETE has an `oldObject`, and no `object`",
        };
        return Err(Error::at("operation", remedy));
    }
    let user = admission::User {
        name: given.user.clone().unwrap_or(SOMEONE.into()),
        uid: given.uid.clone().unwrap_or_default(),
        groups: given.groups.clone(),
        extra: given.extra.clone(),
    };
    Ok(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "case",
        "resource": {"group": kind.group(), "version": kind.version(), "resource": kind.resource()},
        "subResource": webhook.subresource.as_deref().unwrap_or_default(),
        "namespace": key.namespace(),
        "name": key.name(),
        "operation": operation,
        "userInfo": user,
        "object": object,
        "oldObject": old_object,
        "dryRun": given.dry_run,
    }}))
}

/// Other subresources have kinds of their own, such as Scale.
fn takes_its_kind(webhook: &Webhook) -> bool {
    matches!(webhook.subresource.as_deref(), None | Some("status"))
}

/// Checks an object of a request, and gives it its namespace. It may have no name yet.
fn placed(webhook: &Webhook, object: &Value) -> Result<(Key, Value), Error> {
    let (kind, metadata) = (&webhook.reach.kind, &object["metadata"]);
    for (field, expected) in [("kind", kind.kind()), ("apiVersion", kind.api_version())] {
        if takes_its_kind(webhook) && object[field] != expected {
            return Err(Error::at(field, format!("expected {expected}, which the webhook takes")));
        }
    }
    if !metadata.is_object() {
        return Err(Error::at("metadata", "expected a mapping, with a name or a generateName"));
    }
    let is_nameless = metadata["name"].is_null();
    let mut named =
        json!({"apiVersion": kind.api_version(), "kind": kind.kind(), "metadata": metadata});
    if is_nameless {
        named["metadata"]["name"] = "generated".into();
    }
    let mut kinds = vec![Served::new(kind.clone(), !webhook.reach.cluster_scoped)];
    let (key, mut object) = (fixture::locate(&mut kinds, &named)?.key, object.clone());
    if !key.namespace().is_empty() {
        object["metadata"]["namespace"] = key.namespace().into();
    }
    Ok((if is_nameless { Key::new(key.namespace(), "") } else { key }, object))
}

/// Why an API server would not call the webhook, as far as that can be told without one.
fn why_skipped(
    setup: &Setup,
    webhook: &Webhook,
    request: &admission::Request,
    objects: [&Value; 2],
) -> Option<&'static str> {
    let (settings, namespace) = (setup.context.plugin.settings(), &request.namespace);
    let host = Identity { namespace: String::new(), name: String::new(), homes: Vec::new() };
    let is_outside = !(settings.namespaces.is_empty() || settings.namespaces.contains(namespace))
        || host.spared(settings).any(|spared| spared == namespace);
    let is_selected = |object: &&Value| {
        let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
        let labels = Labels::from_iter(labels.filter_map(|(name, it)| Some((name, it.as_str()?))));
        !object.is_null() && webhook.object_selector.matches(&labels)
    };
    if !request.is_for(webhook) {
        Some("it is not declared for this operation or this namespace")
    } else if is_outside && !namespace.is_empty() {
        Some("the settings do not grant this namespace")
    } else {
        (!objects.iter().any(is_selected)).then_some("its objectSelector does not match")
    }
}

fn converter<'a>(
    conversions: &'a [webhook::Conversion],
    given: &Convert,
) -> Result<&'a webhook::Conversion, Error> {
    let Some(first) = given.objects.first() else {
        return Err(Error::at("objects", "give an object to convert"));
    };
    let of_kind = conversions.iter().filter(|it| first["kind"] == it.kinds[0].kind());
    let Some(conversion) = of_kind.max_by_key(|it| it.knows(&given.api_version)) else {
        let message = "the plugin has no conversion for this kind; \
            an optional one needs allow.webhooks in the settings";
        return Err(Error::at("objects[0].kind", message));
    };
    let check_version = |version: Option<&str>| {
        let known = Vec::from_iter(conversion.kinds.iter().map(|kind| kind.api_version()));
        match version.is_some_and(|version| conversion.knows(version)) {
            true => Ok(()),
            false => Err(Error::at("apiVersion", format!("expected one of {}", known.join(", ")))),
        }
    };
    check_version(Some(&given.api_version))?;
    each("objects", &given.objects, |object| match object["kind"] == first["kind"] {
        true => check_version(object["apiVersion"].as_str()),
        false => Err(Error::at("kind", "a step converts one kind; give this one its own")),
    })?;
    Ok(conversion)
}
