//! Checks that imports point only down the list of modules in `lib.rs`.

use std::fs;
use std::path::{Path, PathBuf};

fn files(directory: &Path) -> Vec<PathBuf> {
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let all = paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// The first name of each path that follows `root` in `code`, also within `root{a::b, c}`.
fn named_after<'a>(root: &str, code: &'a str) -> Vec<&'a str> {
    let word = |text: &'a str| {
        text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
    };
    let mut names = Vec::new();
    for rest in code.split(root).skip(1) {
        names.push(word(rest));
        let mut depth = 0;
        for (at, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (..=0, _) => break,
                (1, '{' | ',') => names.push(word(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

#[test]
fn a_module_imports_only_from_those_listed_after_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let modules = include_str!("lib.rs").lines();
    let modules = modules.filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
    let modules = Vec::from_iter(modules.filter(|module| *module != "layers"));
    assert_eq!((modules.first(), modules.last()), (Some(&"cli"), Some(&"model")));

    let mut upwards = Vec::new();
    for (position, module) in modules.iter().enumerate() {
        for file in files(&source.join(module)) {
            let text = fs::read_to_string(&file).unwrap();
            let code = String::from_iter(text.lines().filter(|it| !it.trim().starts_with("//")));
            let file = file.strip_prefix(&source).unwrap();
            let depth = file.iter().count() - usize::from(file.ends_with("mod.rs"));
            for root in ["crate::".to_owned(), "super::".repeat(depth)] {
                let above = named_after(&root, &code).into_iter();
                let above = above.filter(|name| modules[..position].contains(name));
                upwards.extend(above.map(|name| format!("{} imports {name}", file.display())));
            }
        }
    }
    assert!(upwards.is_empty(), "{upwards:#?}");
}

#[test]
fn imports_are_found_in_groups_and_in_expressions() {
    let code = "use crate::{a::{x, y}, b, c::z}; fn f() { crate::d::g(1, e) }";
    assert_eq!(named_after("crate::", code), ["a", "b", "c", "d"]);
}
