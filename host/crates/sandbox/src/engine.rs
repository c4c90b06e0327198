//! How wasmtime is set up, in the host and in the compiler's process.

use std::num::NonZeroUsize;

use wasmtime::{
    Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig,
    ResourcesRequired, Strategy, WasmBacktraceDetails,
};

/// The places in the pool. Most instances take one.
pub const SLOTS: u32 = 256 + RESERVED_SLOTS;
/// Those that only webhooks take.
pub const RESERVED_SLOTS: u32 = 64;
/// The most core instances that a component may be made of.
pub const MAX_CORE_INSTANCES: u32 = 256;
/// The native stack that a guest may use.
pub const STACK_BYTES: usize = 1 << 20;

const MAX_MEMORIES: u32 = 8;
const TABLES_PER_SLOT: u32 = 4;
/// Go puts every function in its table.
const MAX_TABLE_ELEMENTS: usize = 500_000;

/// How guests' memories are placed. Compiled code depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Layout {
    /// In a pool, each with 4 GiB of address space, which makes bounds checks needless.
    Pooled,
    /// Mapped when needed, with checked bounds.
    OnDemand,
}

/// Which compiler makes the code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Tier {
    #[default]
    Optimizing,
    /// Several times as quick, for code that is slower.
    Baseline,
}

/// An engine with a pool, or without one where the address space for it is refused.
pub fn for_running(tier: Tier) -> wasmtime::Result<(Engine, Layout)> {
    let mut pooled = config(Layout::Pooled, tier);
    pooled.allocation_strategy(InstanceAllocationStrategy::Pooling(pool()));
    match Engine::new(&pooled) {
        Ok(engine) => Ok((engine, Layout::Pooled)),
        Err(error) => {
            tracing::info!(
                error = format!("{error:#}"),
                "no address space for a pool of instances, so calls start more slowly; \
                 see ulimit -v and vm.overcommit_memory"
            );
            Ok((Engine::new(&config(Layout::OnDemand, tier))?, Layout::OnDemand))
        }
    }
}

/// An engine whose output runs in an engine of this layout.
pub fn for_compiling(layout: Layout, tier: Tier) -> wasmtime::Result<Engine> {
    Engine::new(&config(layout, tier))
}

/// The slots that an instance with these needs takes.
pub fn slots_for(needs: &ResourcesRequired) -> u32 {
    needs.num_memories.max(needs.num_tables.div_ceil(TABLES_PER_SLOT)).max(1)
}

fn config(layout: Layout, tier: Tier) -> Config {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        .max_wasm_stack(STACK_BYTES)
        // Host calls run on the guest's stack, below its frames.
        .async_stack_size(STACK_BYTES + (3 << 20))
        // Only stacks that are zeroed give their pages back.
        .async_stack_zeroing(true)
        .wasm_memory64(false)
        .relaxed_simd_deterministic(true)
        .wasm_backtrace_max_frames(NonZeroUsize::new(48))
        .wasm_backtrace_details(WasmBacktraceDetails::Disable)
        .generate_address_map(false)
        .debug_symbols(false)
        .native_unwind_info(false)
        // Interpreters ship a large, sparse heap, which should be mapped and not copied.
        .memory_guaranteed_dense_image_size(64 << 20);
    if tier == Tier::Baseline {
        config.strategy(Strategy::Winch);
    }
    if layout == Layout::OnDemand {
        config
            .memory_reservation(0)
            .memory_reservation_for_growth(32 << 20)
            .memory_guard_size(64 << 10);
    }
    config
}

fn pool() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(SLOTS)
        .total_memories(SLOTS)
        .total_stacks(SLOTS)
        .total_tables(SLOTS * TABLES_PER_SLOT)
        .total_core_instances(SLOTS * MAX_CORE_INSTANCES)
        .max_core_instances_per_component(MAX_CORE_INSTANCES)
        .max_memories_per_component(MAX_MEMORIES)
        .max_memories_per_module(MAX_MEMORIES)
        .max_tables_per_component(MAX_MEMORIES * TABLES_PER_SLOT)
        .max_tables_per_module(MAX_MEMORIES * TABLES_PER_SLOT)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_core_instance_size(32 << 20)
        .max_component_instance_size(32 << 20);

    // A slot that has been used keeps this much, which spares the next call its page faults.
    // Without the kernel's list of dirty pages all of it is overwritten, used or not.
    let scans = PoolingAllocationConfig::is_pagemap_scan_available();
    pool.pagemap_scan(Enabled::Auto)
        .linear_memory_keep_resident(if scans { 256 << 10 } else { 0 })
        .table_keep_resident(16 << 10)
        .async_stack_keep_resident(32 << 10)
        .max_unused_warm_slots(16);
    pool
}
