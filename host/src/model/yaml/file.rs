//! Bounded reads, and text encodings.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use super::Error;

/// Reads a regular file of at most `max_bytes`. A FIFO or a device is refused without waiting.
pub fn read(file: &Path, max_bytes: usize) -> Result<Vec<u8>, Error> {
    let failed = |source: io::Error| Error::Read { file: file.into(), source };
    // Opening a FIFO would otherwise block until it has a writer.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let opened = rustix::fs::open(file, flags, Mode::empty()).map_err(|e| failed(e.into()))?;
    let opened = File::from(opened);
    let metadata = opened.metadata().map_err(failed)?;
    if !metadata.is_file() {
        return Err(Error::NotAFile { file: file.into() });
    }
    if metadata.len() > max_bytes as u64 {
        return Err(Error::TooLarge { file: file.into(), max_bytes });
    }
    read_stream(file, opened, max_bytes)
}

/// Reads a stream of at most `max_bytes` to its end. `file` is only used in errors.
pub fn read_stream(file: &Path, stream: impl Read, max_bytes: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    stream
        .take((max_bytes as u64).saturating_add(1))
        .read_to_end(&mut bytes)
        .map_err(|source| Error::Read { file: file.into(), source })?;
    if bytes.len() > max_bytes {
        return Err(Error::TooLarge { file: file.into(), max_bytes });
    }
    Ok(bytes)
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
        Error::invalid(file, line, "", "this is not UTF-8 or UTF-16 text; save the file as UTF-8")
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
