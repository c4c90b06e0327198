//! The calls that reach beyond a key's own objects.

use berth_sdk::http::{Call, Request, Response};
use berth_sdk::prelude::*;
use berth_sdk::{Metric, members, readiness};

use crate::{ConfigMap, Probe, Secret};

pub fn plugin(namespace: String) -> Plugin {
    let reach = Controller::new("reach", reconcile).writes_status();
    Plugin::new()
        .controller(reach.owns::<Secret>().owns_watch(Watch::of::<Secret>().in_members()))
        .handler(move |request| echo(request, &namespace))
        .watch(Watch::of::<ConfigMap>().named("maps"))
        .access(Access::to::<ConfigMap>().patch())
        .rule_for_names("", "serviceaccounts", &["one"], &["impersonate"])
        .template("stamper", stamper)
}

fn echo(request: Request, namespace: &str) -> Result<Response> {
    let found = Cache::<ConfigMap>::named("maps")
        .namespace(namespace)
        .get(request.path.trim_start_matches("/maps/"))?;
    let found = found.ok_or_else(|| Error::new("a secret"))?;
    let user = request.user.as_ref().map(|user| user.name.as_str());
    let seen =
        [Some(&*found.data["note"]), request.query.as_deref(), request.header("X-Sent"), user];
    let seen = seen.map(Option::unwrap_or_default).join(" ");
    Ok(Response::new(201).with_header("X-Seen", seen).with_body(request.body))
}

fn stamper(stamp: String) -> Result<Controller<Value>> {
    Ok(Controller::watching("any", Watch::of::<ConfigMap>().labels("stamp"), move |_, cx| {
        api::<ConfigMap>()
            .namespace(cx.namespace())
            .patch(cx.name(), &json!({"data": {"stamp": stamp}}))?;
        Ok(Action::done())
    }))
}

fn reconcile(Probe { spec }: Probe, cx: &Context) -> Result<Action> {
    let note = &spec.note;
    let status = match spec.r#do.as_str() {
        "call" => json!({"called": call(note)}),
        "report" => report(cx, note)?,
        "spread" => spread(cx, note)?,
        "declare" => json!({"ready": cx.declare("stamps", "stamper", note)?.ready}),
        "absent" => {
            let patched = api::<ConfigMap>().namespace(cx.namespace()).patch(note, &json!({}));
            json!({"absent": patched.is_err_and(|error| error.is("NotFound"))})
        }
        _ => json!({"time": format!("{:?}", std::time::SystemTime::now())}),
    };
    cx.set_status(&status).map(|()| Action::done())
}

fn call(url: &str) -> String {
    match Call::post(url).header("X-Sent", "yes").body("sent 🦀").send() {
        Ok(response) => {
            let length = response.header("Content-Length").unwrap_or_default();
            format!("{} {length} {}", response.status, String::from_utf8_lossy(&response.body))
        }
        Err(error) => error.reason().unwrap_or_default().into(),
    }
}

fn report(cx: &Context, name: &str) -> Result<Value> {
    let conditions = cx.conditions()?;
    let Some(found) = Cache::<ConfigMap>::named("maps").namespace(cx.namespace()).get_raw(name)?
    else {
        let conditions =
            conditions.set("Found", false, "Missing", name).set("Waiting", None, "", "");
        return Ok(json!({"conditions": conditions}));
    };
    Event::warning("Seen", cx.name())
        .regarding(&ConfigMap::kind(), &found.decode()?.metadata)
        .record();
    Metric::counter("reports_total").record(2.0);
    Metric::gauge("level").help("A level.").label("probe", cx.name()).record(3.0);
    Metric::histogram("delay_seconds").record(0.5);
    Ok(json!({
        "verdict": format!("{:?}", readiness(&found)?.status),
        "conditions": conditions.set("Found", true, "Seen", name).remove("Waiting"),
    }))
}

fn spread(cx: &Context, note: &str) -> Result<Value> {
    let secret = |name: &str| json!({"metadata": {"name": name}, "data": {"note": note}});
    cx.children::<Secret>().without_owner_reference().apply(&secret("lone"))?;
    let mut seen = json!({});
    for name in members()?.into_iter().filter(|member| member.ready).map(|member| member.name) {
        cx.children::<Secret>().member(&name).apply(&secret(&name))?;
        let copy = cache::<Secret>().member(&name).namespace(cx.namespace()).get(&name)?;
        seen[&name] = json!(copy.map(|copy| copy.data["note"].clone()));
    }
    Ok(json!({"members": seen}))
}
