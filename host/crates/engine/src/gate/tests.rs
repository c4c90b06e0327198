use std::time::Duration;

use berth_fake::{ok, settle, status};
use berth_model::settings::{Handler, ServiceAccount};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::*;
use crate::fixture::{Fixture, STALE_AFTER, descriptor, seconds};
use crate::{Outcome, Workers};

const OPEN: Result<(), Closed> = Ok(());
const REVIEWS: &str = "selfsubjectaccessreviews";

/// For a reconcile that began in the first term, and for a request.
fn verdicts(gate: &Gate) -> [Result<(), Closed>; 2] {
    [Export::Reconcile { term: 0 }, Export::Handle].map(|export| gate.check(&export))
}

fn waiting_for(resource: &str) -> Result<(), Closed> {
    Err(Closed::Informer(format!("informer-{resource}")))
}

fn waiting_for_foos() -> Result<(), Closed> {
    waiting_for("foos.example.com")
}

fn denied(message: &str) -> Result<(), Closed> {
    Err(Closed::Rights { account: "shop/robot".into(), message: message.into() })
}

fn serving_stale() -> Settings {
    Settings { handler: Handler { serve_stale: true, public: false }, ..Settings::default() }
}

fn impersonating(settings: Settings) -> Settings {
    let account = ServiceAccount { namespace: "shop".into(), name: "robot".into() };
    Settings { service_account: Some(account), ..settings }
}

async fn synced(settings: Settings) -> Fixture {
    let fixture = Fixture::with(settings);
    settle().await;
    fixture
}

async fn go_stale(fixture: &Fixture) {
    fixture.fail("foos", 500);
    sleep(STALE_AFTER).await;
}

/// The workers are what asks the server about rights.
fn check_rights(fixture: &Fixture) -> Workers {
    fixture.start(async |_| Outcome::Done)
}

/// The service account may read all but `resource`.
fn deny(fixture: &Fixture, resource: &'static str) {
    fixture.server.react(move |request| {
        let allowed = request.body["spec"]["resourceAttributes"]["resource"] != resource;
        request.path.ends_with(REVIEWS).then(|| ok(json!({"status": {"allowed": allowed}})))
    });
}

async fn is_told(changes: &mut Changes) -> bool {
    timeout(Duration::from_millis(1), changes.next()).await.is_ok()
}

