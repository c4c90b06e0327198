//! Turns what a guest prints during one call into a bounded number of log lines.

use std::collections::VecDeque;

use berth_model::call::Call;

/// Longer lines are cut.
const MAX_LINE: usize = 4096;
/// Later lines of a call are dropped.
const MAX_LINES: usize = 256;
/// About how much of the end of standard error is kept, to explain a crash.
const TAIL: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

#[derive(Default)]
pub struct Output {
    /// The unfinished line of each stream.
    partial: [Vec<u8>; 2],
    unsent: VecDeque<Call>,
    lines: usize,
    tail: VecDeque<String>,
    /// Go states the cause of a crash first, and then lists its goroutines at length.
    headline: Option<String>,
}

impl Output {
    pub fn write(&mut self, stream: Stream, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let partial = &mut self.partial[stream as usize];
            partial.extend_from_slice(&piece[..piece.len().min(MAX_LINE - partial.len())]);
            if piece.ends_with(b"\n") {
                self.end_line(stream);
            }
        }
    }

    /// Ends the unfinished lines.
    pub fn finish(&mut self) {
        self.end_line(Stream::Out);
        self.end_line(Stream::Err);
    }

    /// The oldest line that has not been logged.
    pub fn take(&mut self) -> Option<Call> {
        self.unsent.pop_front()
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// What a guest that has crashed said about it.
    pub fn last_words(&self) -> Option<String> {
        let tail = || Vec::from_iter(self.tail.iter().map(|line| line.trim())).join(" ");
        self.headline.clone().or_else(|| (!self.tail.is_empty()).then(tail))
    }

    fn end_line(&mut self, stream: Stream) {
        let bytes = std::mem::take(&mut self.partial[stream as usize]);
        let line = String::from_utf8_lossy(bytes.trim_ascii_end());
        if line.is_empty() {
            return;
        }
        if stream == Stream::Err {
            self.remember(&line);
        }
        self.lines += 1;
        let (level, fields) = match stream {
            Stream::Out => ("info", r#"{"stream":"stdout"}"#),
            Stream::Err => ("warn", r#"{"stream":"stderr"}"#),
        };
        let (level, message) = match self.lines.checked_sub(MAX_LINES + 1) {
            None => (level, line.into_owned()),
            Some(0) => ("warn", format!("printed over {MAX_LINES} lines; the rest is dropped")),
            Some(_) => return,
        };
        self.unsent.push_back(Call::Log { level: level.into(), message, fields: fields.into() });
    }

    fn remember(&mut self, line: &str) {
        if line.starts_with("panic: ") || line.starts_with("fatal error: ") {
            self.headline = Some(line.to_owned());
        }
        self.tail.push_back(line.to_owned());
        let size = |tail: &VecDeque<String>| tail.iter().map(String::len).sum::<usize>();
        while self.tail.len() > 16 || (self.tail.len() > 1 && size(&self.tail) > TAIL) {
            self.tail.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logged(mut output: Output) -> Vec<String> {
        output.finish();
        let text = |call| match call {
            Call::Log { level, message, .. } => format!("{level} {message}"),
            other => panic!("{other:?} is not a log line"),
        };
        std::iter::from_fn(|| output.take()).map(text).collect()
    }

    #[test]
    fn lines_are_put_together_for_each_stream() {
        let mut output = Output::default();
        output.write(Stream::Out, b"caf\xc3");
        output.write(Stream::Err, b"oh\r\n\n\xff");
        output.write(Stream::Out, b"\xa9\n");
        assert_eq!(logged(output), ["warn oh", "info café", "warn \u{fffd}"]);
    }

    #[test]
    fn a_flood_is_cut_and_its_end_still_explains_a_crash() {
        let mut output = Output::default();
        output.write(Stream::Out, &[b'x'; 3 * MAX_LINE]);
        output.write(Stream::Out, b"\n");
        output.write(Stream::Err, "noise\n".repeat(10_000).as_bytes());
        output.write(Stream::Err, b"KeyError: 'spec'\n");
        let words = output.last_words().unwrap();
        assert!(words.len() < TAIL && words.ends_with("KeyError: 'spec'"), "{words}");
        let lines = logged(output);
        assert_eq!((lines.len(), lines[0].len()), (MAX_LINES + 1, "info ".len() + MAX_LINE));
        assert!(lines[MAX_LINES].contains("dropped"));
    }

    #[test]
    fn the_cause_of_a_go_panic_outlasts_its_trace() {
        let mut output = Output::default();
        output.write(Stream::Err, b"panic: no replicas\n\ngoroutine 1 [running]:\n");
        output.write(Stream::Err, "main.reconcile()\n".repeat(500).as_bytes());
        assert_eq!(output.last_words().unwrap(), "panic: no replicas");
    }
}
