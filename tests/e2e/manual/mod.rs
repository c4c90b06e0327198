//! The manual's links lead somewhere, and its code is that of the files that the tests run.

mod guides;

use std::path::PathBuf;

use berth_tests::repository;

/// Each with its text.
fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir(repository().join("docs")).unwrap().map(|it| it.unwrap().path());
    let pages = docs.filter(|it| it.extension().is_some_and(|it| it == "md"));
    let pages = pages.chain([repository().join("README.md")]);
    pages.map(|page| (page.clone(), std::fs::read_to_string(page).unwrap())).collect()
}

/// What is outside its fenced blocks.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    page.split("```").step_by(2).flat_map(str::lines)
}

fn anchor(heading: &str) -> String {
    let kept = |c: &char| c.is_alphanumeric() || "-_ ".contains(*c);
    String::from_iter(heading.trim().to_lowercase().chars().filter(kept)).replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_and_every_page_is_in_the_index() {
    let index = std::fs::read_to_string(repository().join("docs/README.md")).unwrap();
    let mut faults = Vec::new();
    for (page, text) in pages() {
        let name = page.file_name().unwrap().to_str().unwrap();
        faults.extend(
            (name != "README.md" && !index.contains(&format!("]({name})")))
                .then(|| format!("the index lacks {name}")),
        );
        let links = prose(&text).flat_map(|line| line.split("](").skip(1));
        for (link, _) in
            links.filter_map(|it| it.split_once(')')).filter(|it| !it.0.contains("://"))
        {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_part = || {
                let text = std::fs::read_to_string(&target).unwrap();
                prose(&text)
                    .any(|it| it.starts_with('#') && anchor(it.trim_start_matches('#')) == part)
            };
            if !target.exists() || !(part.is_empty() || has_part()) {
                faults.push(format!("{name}: {link}"));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

/// A block under `<!-- from: FILE -->` has lines of that file. A comment of three dots is a gap.
#[test]
fn quoted_code_is_as_it_stands_in_its_file() {
    let trimmed = |text: &str| String::from_iter(text.lines().flat_map(|it| [it.trim(), "\n"]));
    let mut count = 0;
    for (page, text) in pages() {
        for quote in text.split("\n<!-- from: ").skip(1) {
            let (file, rest) = quote.split_once(" -->").unwrap();
            let block = trimmed(rest.split("```").nth(1).unwrap().split_once('\n').unwrap().1);
            let source = trimmed(&std::fs::read_to_string(repository().join(file)).unwrap());
            let mut unread = source.as_str();
            for part in block.replace("// ...\n", "# ...\n").split("# ...\n") {
                let found = unread.split_once(part);
                unread =
                    found.unwrap_or_else(|| panic!("{}: {file} lacks\n{part}", page.display())).1;
            }
            count += 1;
        }
    }
    assert!(count >= 10, "only {count} blocks name their file");
}
