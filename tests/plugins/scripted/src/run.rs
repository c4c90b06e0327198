//! Chooses a script and runs its steps.

use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::host;
use crate::script::{Action, Config, Step};
use crate::template::{fill, text};

const ANNOTATION: &str = "berth.dev/script";
const POLL_MS: u64 = 25;

/// The name of this instance's first call.
static INSTANCE: OnceLock<String> = OnceLock::new();

pub fn describe(raw: Value) -> Result<Value, String> {
    let config = Config::deserialize(&raw).map_err(|error| format!("bad script: {error}"))?;
    if config.descriptor.is_null() {
        return Err("the config has no descriptor".into());
    }
    Run::new(json!({}), raw, true).steps(&config.describe)?;
    Ok(config.descriptor)
}

pub fn reconcile(request: Value) -> Value {
    let (config, mut run) = start(&request);
    let annotation = request["object"]["metadata"]["annotations"][ANNOTATION].as_str();
    let outcome = match annotation.map(serde_json::from_str::<Vec<Step>>) {
        Some(Ok(steps)) => run.steps(&steps),
        Some(Err(error)) => Err(format!("bad script in {ANNOTATION}: {error}")),
        None => {
            let own = config.controllers.get(&text(&request["controller"]));
            run.steps(own.unwrap_or(&config.steps))
        }
    };
    run.finish(match outcome {
        Ok(answer) => answer.unwrap_or_else(|| json!({"result": "done"})),
        Err(message) => json!({"result": "error", "message": message}),
    })
}

pub fn handle(request: Value) -> Value {
    let (config, mut run) = start(&request);
    let outcome = run.steps(&config.handler);
    run.finish(match outcome {
        Ok(answer) => answer.unwrap_or_else(|| json!({"status": 200})),
        Err(message) => json!({"status": 500, "body": message}),
    })
}

pub fn admit(request: Value) -> Value {
    let (config, mut run) = start(&request);
    let outcome =
        run.steps(config.webhooks.get(&text(&request["webhook"])).map_or(&[], Vec::as_slice));
    run.finish(match outcome {
        Ok(answer) => answer.unwrap_or_else(|| json!({"result": "allow"})),
        Err(message) => json!({"result": "error", "message": message}),
    })
}

pub fn convert(request: Value) -> Value {
    let (config, mut run) = start(&request);
    let mut objects = Vec::new();
    for object in request["objects"].as_array().into_iter().flatten() {
        run.variables["object"] = object.clone();
        match run.steps(&config.conversion) {
            Ok(answer) => objects.push(answer.unwrap_or_else(|| json!({}))),
            Err(message) => return run.finish(json!({"error": message})),
        }
    }
    run.finish(json!({"objects": objects}))
}

pub fn map(mut request: Value, objects: &[Value]) -> Value {
    for event in request["events"].as_array_mut().into_iter().flatten() {
        for side in ["object", "previous"] {
            event[side] = event[side].as_u64().map(|at| objects[at as usize].clone()).into();
        }
    }
    let (config, mut run) = start(&request);
    let (mut keys, mut indexes, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    for (at, event) in request["events"].as_array().into_iter().flatten().enumerate() {
        for name in ["watch", "cause", "object", "previous"] {
            run.variables[name] = event[name].clone();
        }
        let answer = run.steps(&config.mapper).unwrap_or_else(|message| {
            errors.push(json!({"event": at, "message": message}));
            None
        });
        for (list, name) in [(&mut keys, "keys"), (&mut indexes, "indexes")] {
            for mut item in answer.iter().filter_map(|it| it[name].as_array()).flatten().cloned() {
                item["event"] = at.into();
                list.push(item);
            }
        }
    }
    run.finish(json!({"keys": keys, "indexes": indexes, "errors": errors}))
}

fn start(request: &Value) -> (Config, Run) {
    let raw = host::parse(host::config());
    let config = Config::deserialize(&raw).expect("describe accepted this config");
    let run = Run::new(request.clone(), raw, config.quiet);
    run.log("scripted call", json!({"request": request, "instance": run.variables["instance"]}));
    (config, run)
}

struct Run {
    variables: Value,
    quiet: bool,
}

impl Run {
    fn new(request: Value, config: Value, quiet: bool) -> Self {
        let mut variables = request.clone();
        variables["request"] = request;
        variables["config"] = config;
        let call = host::random_hex(4);
        variables["instance"] = INSTANCE.get_or_init(|| call.clone()).as_str().into();
        variables["call"] = call.into();
        Self { variables, quiet }
    }

    /// Gives the answer, if a step chose one.
    fn steps(&mut self, steps: &[Step]) -> Result<Option<Value>, String> {
        for (number, step) in steps.iter().enumerate() {
            let items = match step.each.as_ref().map(|each| fill(each, &self.variables)) {
                None => vec![Value::Null],
                Some(Value::Array(items)) => items,
                Some(count) => (0..count.as_u64().unwrap_or_default()).map(Value::from).collect(),
            };
            for item in items {
                self.variables["item"] = item;
                if let Some(answer) = self.step(number, step)? {
                    return Ok(Some(answer));
                }
            }
        }
        Ok(None)
    }

    fn step(&mut self, number: usize, step: &Step) -> Result<Option<Value>, String> {
        self.variables["now"] = host::now_ms().into();
        if step.only_if.as_ref().is_some_and(|condition| !condition.holds(&self.variables))
            || step.unless.as_ref().is_some_and(|condition| condition.holds(&self.variables))
        {
            return Ok(None);
        }
        let (args, body) = (fill(&step.args, &self.variables), fill(&step.body, &self.variables));
        if matches!(step.action, Action::Answer) {
            return Ok(Some(args));
        }
        let result = loop {
            let result = host::call(step.action, &args, &body);
            self.variables["last"] = result.clone();
            if let Some(name) = &step.name {
                self.variables[name] = result.clone();
            }
            let failed = result["ok"] == false && !step.may_fail;
            if failed || step.until.as_ref().is_none_or(|until| until.holds(&self.variables)) {
                break result;
            }
            host::sleep(POLL_MS);
        };
        if !step.quiet {
            let fields =
                json!({"step": number, "do": step.action, "as": step.name, "result": result});
            self.log("scripted step", fields);
        }
        match &result["error"] {
            error if error.is_null() || step.may_fail => Ok(None),
            error => Err(format!(
                "step {number}: {}: {}",
                text(&error["reason"]),
                text(&error["message"])
            )),
        }
    }

    fn finish(self, answer: Value) -> Value {
        self.log("scripted answer", json!({"answer": answer}));
        answer
    }

    fn log(&self, message: &str, mut fields: Value) {
        if !self.quiet {
            fields["call"] = self.variables["call"].clone();
            fields["now"] = host::now_ms().into();
            host::log("info", message, &fields.to_string());
        }
    }
}
