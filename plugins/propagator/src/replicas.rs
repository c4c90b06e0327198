//! Leaves a copy's replicas to an autoscaler in its member.

use berth_sdk::prelude::*;

/// The field manager of a HorizontalPodAutoscaler's writes, as a conflict quotes it.
const AUTOSCALER: &str = "\"kube-controller-manager\"";

/// Applies a copy over the one in `there`, which is the member's cache.
pub fn apply(copies: &Api<Dynamic>, there: &Cache<Dynamic>, copy: &Dynamic) -> Result<()> {
    let scaled = match replicas(copy) {
        Some(wanted) => {
            there.get(&copy.metadata.name)?.is_some_and(|it| replicas(&it) != Some(wanted))
        }
        None => false,
    };
    if !scaled {
        return copies.apply(copy).map(drop);
    }
    // Caches have no managedFields, so only a conflict tells who has scaled it.
    let conflict = match copies.clone().without_force().apply(copy) {
        Err(error) if error.is("Conflict") => error,
        outcome => return outcome.map(drop),
    };
    let mut causes = conflict.causes().iter();
    let mut copy = copy.clone();
    if causes.any(|cause| cause.field == ".spec.replicas" && cause.message.contains(AUTOSCALER))
        && let Some(Value::Object(spec)) = copy.fields.get_mut("spec")
    {
        spec.remove("replicas");
    }
    copies.apply(&copy).map(drop)
}

fn replicas(object: &Dynamic) -> Option<&Value> {
    object.fields.get("spec")?.get("replicas")
}