#[tokio::test(start_paused = true)]
async fn calls_go_on_while_running_or_draining_and_reconciles_begin_only_while_running() {
    let fixture = synced(Settings::default()).await;
    let gate = &fixture.set.gate;
    for (mode, verdict, admitted, state) in [
        (Mode::Candidate, Err(Closed::Replaced), None, PluginState::Loading),
        (Mode::Paused, Err(Closed::Paused), None, PluginState::Paused),
        (Mode::Running, OPEN, Some(0), PluginState::Active),
        (Mode::Draining, OPEN, None, PluginState::Draining),
        (Mode::Stopped, Err(Closed::Replaced), None, PluginState::Loading),
    ] {
        gate.set_mode(mode);
        assert_eq!(verdicts(gate), [verdict.clone(), verdict], "{mode:?}");
        assert_eq!((gate.admit(), gate.state()), (admitted, (state, None)), "{mode:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_set_is_a_candidate_and_follows_its_environments_leadership() {
    let fixture = synced(Settings::default()).await;
    let (old, mut environment) = (&fixture.set, fixture.set.environment.clone());
    environment.leadership = Leadership::new(watch::channel(None).1);
    let new = crate::ControllerSet::new(
        "demo",
        old.descriptor.clone(),
        old.settings.clone(),
        environment,
        tokio::time::Instant::now(),
    );
    assert_eq!((new.gate.mode(), new.gate.is_standby()), (Mode::Candidate, true));
    assert_eq!((old.gate.mode(), old.gate.is_standby()), (Mode::Running, false));
}

#[tokio::test(start_paused = true)]
async fn a_standby_handles_requests_and_does_not_reconcile() {
    let fixture = synced(Settings::default()).await;
    let gate = &fixture.set.gate;
    fixture.elect(None);
    assert_eq!(verdicts(gate), [Err(Closed::Standby), OPEN]);
    assert_eq!((gate.admit(), gate.state()), (None, (PluginState::Standby, None)));
}

#[tokio::test(start_paused = true)]
async fn a_webhook_waits_for_its_own_watches_and_a_conversion_for_nothing() {
    let fixture = Fixture::new();
    fixture.fail("secrets", 500);
    fixture.elect(None);
    settle().await;
    let gate = &fixture.set.gate;
    let verdicts = || {
        let [foos, secrets] = [0, 1].map(|position| Export::Admit { reads: [position].into() });
        [foos, secrets, Export::Convert].map(|export| gate.check(&export))
    };
    for mode in [Mode::Candidate, Mode::Paused, Mode::Running, Mode::Draining] {
        gate.set_mode(mode);
        assert_eq!(verdicts(), [OPEN, waiting_for("secrets"), OPEN], "{mode:?}");
    }
    go_stale(&fixture).await;
    assert_eq!(verdicts(), [waiting_for_foos(), OPEN, OPEN]);
    gate.set_mode(Mode::Stopped);
    assert!(verdicts().iter().all(Result::is_err));
}

#[tokio::test(start_paused = true)]
async fn a_reconcile_does_not_outlive_the_term_in_which_it_began() {
    let fixture = synced(Settings::default()).await;
    let gate = &fixture.set.gate;
    fixture.elect(Some(1));
    assert_eq!(verdicts(gate), [Err(Closed::Standby), OPEN]);
    assert_eq!((gate.admit(), gate.check(&Export::Reconcile { term: 1 })), (Some(1), OPEN));
}

#[tokio::test(start_paused = true)]
async fn a_cache_that_never_synced_shuts_out_even_a_handler_that_serves_stale() {
    let fixture = Fixture::with(serving_stale());
    fixture.fail("foos", 500);
    settle().await;
    assert_eq!(verdicts(&fixture.set.gate), [waiting_for_foos(), waiting_for_foos()]);

    fixture.recover().await;
    assert_eq!(verdicts(&fixture.set.gate), [OPEN, OPEN]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_shuts_the_gate_only_when_the_cache_is_stale() {
    let fixture = synced(Settings::default()).await;
    fixture.fail("foos", 500);
    sleep(STALE_AFTER - seconds(1)).await;
    assert_eq!(verdicts(&fixture.set.gate), [OPEN, OPEN]);
    sleep(seconds(1)).await;
    assert_eq!(verdicts(&fixture.set.gate), [waiting_for_foos(), waiting_for_foos()]);

    fixture.recover().await;
    assert_eq!(verdicts(&fixture.set.gate), [OPEN, OPEN]);
}

#[tokio::test(start_paused = true)]
async fn serve_stale_keeps_only_the_handler_open_and_only_while_the_cache_is_complete() {
    let fixture = synced(serving_stale()).await;
    go_stale(&fixture).await;
    assert_eq!(verdicts(&fixture.set.gate), [waiting_for_foos(), OPEN]);

    fixture.fail("foos", 403);
    sleep(seconds(20)).await;
    assert_eq!(verdicts(&fixture.set.gate), [waiting_for_foos(), waiting_for_foos()]);
}

#[tokio::test(start_paused = true)]
async fn serve_stale_overrides_neither_a_pause_nor_a_denial() {
    let fixture = synced(impersonating(serving_stale())).await;
    go_stale(&fixture).await;
    let gate = &fixture.set.gate;
    assert_eq!(gate.check(&Export::Handle), denied("not checked yet"));

    gate.set_denial(None);
    assert_eq!(gate.check(&Export::Handle), OPEN);
    gate.set_mode(Mode::Paused);
    assert_eq!(gate.check(&Export::Handle), Err(Closed::Paused));
}

#[tokio::test(start_paused = true)]
async fn an_optional_watch_holds_nothing_back() {
    let fixture = Fixture::with(serving_stale());
    fixture.fail("secrets", 403);
    settle().await;
    assert!(fixture.set.views[1].unsynced(None).is_some());
    assert_eq!(verdicts(&fixture.set.gate), [OPEN, OPEN]);

    fixture
        .server
        .react(|it| Some(status(if it.path.ends_with("foos") { 500 } else { 403 }, "No")));
    fixture.server.close_watches();
    sleep(STALE_AFTER).await;
    assert_eq!(verdicts(&fixture.set.gate), [waiting_for_foos(), OPEN]);
}

#[tokio::test(start_paused = true)]
async fn a_service_account_shuts_the_gate_until_it_may_read_the_required_watches() {
    let fixture = synced(impersonating(Settings::default())).await;
    let gate = &fixture.set.gate;
    assert_eq!(verdicts(gate), [denied("not checked yet"), denied("not checked yet")]);

    deny(&fixture, "foos");
    let _workers = check_rights(&fixture);
    settle().await;
    let message = "it may not list foos.example.com across the cluster";
    assert_eq!(verdicts(gate), [denied(message), denied(message)]);
    let reason = "waiting for rights of serviceAccount shop/robot".to_owned();
    let obstacle = Obstacle { reason, cause: Some(message.into()) };
    assert_eq!(gate.state(), (PluginState::Waiting, Some(obstacle)));

    deny(&fixture, "secrets");
    sleep(seconds(4)).await;
    assert_eq!(verdicts(gate), [OPEN, OPEN]);
    assert_eq!(
        fixture.set.views[1].denial().unwrap(),
        "it may not list secrets across the cluster"
    );
}

#[tokio::test(start_paused = true)]
async fn an_outage_takes_no_rights_away_and_a_refusal_does() {
    let fixture = Fixture::with(impersonating(Settings::default()));
    deny(&fixture, "pods");
    let _workers = check_rights(&fixture);
    settle().await;
    for (code, allowed) in [(500, true), (403, false), (500, false)] {
        fixture.fail(REVIEWS, code);
        sleep(seconds(16)).await;
        assert_eq!(fixture.set.gate.rights().is_ok(), allowed, "{code}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_time_set_shares_the_mode_and_the_term_but_has_its_own_caches() {
    let fixture = Fixture::new();
    fixture.fail("configmaps", 403);
    let declared = fixture.set.beside(descriptor(json!({
        "watches": [{"name": "maps", "apiVersion": "v1", "kind": "ConfigMap"}],
        "controllers": [{"name": "maps", "primary": "maps"}],
    })));
    let both = || [&fixture.set, &declared].map(|set| set.gate.term().map(drop));
    settle().await;
    assert_eq!(both(), [OPEN, waiting_for("configmaps")]);

    fixture.fail("foos", 403);
    sleep(seconds(20)).await;
    assert_eq!(both(), [waiting_for_foos(), OPEN]);

    fixture.recover().await;
    fixture.elect(None);
    assert_eq!(both(), [Err(Closed::Standby), Err(Closed::Standby)]);
    fixture.set.gate.set_mode(Mode::Paused);
    assert_eq!(both(), [Err(Closed::Paused), Err(Closed::Paused)]);
}

#[tokio::test(start_paused = true)]
async fn a_run_time_set_needs_rights_of_its_own() {
    let fixture = synced(impersonating(Settings::default())).await;
    fixture.set.gate.set_denial(None);
    let declared = fixture.set.beside(fixture.set.descriptor.clone());
    assert_eq!(fixture.set.gate.synced(), OPEN);
    assert_eq!(declared.gate.synced(), denied("not checked yet"));
}

#[tokio::test(start_paused = true)]
async fn the_state_names_an_obstacle_exactly_if_the_plugin_is_waiting() {
    let fixture = Fixture::new();
    fixture.fail("foos", 403);
    settle().await;
    let gate = &fixture.set.gate;
    fixture.elect(None);
    let Obstacle { reason, cause } = gate.obstacle().unwrap();
    assert_eq!(reason, "waiting for informer-foos.example.com");
    assert!(cause.unwrap().starts_with("informer-foos.example.com: Forbidden"));

    for (mode, state) in [
        (Mode::Candidate, PluginState::Loading),
        (Mode::Paused, PluginState::Paused),
        (Mode::Running, PluginState::Waiting),
        (Mode::Draining, PluginState::Waiting),
        (Mode::Stopped, PluginState::Loading),
    ] {
        gate.set_mode(mode);
        let obstacle = gate.obstacle().filter(|_| state == PluginState::Waiting);
        assert_eq!(gate.state(), (state, obstacle), "{mode:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn those_who_wait_hear_of_the_mode_the_rights_and_the_caches() {
    let fixture = synced(impersonating(Settings::default())).await;
    let (gate, mut changes) = (&fixture.set.gate, fixture.set.gate.changes());
    assert!(!is_told(&mut changes).await);

    gate.set_mode(Mode::Paused);
    assert!(is_told(&mut changes).await);
    for is_news in [true, false] {
        gate.set_denial(None);
        assert_eq!(is_told(&mut changes).await, is_news);
    }
    go_stale(&fixture).await;
    assert!(is_told(&mut changes).await);
}
