//! Text and tables for a terminal. All that goes in is made printable.

use std::env;
use std::io::{self, IsTerminal};
use std::time::Duration;

use berth_model::text::printable;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Warning,
    Bad,
}

/// A piece of a line, or a table's cell.
pub struct Cell(String, Tone);

pub struct Screen {
    text: String,
    colour: bool,
}

impl Tone {
    pub fn of(self, text: impl ToString) -> Cell {
        Cell(printable(&text.to_string()).into(), self)
    }

    /// The parameter of the terminal's "select graphic rendition" sequence.
    fn code(self) -> Option<u8> {
        match self {
            Self::Plain => None,
            Self::Strong => Some(1),
            Self::Faint => Some(2),
            Self::Bad => Some(31),
            Self::Good => Some(32),
            Self::Warning => Some(33),
        }
    }
}

impl Screen {
    pub fn new(colour: bool) -> Self {
        Self { text: String::new(), colour }
    }

    /// In colour if standard output is a terminal and `NO_COLOR` is unset or empty.
    pub fn for_stdout() -> Self {
        Self::new(is_terminal() && env::var_os("NO_COLOR").is_none_or(|it| it.is_empty()))
    }

    pub fn line(&mut self, cells: impl IntoIterator<Item = Cell>) {
        for Cell(text, tone) in cells {
            match tone.code().filter(|_| self.colour && !text.is_empty()) {
                Some(code) => self.text += &format!("\x1b[{code}m{text}\x1b[0m"),
                None => self.text += &text,
            }
        }
        self.text.truncate(self.text.trim_end_matches(' ').len());
        self.text.push('\n');
    }

    pub fn table<const N: usize>(&mut self, indent: usize, rows: Vec<[Cell; N]>) {
        let width = |cell: &Cell| cell.0.chars().count();
        let widths: [usize; N] =
            std::array::from_fn(|at| rows.iter().map(|row| width(&row[at])).max().unwrap_or(0));
        let spaces = |count| Cell(" ".repeat(count), Tone::Plain);
        for row in rows {
            let padded = row.into_iter().zip(widths).flat_map(|(cell, room)| {
                let gap = spaces(room - width(&cell) + 3);
                [cell, gap]
            });
            self.line([spaces(indent)].into_iter().chain(padded));
        }
    }

    pub fn into_text(self) -> String {
        self.text
    }
}

/// Whether standard output understands control sequences.
pub fn is_terminal() -> bool {
    io::stdout().is_terminal() && env::var_os("TERM").is_none_or(|it| it != "dumb")
}

/// Such as `0.3ms`, `12ms`, `2.5s` or `1m20s`.
pub fn duration(seconds: f64) -> String {
    match seconds.max(0.0) {
        seconds @ ..0.00995 => format!("{:.1}ms", seconds * 1e3),
        seconds @ ..0.9995 => format!("{:.0}ms", seconds * 1e3),
        seconds @ ..9.95 => format!("{seconds:.1}s"),
        seconds => {
            let whole = humantime::format_duration(Duration::from_secs(seconds.round() as u64));
            whole.to_string().split(' ').take(2).collect()
        }
    }
}

/// Lines for the terminal, moved to the right.
pub fn indented(text: &str, by: usize) -> String {
    text.lines().map(|line| format!("{:by$}{}\n", "", printable(line))).collect()
}

#[cfg(test)]
mod tests {
    use super::Tone::*;
    use super::*;

    #[test]
    fn colour_does_not_move_columns_and_cannot_come_from_cells() {
        let render = |colour| {
            let mut screen = Screen::new(colour);
            screen.table(1, vec![[Bad.of("é"), Plain.of(1)], [Plain.of("\x1b"), Good.of("")]]);
            screen.into_text()
        };
        assert_eq!(render(false), " é        1\n \\u{1b}\n");
        assert_eq!(render(true), " \x1b[31mé\x1b[0m        1\n \\u{1b}\n");
    }

    #[test]
    fn durations_keep_about_two_figures() {
        let shown = [-1.0, 0.0003, 0.012, 0.9999, 80.0, 36_061.0].map(duration);
        assert_eq!(shown, ["0.0ms", "0.3ms", "12ms", "1.0s", "1m20s", "10h1m"]);
    }
}
