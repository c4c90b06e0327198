//! The standard `process_` metrics. Those that come from `/proc` are absent where it is.

use std::fs;

use berth_model::status::OwnValue;
use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};

use super::families::Families;

pub fn add(families: &mut Families) {
    let mut process = families.labelled(&[]);
    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    let cpu = OwnValue::Counter(cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9);
    process.add("process_cpu_seconds_total", cpu, "CPU time used, in user and system mode.");

    let stat = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    let started = field(&stat, 22)
        .and_then(|ticks| Some(boot_time()? + ticks / clock_ticks_per_second() as f64));
    let resident = field(&stat, 24).map(|pages| pages * page_size() as f64);
    let open = fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as f64);
    let most = getrlimit(Resource::Nofile).current.map(|limit| limit as f64);
    for (name, value, help) in [
        ("process_threads", field(&stat, 20), "Threads in the process."),
        ("process_start_time_seconds", started, "When the process started, in Unix time."),
        ("process_virtual_memory_bytes", field(&stat, 23), "Address space, most of it reserved."),
        ("process_resident_memory_bytes", resident, "Resident memory."),
        ("process_open_fds", open, "Open file descriptors."),
        ("process_max_fds", most, "The limit on open file descriptors."),
    ] {
        if let Some(value) = value {
            process.gauge(name, value, help);
        }
    }
}

/// A field of `/proc/PID/stat`, numbered as in proc(5). The second, the command's name in
/// parentheses, may hold anything.
fn field(stat: &str, number: usize) -> Option<f64> {
    stat.rsplit_once(')')?.1.split_whitespace().nth(number - 3)?.parse().ok()
}

fn boot_time() -> Option<f64> {
    let stat = fs::read_to_string("/proc/stat").ok()?;
    stat.lines().find_map(|line| line.strip_prefix("btime ")?.trim().parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_counted_from_the_end_of_the_commands_name() {
        assert_eq!(field("7 (a) 1 (b) S 41 42", 5), Some(42.0));
        assert_eq!(field("", 5), None);
    }
}
