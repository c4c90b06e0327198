//! Making a project from the template and the SDK that the binary carries.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use berth_model::name;

use super::{Error, Language};

/// The files under `kits/`, by path. A final `.in` is dropped from a name on the way out.
const KITS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/kits.rs"));

/// What templates say in place of the plugin's name.
const PLACEHOLDER: &str = "my-plugin";

/// Makes a project in a new or empty directory, whose last part names the plugin.
pub fn create(directory: &Path, language: &Language) -> Result<(), Error> {
    let absolute = std::path::absolute(directory).map_err(Error::file("create", directory))?;
    let name = absolute.file_name().unwrap_or(directory.as_os_str()).to_string_lossy();
    // Package managers refuse a leading digit.
    if !name::is_dns_label(&name) || name.starts_with(|c: char| c.is_ascii_digit()) {
        return Err(Error::Name(name.into_owned()));
    }
    let existed = directory.symlink_metadata().is_ok();
    if existed && !directory.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Error::Exists(directory.to_owned()));
    }
    for (path, content) in files(&name, language) {
        let path = directory.join(path);
        write_new(&path, &content).map_err(Error::file("create", &path))?;
    }
    Ok(())
}

pub(super) fn write_new(path: &Path, content: &[u8]) -> io::Result<()> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    io::Write::write_all(&mut std::fs::File::create_new(path)?, content)
}

fn kit(directory: String) -> impl Iterator<Item = (&'static Path, &'static [u8])> {
    KITS.iter().filter_map(move |(path, content)| {
        let path = path.strip_prefix(&directory)?;
        Some((Path::new(path.strip_suffix(".in").unwrap_or(path)), *content))
    })
}

/// By their paths within the SDK.
pub(super) fn sdk_files(
    language: &Language,
) -> impl Iterator<Item = (&'static Path, &'static [u8])> {
    let all = kit(format!("sdk/{}/", language.kit));
    all.filter(|(path, _)| !language.omitted.iter().any(|part| path.starts_with(part)))
}

fn files(name: &str, language: &Language) -> BTreeMap<PathBuf, Vec<u8>> {
    let ignored = language.generated.iter().map(|entry| format!("/{entry}\n"));
    let ignored = ignored.collect::<String>() + "/*.wasm\n/recordings\n/*.kubeconfig\n";

    let template = kit(format!("templates/{}/", language.name)).map(|(path, content)| {
        (path.to_owned(), String::from_utf8_lossy(content).replace(PLACEHOLDER, name).into_bytes())
    });
    let sdk = sdk_files(language)
        .map(|(path, content)| (Path::new(language.sdk).join(path), content.into()));
    template.chain(sdk).chain([(".gitignore".into(), ignored.into_bytes())]).collect()
}

#[cfg(test)]
mod tests {
    use super::super::{LANGUAGES, Project};
    use super::*;

    #[test]
    fn a_new_project_is_recognised_from_within_under_any_directory_name() {
        for language in LANGUAGES {
            let top = tempfile::tempdir().unwrap();
            create(&top.path().join("a-b"), language).unwrap();
            std::fs::rename(top.path().join("a-b"), top.path().join("Checkout")).unwrap();
            let project = Project::find(&top.path().join("Checkout/tests")).unwrap();
            assert_eq!((project.name.as_str(), project.language.name), ("a-b", language.name));
        }
    }

    #[test]
    fn the_binary_carries_no_build_output_and_no_tests_of_an_sdk() {
        for (path, _) in KITS {
            let has = |part| path.split('/').any(|it| it == part);
            assert!(!has("target") && !has("node_modules"), "{path}");
            assert!(!(path.starts_with("sdk/") && has("tests")), "{path}");
        }
        assert!(KITS.iter().any(|(path, _)| *path == "sdk/rust/wit/plugin.wit"));
    }
}
