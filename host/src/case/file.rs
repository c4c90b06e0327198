//! Files of cases: reading them, and rewriting what they expect.

use std::path::Path;

use berth_model::diff::to_yaml;
use berth_model::file;
use berth_model::file::Error;
use berth_model::yaml::{Document, Format, Source};
use berth_system::read;

use super::expect::Expect;
use super::format::Case;
use super::outcome::Outcome;

const FORMAT: Format = Format { max_bytes: 32 << 20, max_depth: 100, last_key_wins: false };

pub struct CaseFile {
    pub cases: Vec<Document<Case>>,
    source: Source,
    text: String,
}

/// What a case is to expect from now on.
#[derive(Clone)]
pub enum Update {
    Call(Expect),
    /// With the step's position.
    Step(usize, Box<Outcome>),
}

impl CaseFile {
    pub fn read(file: &Path) -> Result<Self, Error> {
        Self::parse(file, &read::file(file, FORMAT.max_bytes)?)
    }

    /// Whether `file` still holds what was read from it.
    pub fn is_current(&self, file: &Path) -> bool {
        Self::read(file).is_ok_and(|now| now.text == self.text)
    }

    fn parse(file: &Path, bytes: &[u8]) -> Result<Self, Error> {
        let source = Source::new(file, bytes, FORMAT)?;
        let mut cases = source.documents::<Case>()?;
        for Document { line, value } in &mut cases {
            if let Err(super::Error::Malformed { field, message }) = value.check() {
                return Err(source.error(*line, &field, message));
            }
        }
        Ok(Self { cases, source, text: file::decode(file, bytes)? })
    }

    /// An error in `field` of the case that starts on `line`.
    pub fn error(&self, line: usize, field: &str, message: &str) -> Error {
        self.source.error(line, field, message)
    }

    /// Where [`Self::error`] would put it.
    pub fn line_of(&self, line: usize, field: &str) -> usize {
        self.source.line_of(line, field)
    }

    /// The file's text with a new `expect` in some cases, which are given by position, in order.
    /// All other lines stay as they are.
    pub fn updated(&self, changes: &[(usize, Update)]) -> Result<String, Error> {
        let mut lines = Vec::from_iter(self.text.split_inclusive('\n').map(String::from));
        let mut wanted = Vec::from_iter(self.cases.iter().map(|case| case.value.clone()));
        let newline = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        for (position, update) in changes.iter().rev() {
            let (line, case) = (self.cases[*position].line, &mut wanted[*position]);
            match update {
                Update::Call(expect) => {
                    replace_expect(&mut lines, line - 1, &to_yaml(expect), newline);
                    case.expect = Some(expect.clone());
                }
                Update::Step(step, outcome) => {
                    let first = self.line_of(line, &format!("steps[{step}]")) - 1;
                    replace_in_item(&mut lines, first, &to_yaml(outcome), newline);
                    let step = case.steps.iter_mut().flatten().nth(*step);
                    step.expect("only a story's own steps are run").expect = Some(*outcome.clone());
                }
            }
        }
        let text = lines.concat();
        let reread = Self::parse(Path::new(""), text.as_bytes());
        if reread.is_ok_and(|new| new.cases.iter().map(|case| &case.value).eq(&wanted)) {
            return Ok(text);
        }
        let line = changes.first().map_or(1, |(position, _)| self.cases[*position].line);
        let message = "cannot update this file; write each case and step as a block, a field to a line, \
            and `expect` with no anchor that another place uses";
        Err(self.error(line, "", message))
    }
}

