//! The text of a file, and why a file is refused.

use std::io;
use std::path::{Path, PathBuf};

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
    let decoded = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes),
        _ => utf8(bytes),
    };
    let text = decoded.map_err(|before| {
        let line = before.matches('\n').count() + 1;
        let message = "this is not UTF-8 or UTF-16 text; save the file as UTF-8".into();
        Error::Invalid { file: file.into(), line, message }
    })?;
    // Files joined with cat keep their marks, at the start of a line.
    Ok(text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"))
}

/// The text, or as an error the part before the first fault.
fn utf8(bytes: &[u8]) -> Result<String, String> {
    match bytes.utf8_chunks().next() {
        None => Ok(String::new()),
        Some(chunk) if chunk.invalid().is_empty() => without_nul(chunk.valid().into()),
        Some(chunk) => Err(chunk.valid().into()),
    }
}

/// The text, or as an error the part before the first fault.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        match character {
            Ok(character) => text.push(character),
            Err(_) => return Err(text),
        }
    }
    if odd.is_empty() { without_nul(text) } else { Err(text) }
}

/// A NUL marks a binary file or a torn write, neither of which may read as a shorter file.
fn without_nul(text: String) -> Result<String, String> {
    match text.split_once('\0') {
        Some((before, _)) => Err(before.into()),
        None => Ok(text),
    }
}
