//! The memory that this process may use, as its cgroup says.

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// All in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// The lowest limit of the cgroup and its parents, or the machine's memory if that is less.
    pub limit: u64,
    /// What all processes of the cgroup hold and the kernel cannot take back.
    pub used: u64,
    /// What this process holds.
    pub own: u64,
}

impl Memory {
    /// Without a cgroup, there is no limit.
    pub fn now() -> Self {
        let (mut system, pid) = (System::new().ok(), sysinfo::Pid::from_u32(std::process::id()));
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
        let process = system.as_mut().and_then(|system| {
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
            system.process(pid)
        });
        let cgroup = process.and_then(sysinfo::Process::cgroup_limits);
        let (limit, used) = cgroup.map_or((u64::MAX, 0), |it| (it.total_memory, it.rss));
        Self { limit, used, own: process.map_or(0, sysinfo::Process::memory) }
    }

    /// What is left under the limit.
    pub fn room(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }
}
