//! Stops the compiler before the kernel does. In a container the kernel would end the host with it.

use std::time::Duration;

use berth_system::memory::Memory;

/// The child's exit statuses. Standard error then has the bytes that it held.
pub const OVER_BUDGET: i32 = 4;
pub const OUT_OF_ROOM: i32 = 5;
/// The bytes a second by which a compiler is taken to grow at most.
const GROWTH: f64 = 8e9;

/// Never returns.
pub fn watch(budget: Option<u64>) {
    loop {
        let left = check(budget, 0);
        std::thread::sleep(Duration::from_secs_f64((left as f64 / GROWTH).clamp(0.001, 0.05)));
    }
}

/// Ends the process unless it can take `more` bytes. Gives what is left after that.
pub fn check(budget: Option<u64>, more: u64) -> u64 {
    let memory = Memory::now();
    left(memory, budget, more).unwrap_or_else(|status| {
        eprint!("{}", memory.own + more);
        std::process::exit(status)
    })
}

fn left(memory: Memory, budget: Option<u64>, more: u64) -> Result<u64, i32> {
    // For the host, and for what the compiler takes between two looks.
    let margin = (memory.limit / 32).clamp(16 << 20, 64 << 20);
    let of_budget = budget.unwrap_or(u64::MAX).checked_sub(memory.own).ok_or(OVER_BUDGET)?;
    Ok(memory.room().checked_sub(margin + more).ok_or(OUT_OF_ROOM)?.min(of_budget))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stops_at_its_budget_and_short_of_the_limit_of_the_cgroup() {
        let memory = |used: u64| Memory { limit: 256 << 20, used: used << 20, own: 100 << 20 };
        assert_eq!(left(memory(200), None, 0), Ok(40 << 20));
        assert_eq!(left(memory(200), Some(110 << 20), 0), Ok(10 << 20));
        assert_eq!(left(memory(200), Some(90 << 20), 0), Err(OVER_BUDGET));
        assert_eq!(left(memory(200), None, 41 << 20), Err(OUT_OF_ROOM));
        assert_eq!(left(memory(241), None, 0), Err(OUT_OF_ROOM));
    }
}
