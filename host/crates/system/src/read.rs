//! Reads that are bounded in size, and never wait for a writer.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use berth_model::file::Error;
use rustix::fs::{Mode, OFlags};

/// Reads a regular file of at most `max_bytes`. A FIFO or a device is refused without waiting.
pub fn file(file: &Path, max_bytes: usize) -> Result<Vec<u8>, Error> {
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
    stream(file, opened, max_bytes)
}

/// Reads a stream of at most `max_bytes` to its end. `file` is only used in errors.
pub fn stream(file: &Path, source: impl Read, max_bytes: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    source
        .take((max_bytes as u64).saturating_add(1))
        .read_to_end(&mut bytes)
        .map_err(|source| Error::Read { file: file.into(), source })?;
    if bytes.len() > max_bytes {
        return Err(Error::TooLarge { file: file.into(), max_bytes });
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_regular_files_within_the_limit_are_read() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name| directory.path().join(name);
        std::fs::write(path("file"), "12345").unwrap();
        assert!(std::process::Command::new("mkfifo").arg(path("fifo")).status().unwrap().success());

        assert_eq!(file(&path("file"), 5).unwrap(), b"12345");
        assert!(matches!(file(&path("file"), 4), Err(Error::TooLarge { .. })));
        assert!(matches!(file(&path("fifo"), 5), Err(Error::NotAFile { .. })));
        assert!(matches!(file(directory.path(), 5), Err(Error::NotAFile { .. })));
        assert!(matches!(file(&path("absent"), 5), Err(Error::Read { .. })));
        let endless = stream(Path::new("-"), std::io::repeat(b'a'), 5);
        assert!(matches!(endless, Err(Error::TooLarge { .. })));
    }
}
