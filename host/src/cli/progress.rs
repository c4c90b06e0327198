//! Lines that stay, above a summary that a terminal redraws in place.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::termios::tcgetwinsize;

const REDRAW: Duration = Duration::from_millis(100);
const MAX_ROWS: usize = 12;

pub struct Progress {
    out: Box<dyn Write>,
    /// The rows that the summary may take. None unless it is a terminal.
    room: usize,
    /// The rows that it takes now, and since when.
    drawn: Option<(usize, Instant)>,
}

impl Progress {
    pub fn new(out: impl Write + AsFd + 'static) -> Self {
        let live =
            out.as_fd().is_terminal() && std::env::var_os("TERM").is_none_or(|it| it != "dumb");
        // Rows that have scrolled away cannot be erased. A height of zero is an unknown one.
        let height = tcgetwinsize(&out).ok().and_then(|size| size.ws_row.checked_sub(1));
        let room = if live { height.map_or(MAX_ROWS, usize::from).min(MAX_ROWS) } else { 0 };
        Self { out: Box::new(out), room, drawn: None }
    }

    /// Adds whole lines. `summary` is asked for at most so many printable rows.
    pub fn show(
        &mut self,
        lines: &str,
        summary: impl FnOnce(usize) -> Vec<String>,
    ) -> io::Result<()> {
        if lines.is_empty() && self.drawn.is_some_and(|(_, since)| since.elapsed() < REDRAW) {
            return Ok(());
        }
        let rows = if self.room > 0 { summary(self.room) } else { Vec::new() };
        self.draw(lines, &rows)
    }

    /// Adds the last lines, in the summary's place.
    pub fn finish(mut self, lines: &str) -> io::Result<()> {
        self.draw(lines, &[])
    }

    fn draw(&mut self, lines: &str, rows: &[String]) -> io::Result<()> {
        let erase = self.drawn.take().map(|(rows, _)| format!("\x1b[{rows}A\r\x1b[J"));
        let mut text = erase.unwrap_or_default() + lines;
        if !rows.is_empty() {
            // With wrapping off, a row is one row however long it is.
            text += &format!("\x1b[?7l{}\n\x1b[?7h", rows.join("\n"));
            self.drawn = Some((rows.len(), Instant::now()));
        }
        unless_reader_left(self.out.write_all(text.as_bytes()).and_then(|()| self.out.flush()))
    }
}

/// A reader such as `head` may leave early, which is no error.
pub fn unless_reader_left(written: io::Result<()>) -> io::Result<()> {
    written.or_else(
        |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
    )
}
