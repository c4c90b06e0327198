//! Repeating a recorded call, and finding where a module departs from it.

use std::sync::Arc;

use async_trait::async_trait;
use berth_model::call::{Call, CallError, Message, Refusal, Reply};
use berth_model::diff;
use berth_model::key::Key;
use berth_sandbox::{Cause, Host, Module, Runner};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::format::{Base64, End, Export, Recording, Returned, Step, Text};

/// How far the clock moves at each reading past the recorded ones, so that a wait can end.
const TICK: u64 = 1_000_000;

pub struct Replay {
    /// The steps, the logs and the end, a line each. They hold the plugin's text as it is.
    pub story: Vec<String>,
    pub backtrace: Option<String>,
    pub divergence: Option<Divergence>,
}

pub struct Divergence {
    /// From 1.
    pub step: usize,
    /// From the recording to the module.
    pub diff: String,
}

struct Player {
    recording: Arc<Recording>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    steps: usize,
    readings: usize,
    story: Vec<String>,
    divergence: Option<Divergence>,
    /// The guest has come as far as the recorded one had when its time ran out.
    out_of_time: bool,
}

/// Await it on the sandbox's threads.
pub async fn replay(recording: Arc<Recording>, module: Module) -> Replay {
    let player = Arc::new(Player { recording: recording.clone(), state: Mutex::default() });
    let runner = Runner::new(module.clone(), recording.limits.into(), false)
        .with_env(recording.env.clone().into_iter().collect());
    let head = request_for(&recording, &module);
    let (ended, trap) = match &recording.body {
        None => {
            let run = match recording.export {
                None => runner.reconcile(&head, player.clone()).await,
                Some(Export::Admit) => runner.admit(&head, player.clone()).await,
                Some(Export::Convert) => runner.convert(&head, player.clone()).await,
            };
            (End::of_answer(&run.result), run.result.err())
        }
        Some(Base64(body)) => {
            let result =
                runner.handle(Message { head, body: body.clone() }, player.clone()).await.result;
            (End::of_response(&result), result.err())
        }
    };
    let mut state = std::mem::take(&mut *player.state.lock());
    if state.divergence.is_none() {
        let end = if state.out_of_time { &recording.end } else { &ended };
        state.story.push(match end {
            End::Answer(answer) => format!("answer {}", answer.value()),
            End::Response { head, .. } => format!("response {}", head.value()),
            End::Trap { message, .. } => format!("trap: {message}"),
        });
        state.divergence = player.compare(state.steps, &shown_end(end));
    }
    let backtrace = trap.and_then(|trap| trap.backtrace);
    Replay { story: state.story, backtrace, divergence: state.divergence }
}

/// A newer module needs `function`, which a recording of the interface 1.1.0 or older lacks.
fn request_for(recording: &Recording, module: &Module) -> String {
    let mut request = recording.request.value();
    let lacks_it = request["controller"].is_string() && request["function"].is_null();
    if !lacks_it || module.digest() == recording.module {
        return recording.request.0.clone();
    }
    request["function"] = match (request["finalizing"] == true, request["gone"] == true) {
        (true, _) => "finalize".into(),
        (false, true) => "gone".into(),
        (false, false) => "reconcile".into(),
    };
    request.to_string()
}

fn shown_step(step: &Step) -> Value {
    let mut args = Vec::from_iter(step.args.iter().map(Text::value));
    if let Some(body) = step.body() {
        args[1] = body;
    }
    json!({&step.call: args})
}

fn shown_end(end: &End) -> Value {
    match end {
        End::Answer(answer) => json!({"answer": answer.value()}),
        End::Response { head, body } => {
            json!({"response": head.value(), "body": body.0.escape_ascii().to_string()})
        }
        End::Trap { cause, message, own: true } => json!({"trap": cause, "message": message}),
        // Another release may word the same trap differently.
        End::Trap { cause, own: false, .. } => json!({"trap": cause}),
    }
}

/// The call, what it is about and its result, on one line.
fn summary(step: &Step) -> String {
    let [first, second] = [0, 1].map(|at| step.args.get(at).map(Text::value).unwrap_or_default());
    let field = |name: &str| first[name].as_str().or(second["metadata"][name].as_str());
    let what = ["kind", "watch", "reason", "url"].into_iter().find_map(field);
    let key = Key::new(field("namespace").unwrap_or(""), field("name").unwrap_or(""));
    let is_request = step.call == "api.request";
    let words = match is_request {
        true => [Some(&*step.call), field("method"), field("path"), None],
        false => [Some(&*step.call), what, Some(key.as_str()), field("subresource")],
    };
    let words = Vec::from_iter(words.into_iter().flatten().filter(|word| !word.is_empty()));
    let result = match &step.result {
        None => "no answer in time".into(),
        Some(Returned::Nothing) if step.call.ends_with(".get") => "absent".into(),
        Some(Returned::Page { items, .. }) => format!("{} items", items.len()),
        Some(Returned::Error(error)) => error.to_string(),
        Some(Returned::Http { head, .. }) if is_request => head.value()["status"].to_string(),
        Some(_) => "ok".to_owned(),
    };
    format!("{}: {result}", words.join(" "))
}

impl Player {
    /// Compares what the module does after `position` steps with what the recorded one did.
    fn compare(&self, position: usize, now: &Value) -> Option<Divergence> {
        let Recording { steps, end, .. } = &*self.recording;
        let recorded = steps.get(position).map_or_else(|| shown_end(end), shown_step);
        (recorded != *now)
            .then(|| Divergence { step: position + 1, diff: diff::yaml(&recorded, now) })
    }

    fn ran_out_of_time(&self) -> bool {
        let causes = [Cause::Cpu, Cause::Timeout].map(Cause::as_str);
        matches!(&self.recording.end, End::Trap { cause, .. } if causes.contains(&cause.as_str()))
    }
}

#[async_trait]
impl Host for Player {
    async fn call(&self, call: Call) -> Result<Reply, Refusal> {
        let mut state = self.state.lock();
        let Some(step) = Step::of(&call) else {
            let Some(line) = call.log_line() else {
                return Ok(Reply::Json(self.recording.config.0.clone()));
            };
            state.story.push(line);
            return Ok(Reply::Nothing);
        };
        let recorded = self.recording.steps.get(state.steps);
        if recorded.is_some() || !self.ran_out_of_time() {
            state.divergence = self.compare(state.steps, &shown_step(&step));
            if state.divergence.is_some() {
                return Err(Refusal::Abort("it left the recording".into()));
            }
        }
        if let Some(recorded) = recorded {
            state.steps += 1;
            let line = format!("{}. {}", state.steps, summary(recorded));
            state.story.push(line);
        }
        match recorded.and_then(|recorded| recorded.result.clone()) {
            Some(returned) => Ok(Result::<_, CallError>::from(returned)?),
            None => {
                state.out_of_time = true;
                Err(Refusal::Abort("the recording ends here".into()))
            }
        }
    }

    fn now(&self) -> u64 {
        let (clock, mut state) = (&self.recording.clock, self.state.lock());
        state.readings += 1;
        let offset = clock.get(state.readings - 1).or(clock.last()).copied().unwrap_or(0);
        let beyond = state.readings.saturating_sub(clock.len()) as u64 * TICK;
        self.recording.start().saturating_add_signed(offset).saturating_add(beyond)
    }

    fn seed(&self) -> [u8; 32] {
        self.recording.seed.unwrap_or_default().0
    }
}
