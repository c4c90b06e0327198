//! Writing the log to standard error without ever waiting for its reader.
//!
//! A file is written to directly, so that it has every line even after a kill. Lines for a pipe, a
//! socket or a terminal queue up for a thread of their own, and are dropped when the queue is full.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::server::LOG_LINES_DROPPED;

const MAX_BYTES: usize = 4 << 20;
/// At the exit, how long the reader may take for one line, and for all.
const LINE_TIMEOUT: Duration = Duration::from_secs(1);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

/// Present once lines are queued.
static SHARED: OnceLock<Shared> = OnceLock::new();

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    filled: Condvar,
    written: Condvar,
}

/// Starts the queue, unless standard error is a file. `notice` makes the line that reports a gap.
pub fn install(notice: impl Fn(u64) -> String + Send + 'static) {
    // A handle of its own, so that the lock on `io::stderr` is not held while a write waits.
    let Ok(out) = io::stderr().as_fd().try_clone_to_owned().map(File::from) else { return };
    if out.metadata().is_ok_and(|metadata| metadata.is_file()) {
        return;
    }
    let thread = std::thread::Builder::new().name("berth-log".into());
    if thread.spawn(move || SHARED.wait().drain(out, notice)).is_err() {
        return;
    }
    SHARED.get_or_init(Shared::default);
    std::panic::set_hook(Box::new(|panic| {
        let (thread, backtrace) = (std::thread::current(), std::backtrace::Backtrace::capture());
        let mut text = format!("thread '{}' {panic}\n", thread.name().unwrap_or("<unnamed>"));
        if backtrace.status() == std::backtrace::BacktraceStatus::Captured {
            text += &backtrace.to_string();
        }
        write(text.as_bytes(), Queue::push);
    }));
}

/// Takes one whole line in each write.
pub struct Writer;

impl Write for Writer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        write(line, Queue::push);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes why the process ends, even if the queue is full.
pub fn write_last(line: &str) {
    write(line.as_bytes(), Queue::force);
}

fn write(line: &[u8], push: fn(&mut Queue, &[u8]) -> bool) {
    let taken = match SHARED.get() {
        Some(shared) => {
            let taken = push(&mut shared.queue.lock(), line);
            shared.filled.notify_one();
            taken
        }
        None => io::stderr().write_all(line).is_ok(),
    };
    if !taken {
        LOG_LINES_DROPPED.fetch_add(1, Ordering::Relaxed);
    }
}

/// When dropped, waits for the queue to empty, for as long as its reader keeps up.
pub struct Flush;

impl Drop for Flush {
    fn drop(&mut self) {
        let Some(shared) = SHARED.get() else { return };
        let (mut queue, end) = (shared.queue.lock(), Instant::now() + FLUSH_TIMEOUT);
        while queue.is_writing || !queue.entries.is_empty() {
            let deadline = end.min(Instant::now() + LINE_TIMEOUT);
            if shared.written.wait_until(&mut queue, deadline).timed_out() {
                return;
            }
        }
    }
}

impl Shared {
    fn drain(&self, mut out: File, notice: impl Fn(u64) -> String) {
        loop {
            let mut queue = self.queue.lock();
            queue.is_writing = false;
            self.written.notify_all();
            self.filled.wait_while(&mut queue, |queue| queue.entries.is_empty());
            queue.is_writing = true;
            let entry = queue.pop();
            drop(queue);
            match entry {
                Some(Entry::Line(line)) if write_all(&mut out, &line).is_err() => {
                    LOG_LINES_DROPPED.fetch_add(1, Ordering::Relaxed);
                }
                Some(Entry::Gap(lines)) => drop(write_all(&mut out, notice(lines).as_bytes())),
                _ => {}
            }
        }
    }
}

/// Whoever shares the pipe may have made it non-blocking, and half a line would spoil the next.
fn write_all(out: &mut File, mut line: &[u8]) -> io::Result<()> {
    while !line.is_empty() {
        match out.write(line) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => line = &line[written..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                std::thread::sleep(Duration::from_millis(10));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

#[derive(Debug, PartialEq)]
enum Entry {
    Line(Box<[u8]>),
    /// So many lines were dropped here.
    Gap(u64),
}

#[derive(Default)]
struct Queue {
    entries: VecDeque<Entry>,
    /// Of the lines in `entries`.
    bytes: usize,
    /// An entry has been taken out, and is not written yet.
    is_writing: bool,
}

impl Queue {
    /// A gap lasts until the queue is half empty, so that a slow reader gets runs of whole lines.
    fn push(&mut self, line: &[u8]) -> bool {
        match self.entries.back_mut() {
            Some(Entry::Gap(lines)) if self.bytes > MAX_BYTES / 2 => *lines += 1,
            _ if self.bytes >= MAX_BYTES => self.entries.push_back(Entry::Gap(1)),
            _ => return self.force(line),
        }
        false
    }

    fn force(&mut self, line: &[u8]) -> bool {
        self.bytes += line.len();
        self.entries.push_back(Entry::Line(line.into()));
        true
    }

    fn pop(&mut self) -> Option<Entry> {
        let entry = self.entries.pop_front()?;
        if let Entry::Line(line) = &entry {
            self.bytes -= line.len();
        }
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_counts_what_it_drops_in_its_place_until_it_is_half_empty() {
        let (mut queue, quarter) = (Queue::default(), vec![b'x'; MAX_BYTES / 4]);
        assert_eq!([(); 6].map(|()| queue.push(&quarter)), [true, true, true, true, false, false]);
        queue.pop();
        assert!(!queue.push(b"early"));
        queue.pop();
        assert!(queue.push(b"next"));
        let rest = Vec::from_iter(std::iter::from_fn(|| queue.pop()).skip(2));
        assert_eq!(rest, [Entry::Gap(3), Entry::Line(b"next"[..].into())]);
        assert_eq!(queue.bytes, 0);
    }
}
