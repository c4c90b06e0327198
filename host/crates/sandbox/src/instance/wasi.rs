//! WASI 0.2 with the call's clock, its random stream, its log and its variables, and nothing else.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker, ResourceTable};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::bindings::random::{insecure, insecure_seed, random};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtx, WasiCtxView, WasiView};

use super::{MAX_HANDLES, State};
use crate::MAX_VALUE_BYTES;
use crate::output::Stream;
use crate::session::Current;

/// The WASI state of one instance.
pub struct Wasi {
    context: WasiCtx,
    table: ResourceTable,
}

pub fn add_to(linker: &mut Linker<State>) -> Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    // The stock interfaces want their seed before the guest has asked for anything.
    linker.allow_shadowing(true);
    random::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    insecure::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    insecure_seed::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    linker.allow_shadowing(false);
    Ok(())
}

impl Wasi {
    fn new(current: &Current, env: &[(String, String)]) -> Box<Self> {
        let context = WasiCtx::builder()
            // Libraries take a program's name for granted: klog, which k8s.io/api needs, for one.
            .arg("plugin")
            .envs(env)
            .stdout(Printer(current.clone(), Stream::Out))
            .stderr(Printer(current.clone(), Stream::Err))
            .wall_clock(WallClock(current.clone()))
            .monotonic_clock(MonotonicClock(current.clone(), Cell::default()))
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        Box::new(Self { context, table })
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let wasi = self.wasi.get_or_insert_with(|| Wasi::new(&self.current, &self.env));
        WasiCtxView { ctx: &mut wasi.context, table: &mut wasi.table }
    }
}

impl random::Host for State {
    fn get_random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        Ok(self.random_bytes(length, MAX_VALUE_BYTES)?)
    }

    fn get_random_u64(&mut self) -> Result<u64> {
        Ok(self.random_u64())
    }
}

impl insecure::Host for State {
    fn get_insecure_random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        Ok(self.random_bytes(length, MAX_VALUE_BYTES)?)
    }

    fn get_insecure_random_u64(&mut self) -> Result<u64> {
        Ok(self.random_u64())
    }
}

impl insecure_seed::Host for State {
    fn insecure_seed(&mut self) -> Result<(u64, u64)> {
        Ok((self.random_u64(), self.random_u64()))
    }
}

struct WallClock(Current);

impl HostWallClock for WallClock {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.0.get().host.now())
    }
}

struct MonotonicClock(Current, Cell<Forward>);

impl HostMonotonicClock for MonotonicClock {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        self.1.update(|forward| forward.follow(self.0.get().host.now()));
        self.1.get().reading
    }
}

/// A clock that follows the wall clock's steps forward, and ignores those back.
#[derive(Clone, Copy, Default)]
struct Forward {
    wall: u64,
    reading: u64,
}

impl Forward {
    fn follow(self, wall: u64) -> Self {
        Self { wall, reading: self.reading.saturating_add(wall.saturating_sub(self.wall)) }
    }
}

/// Standard output or error. It takes all that is written, and never fails.
#[derive(Clone)]
struct Printer(Current, Stream);

impl Printer {
    fn print(&self, bytes: &[u8]) {
        self.0.get().output.lock().write(self.1, bytes);
    }
}

impl IsTerminal for Printer {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Printer {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl OutputStream for Printer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        // No tick interrupts this, so a guest must keep to what `check_write` allows.
        if bytes.len() > self.check_write()? {
            return Err(wasmtime_wasi::p2::StreamError::trap("wrote more than check-write allows"));
        }
        self.print(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(16 << 10)
    }
}

#[async_trait]
impl Pollable for Printer {
    async fn ready(&mut self) {
        self.0.get().log_output().await;
    }
}

impl AsyncWrite for Printer {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.print(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_monotonic_clock_runs_on_after_the_wall_clock_is_set_back() {
        let mut clock = Forward::default();
        let readings = [100, 110, 20, 25].map(|wall| {
            clock = clock.follow(wall);
            clock.reading
        });
        assert_eq!(readings, [100, 110, 110, 115]);
    }
}
