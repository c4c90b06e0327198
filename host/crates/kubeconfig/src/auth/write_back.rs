//! Putting refreshed tokens into a kubeconfig, and changing nothing else in it.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use berth_system::read;
use serde_json::Value;
use tempfile::{NamedTempFile, TempPath};
use tower::BoxError;

use crate::file::{Document, MAX_BYTES};

/// Replaces each value that is the first of a pair by the second. Comments and layout stay.
pub fn replace(kubeconfig: &Path, changes: &[(&str, &str)]) -> Result<(), BoxError> {
    let changes = Vec::from_iter(changes.iter().filter(|(old, new)| !old.is_empty() && old != new));
    if changes.is_empty() {
        return Ok(());
    }
    // kubectl makes this file while it writes.
    let lock = kubeconfig.with_added_extension("lock");
    fs::File::create_new(&lock).map_err(|error| format!("{}: {error}", lock.display()))?;
    let _lock = TempPath::try_from_path(lock)?;

    let file = kubeconfig.canonicalize()?;
    let metadata = file.metadata()?;
    if metadata.permissions().readonly() {
        return Err("it is read-only".into());
    }
    let before = String::from_utf8(read::file(&file, MAX_BYTES)?)?;
    let mut expected = Document::parse(&file, before.as_bytes())?.value;
    let mut after = before;
    for (old, new) in changes {
        after = after.replace(old, new);
        replace_values(&mut expected, old, new);
    }
    if Document::parse(&file, after.as_bytes())?.value != expected {
        return Err("that would change more than the tokens".into());
    }
    // A file that is mounted into a container cannot be renamed over. kubectl writes in place.
    Ok(swap(&file, &metadata, &after).or_else(|error| match error.kind() {
        ErrorKind::ResourceBusy | ErrorKind::PermissionDenied => fs::write(&file, &after),
        _ => Err(error),
    })?)
}

fn swap(file: &Path, metadata: &fs::Metadata, text: &str) -> io::Result<()> {
    let mut new = NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    new.write_all(text.as_bytes())?;
    fchown(&new, Some(metadata.uid()), Some(metadata.gid()))?;
    new.as_file().set_permissions(metadata.permissions())?;
    new.as_file().sync_all()?;
    new.persist(file)?;
    Ok(())
}

fn replace_values(value: &mut Value, old: &str, new: &str) {
    match value {
        Value::String(text) if text == old => *text = new.into(),
        Value::Array(items) => items.iter_mut().for_each(|it| replace_values(it, old, new)),
        Value::Object(fields) => fields.values_mut().for_each(|it| replace_values(it, old, new)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn only_the_tokens_change_or_nothing_does() {
        let directory = tempfile::tempdir().unwrap();
        let [file, link, lock] =
            ["real", "config", "config.lock"].map(|it| directory.path().join(it));
        let text = "# Mine\r\nname: first\r\nid-token:   'old.id'\r\nrefresh-token: r # soon\r\n";
        fs::write(&file, text).unwrap();
        fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();

        assert!(replace(&link, &[("r", "also in other words")]).is_err());
        assert!(replace(&link, &[("old.id", "x'\ninjected: 'y")]).is_err());
        fs::write(&lock, "").unwrap();
        assert!(replace(&link, &[("old.id", "new.id")]).is_err());
        fs::remove_file(&lock).expect("another's lock stays");
        assert_eq!(fs::read_to_string(&file).unwrap(), text);

        replace(&link, &[("old.id", "new.id"), ("", "absent")]).unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), text.replace("old.id", "new.id"));
        assert!(link.is_symlink() && file.metadata().unwrap().mode() & 0o777 == 0o640);
        assert_eq!(directory.path().read_dir().unwrap().count(), 2);
    }
}