fn depth(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn is_content(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

/// As [`replace_expect`], in the item of a list.
fn replace_in_item(lines: &mut Vec<String>, first: usize, yaml: &str, newline: &str) {
    let dash = lines.get(first).filter(|line| line.trim_start().starts_with("- "));
    let dash = dash.map(|line| depth(line)).map(|at| at..at + 1);
    dash.clone().into_iter().for_each(|dash| lines[first].replace_range(dash, " "));
    replace_expect(lines, first, yaml, newline);
    dash.into_iter().for_each(|dash| lines[first].replace_range(dash, "-"));
}

/// `first` is the index of the mapping's first line.
fn replace_expect(lines: &mut Vec<String>, first: usize, yaml: &str, newline: &str) {
    let margin = lines.get(first).map_or(0, |line| depth(line));
    let is_beyond = |line: &str| {
        line.starts_with("---")
            || line.starts_with("...")
            || (is_content(line) && depth(line) < margin)
    };
    let end = (first + 1..lines.len()).find(|at| is_beyond(&lines[*at])).unwrap_or(lines.len());

    let is_key = |at: &usize| is_content(&lines[*at]) && depth(&lines[*at]) == margin;
    let is_expect = |line: &str| line.split(':').next().is_some_and(|key| key.trim() == "expect");
    let start = (first..end).filter(is_key).find(|at| is_expect(&lines[*at]));
    let next = start.and_then(|start| (start + 1..end).find(is_key)).unwrap_or(end);
    // Comments at the margin belong to what follows.
    let is_own = |line: &str| is_content(line) || (!line.trim().is_empty() && depth(line) > margin);
    let after = (first..next).rfind(|at| is_own(&lines[*at])).map_or(next, |last| last + 1);

    if let Some(last) = lines[..after].last_mut().filter(|last| !last.ends_with('\n')) {
        last.push_str(newline);
    }
    let margin = " ".repeat(margin);
    let block = yaml.lines().map(|line| match line {
        "" => newline.to_owned(),
        line => format!("{margin}  {line}{newline}"),
    });
    let block = [format!("{margin}expect:{newline}")].into_iter().chain(block);
    lines.splice(start.unwrap_or(after)..after, block);
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn update(text: &str, positions: &[usize], expect: Value) -> Result<String, Error> {
        let expect: Expect = serde_json::from_value(expect).unwrap();
        let changes =
            Vec::from_iter(positions.iter().map(|at| (*at, Update::Call(expect.clone()))));
        CaseFile::parse(Path::new("t.yaml"), text.as_bytes())?.updated(&changes)
    }

    #[test]
    fn an_update_touches_only_what_is_expected() {
        let before = "# top\nname: a\nexpect: {answer: error}\n\n# why\ngiven: {}\n---\n\
            name: b\nexpect: {answer: error}\n---\nname: c # last";
        let after = "# top\nname: a\nexpect:\n  answer: done\n\n# why\ngiven: {}\n---\n\
            name: b\nexpect: {answer: error}\n---\nname: c # last\nexpect:\n  answer: done\n";
        for newline in ["\n", "\r\n"] {
            let updated =
                update(&before.replace('\n', newline), &[0, 2], json!({"answer": "done"}));
            assert_eq!(updated.unwrap(), after.replace('\n', newline));
        }
    }

    #[test]
    fn strings_that_yaml_would_misread_survive_an_update() {
        let long = "word ".repeat(60);
        let texts = [
            "yes",
            "n",
            "0644",
            "1e3",
            "null",
            "",
            " a",
            "a\n\n b\n",
            "a\n\n",
            "# c\n---\n",
            "a\r\n",
            "\u{1b}",
            &long,
        ];
        for text in texts {
            let body = json!({text: text, "list": [text, [], {}, null, 1.5]});
            let expect =
                json!({"writes": [{"apply": "A b", "body": body}], "answer": {"error": text}});
            assert!(update("name: a\n---\nname: b\n", &[0], expect).is_ok(), "{text:?}");
        }
    }

    #[test]
    fn a_case_that_cannot_be_rewritten_is_refused() {
        let error = update("{name: a}\n", &[0], json!({"answer": "done"})).unwrap_err();
        assert!(error.to_string().starts_with("t.yaml:1: cannot update"), "{error}");
    }

    #[test]
    fn an_update_of_steps_touches_only_what_they_expect() {
        let before = "name: a\nsteps:\n- expect: {woken: [x]}\n  wait: 1s\n# why\n- wait: 2s\n\n\
            - name: kept\n  expect: {}\n-   delete:\n    - A b\ngiven: {}\n";
        let after = "name: a\nsteps:\n- expect:\n    woken: []\n  wait: 1s\n# why\n\
            - wait: 2s\n  expect:\n    woken: []\n\n- name: kept\n  expect: {}\n\
            -   delete:\n    - A b\n    expect:\n      woken: []\ngiven: {}\n";
        let outcome = Outcome { woken: Some(Vec::new()), ..Outcome::default() };
        let changes = [0, 1, 3].map(|step| (0, Update::Step(step, outcome.clone().into())));
        let file = CaseFile::parse(Path::new("t.yaml"), before.as_bytes()).unwrap();
        assert_eq!(file.updated(&changes).unwrap(), after);
    }
}
