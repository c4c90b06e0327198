//! A controller's metrics, under the names and labels that controller-runtime gives its own.

use berth_model::status::ControllerStatus;

use super::families::Families;

pub fn add(families: &mut Families, plugin: &str, controller: &ControllerStatus) {
    // Dashboards group by `controller` alone, and two plugins may use one name.
    let name = format!("{plugin}/{}", controller.name);
    let work = &controller.work;
    let mut series = families.labelled(&[("plugin", plugin), ("controller", &name)]);

    for (result, count) in [
        ("success", work.done),
        ("error", work.errors),
        ("requeue_after", work.requeued),
        ("requeue", work.aborted),
    ] {
        let help = "Finished reconciles, by result.";
        series.and(&[("result", result)]).counter(
            "controller_runtime_reconcile_total",
            count,
            help,
        );
    }
    series.counter("controller_runtime_reconcile_errors_total", work.errors, "Failed reconciles.");
    series.counter(
        "controller_runtime_terminal_reconcile_errors_total",
        work.terminal_errors,
        "Failed reconciles that are not retried.",
    );
    let took = "How long reconciles took.";
    series.histogram("controller_runtime_reconcile_time_seconds", &work.call_seconds, took);
    series.gauge(
        "controller_runtime_max_concurrent_reconciles",
        controller.workers as f64,
        "How many reconciles may run at once.",
    );
    let running = controller.running as f64;
    series.gauge("controller_runtime_active_workers", running, "Reconciles that are running.");

    let mut queue = series.and(&[("name", &name)]);
    queue.gauge("workqueue_depth", controller.queued as f64, "Keys that are due.");
    queue.counter("workqueue_adds_total", work.adds, "Keys put in the queue.");
    queue.counter("workqueue_retries_total", work.retries, "Keys put back to be tried again.");
    let waited = "How long keys were due before they ran.";
    queue.histogram("workqueue_queue_duration_seconds", &work.queue_seconds, waited);
    queue.histogram("workqueue_work_duration_seconds", &work.call_seconds, took);
    queue.gauge(
        "workqueue_unfinished_work_seconds",
        work.unfinished_seconds,
        "The summed age of the running reconciles.",
    );
    queue.gauge(
        "workqueue_longest_running_processor_seconds",
        work.longest_running_seconds,
        "The age of the oldest running reconcile.",
    );
}
