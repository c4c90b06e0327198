use super::*;

fn pod(name: &str) -> String {
    format!("apiVersion: v1\nkind: Pod\nmetadata:\n  name: {name}\n")
}

fn names(found: &Manifests) -> Vec<String> {
    found.items.iter().map(|it| format!("{}/{}", it.kind, it.name)).collect()
}

fn from_stdin(text: &str) -> Result<Vec<String>, String> {
    let found = read(&["-".into()], false, text.as_bytes());
    found.map(|found| names(&found)).map_err(|error| error.to_string())
}

fn directory(files: &[(&str, &str)]) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    directory
}

#[test]
fn output_of_helm_reads_like_a_clean_file() {
    let repeated = "  labels:\n    app: a\n    app: b\n";
    let text = format!("---\n# Source: a\n---\n{}{repeated}---\n\n---\n{}", pod("a"), pod("b"));
    assert_eq!(from_stdin(&text.replace('\n', "\r\n")).unwrap(), ["Pod/a", "Pod/b"]);
}

#[test]
fn lists_are_flattened_and_lend_their_kind() {
    let text = r#"{"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [{"metadata": {"name": "a"}}]},
        {"apiVersion": "v1", "kind": "List", "items": null},
        {"apiVersion": "a.io/v1", "kind": "AllowList", "metadata": {"name": "b"}, "items": [1]}
    ]}"#;
    let found = read(&["-".into()], false, text.as_bytes()).unwrap();
    assert_eq!(names(&found), ["Deployment/a", "AllowList/b"]);
    assert_eq!(found.items[0].object["apiVersion"], "apps/v1");
}

#[test]
fn a_bad_manifest_names_its_line_and_field() {
    let list = "apiVersion: v1\nkind: List\nitems:\n";
    for (text, start) in [
        ("just text".into(), "6: expected an object"),
        ("kind: Pod".into(), "6: apiVersion: missing"),
        ("apiVersion: v1\nkind: a/b".into(), "7: kind: expected a name"),
        ("apiVersion: ../v1\nkind: Pod".into(), "6: apiVersion: expected a name"),
        (pod(""), "9: metadata.name: missing"),
        (pod("123"), "9: metadata.name: expected a string; put the value in quotes"),
        (pod("../a"), "9: metadata.name: expected a name"),
        (pod("a\n  namespace: A"), "10: metadata.namespace: expected a name"),
        (pod("\n  generateName: a-"), "10: metadata.generateName: the name is not known"),
        (pod("a: b"), "9: invalid YAML"),
        (format!("{list}- apiVersion: v1\n  kind: 1"), "10: items[0].kind: expected a string"),
        (format!("{list}  a: b"), "9: items: expected a list"),
    ] {
        let message = from_stdin(&format!("{}---\n{text}\n", pod("a"))).unwrap_err();
        assert!(message.starts_with(&format!("<stdin>:{start}")), "{text}: {message}");
    }
}

#[test]
fn no_manifests_at_all_is_an_error() {
    for text in ["", "# nothing\n---\n", "{apiVersion: v1, kind: List, items: []}"] {
        assert_eq!(from_stdin(text), Err("no manifests in -".into()));
    }
}

#[test]
fn a_manifest_may_nest_as_deep_as_the_limit() {
    let nested =
        |depth| format!("{}spec: {}1{}", pod("a"), "{a: ".repeat(depth), "}".repeat(depth));
    assert_eq!(from_stdin(&nested(FORMAT.max_depth - 1)).unwrap(), ["Pod/a"]);
    assert!(from_stdin(&nested(FORMAT.max_depth)).unwrap_err().contains("limit of 100 levels"));
}

#[test]
fn other_files_in_a_directory_are_passed_over() {
    let directory = directory(&[
        ("b.yml", &pod("b")),
        ("a.YAML", &pod("a")),
        ("empty.yaml", ""),
        (".hidden.yaml", "{"),
        ("README.md", "{"),
        ("Chart.yaml", "apiVersion: v2\nname: chart\n"),
        ("kustomization.yaml", "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization"),
        ("more/c.yaml", &pod("c")),
    ]);
    std::os::unix::fs::symlink("..", directory.path().join("more/loop")).unwrap();
    let paths = [directory.path().into()];

    let flat = read(&paths, false, io::empty()).unwrap();
    assert_eq!(names(&flat), ["Pod/a", "Pod/b"]);
    assert_eq!(flat.notes.len(), 3);
    assert!(flat.notes[2].ends_with("more: a directory; read it with --recursive"));
    assert_eq!(names(&read(&paths, true, io::empty()).unwrap()), ["Pod/a", "Pod/b", "Pod/c"]);
    assert!(read(&[directory.path().join("Chart.yaml")], false, io::empty()).is_err());
}

#[test]
fn a_broken_manifest_in_a_directory_is_not_passed_over() {
    let broken = "apiVersion: v1\nmetadata: {name: b}\n";
    let directory = directory(&[("a.yaml", &pod("a")), ("b.yaml", broken)]);
    let error = read(&[directory.path().into()], false, io::empty()).err().unwrap();
    assert!(error.to_string().contains("b.yaml:1: kind: missing"), "{error}");
}
