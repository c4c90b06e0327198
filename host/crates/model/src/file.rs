//! The text of a file, and why a file is refused.

use std::io;
use std::path::{Path, PathBuf};

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use crate::quantity::display_bytes;
use crate::text::printable;

/// Why a file was refused. It displays as one line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: cannot read it: {source}", shown(file))]
    Read { file: PathBuf, source: io::Error },
    #[error("{}: not a regular file", shown(file))]
    NotAFile { file: PathBuf },
    #[error("{}: larger than the limit of {}", shown(file), display_bytes(*max_bytes as u64))]
    TooLarge { file: PathBuf, max_bytes: usize },
    #[error("{}:{line}: {message}", shown(file))]
    Invalid { file: PathBuf, line: usize, message: String },
}

fn shown(file: &Path) -> String {
    printable(&file.to_string_lossy()).into()
}

/// Decodes UTF-8 or UTF-16, and drops byte order marks.
pub fn decode(file: &Path, bytes: &[u8]) -> Result<String, Error> {
    // Without a mark, YAML knows UTF-16 by the zero in its first character (YAML 1.2, 5.2).
    let unmarked = match bytes {
        [1..=0x7f, 0, ..] => UTF_16LE,
        [0, 1..=0x7f, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, _, is_malformed) = unmarked.decode(bytes);
    // A NUL marks a binary file or a torn write, neither of which may read as a shorter file.
    if let Some(at) =
        text.find(|it| it == '\0' || is_malformed && it == char::REPLACEMENT_CHARACTER)
    {
        let line = text[..at].matches('\n').count() + 1;
        let message = "this is not UTF-8 or UTF-16 text; save the file as UTF-8".into();
        return Err(Error::Invalid { file: file.into(), line, message });
    }
    // Files joined with cat keep their marks, at the start of a line.
    Ok(text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"))
}
