//! One kubeconfig file, and the places in it.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use berth_model::yaml::{self, Format};
use berth_system::read;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Error;
use crate::schema::{Kubeconfig, Named, NamedCluster, NamedContext, NamedUser};

/// Of a kubeconfig, and of each file that it names.
pub const MAX_BYTES: usize = 8 << 20;
const FORMAT: Format = Format { max_bytes: MAX_BYTES, max_depth: 64, last_key_wins: true };

/// The first document of a text.
pub struct Document {
    text: yaml::Source,
    line: usize,
    pub value: Value,
}

impl Document {
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Error> {
        let text = yaml::Source::new(path, bytes, FORMAT)?;
        let first = text.documents()?.into_iter().next();
        let (line, mut value) =
            first.map_or((1, Value::Object(<_>::default())), |it| (it.line, it.value));
        drop_nulls(&mut value);
        Ok(Self { text, line, value })
    }

    /// As for kubectl, a number or a boolean is no string.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_path_to_error::deserialize(&self.value).map_err(|error| {
            // What comes before it quotes the value.
            let whole = error.inner().to_string();
            let expected = match whole.rsplit_once(", expected ").map_or("", |it| it.1) {
                "a string" => "text; put the value in quotes",
                "a boolean" => "true or false, without quotes",
                "a sequence" => "a list",
                "a map" => "a mapping",
                other => other,
            };
            let field = error.path().to_string();
            self.fault(field.trim_start_matches('.'), &format!("expected {expected}"))
        })
    }

    fn fault(&self, field: &str, message: &str) -> Error {
        self.text.error(self.line, field, message).into()
    }
}

/// To Go, `null` leaves a field as it is. An extension is passed on untouched.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(drop_nulls);
        }
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.iter_mut().filter(|it| it.0 != "extension").for_each(|it| drop_nulls(it.1));
        }
        _ => {}
    }
}

pub struct File {
    pub path: PathBuf,
    document: Document,
    pub contents: Kubeconfig,
}

impl File {
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Error> {
        let document = Document::parse(path, bytes)?;
        let file = Self { path: path.into(), contents: document.decode()?, document };
        let Kubeconfig { kind, api_version, .. } = &file.contents;
        for (field, value, expected) in
            [("kind", kind, "Config"), ("apiVersion", api_version, "v1")]
        {
            if !["", expected].contains(&value.as_str()) {
                let message = format!("expected {expected}; is this a kubeconfig?");
                return Err(file.document.fault(field, &message));
            }
        }
        file.check_names::<NamedCluster>()?;
        file.check_names::<NamedUser>()?;
        file.check_names::<NamedContext>()?;
        Ok(file)
    }

    fn check_names<N: Named>(&self) -> Result<(), Error> {
        let mut seen = BTreeSet::new();
        match self.names::<N>().position(|name| !seen.insert(name)) {
            None => Ok(()),
            Some(index) => Err(self.document.fault(
                &format!("{}s[{index}].name", N::FIELD),
                &format!("an earlier {} has this name too; rename or remove one", N::FIELD),
            )),
        }
    }

    pub fn names<'a, N: Named + 'a>(&'a self) -> impl Iterator<Item = &'a str> {
        N::all(&self.contents).iter().map(|entry| entry.parts().0)
    }

    pub fn entry<'a, N: Named + 'a>(&'a self, name: &'a str) -> Option<Entry<'a, N::Value>> {
        let index = self.names::<N>().position(|it| it == name)?;
        let field = format!("{0}s[{index}].{0}", N::FIELD);
        let value = N::all(&self.contents)[index].parts().1;
        Some(Entry { place: Some((self, field)), name, value })
    }
}

/// A cluster, user or context.
pub struct Entry<'a, T> {
    /// Absent if no file has it, as with the Pod's.
    place: Option<(&'a File, String)>,
    pub name: &'a str,
    value: &'a T,
}

impl<T> std::ops::Deref for Entry<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value
    }
}

impl<'a, T> Entry<'a, T> {
    pub fn implied(value: &'a T) -> Self {
        Self { place: None, name: "", value }
    }

    pub fn file(&self) -> Option<&Path> {
        self.place.as_ref().map(|(file, _)| &*file.path)
    }

    pub fn fault(&self, field: &str, message: impl ToString) -> Error {
        let message = message.to_string();
        match &self.place {
            Some((file, entry)) => file.document.fault(&format!("{entry}.{field}"), &message),
            None => Error::in_environment(format!("{field}: {message}")),
        }
    }

    /// A relative path starts at the kubeconfig's directory, and its `..` follows no link.
    pub fn resolve(&self, path: &str) -> PathBuf {
        let Some(file) = self.file().filter(|_| Path::new(path).is_relative()) else {
            return path.into();
        };
        let file = std::path::absolute(file).unwrap_or_else(|_| file.into());
        let mut resolved = PathBuf::new();
        for part in file.with_file_name(path).components() {
            match part {
                Component::ParentDir => _ = resolved.pop(),
                part => resolved.push(part),
            }
        }
        resolved
    }

    pub fn read(&self, field: &str, path: &str) -> Result<Vec<u8>, Error> {
        if path == "/dev/null" {
            return Ok(Vec::new());
        }
        read::file(&self.resolve(path), MAX_BYTES).map_err(|error| self.fault(field, error))
    }

    /// What `field` names or `field-data` holds, and which of the two it was.
    pub fn file_or_data(
        &self,
        field: &str,
        path: &str,
        data: &[u8],
    ) -> Result<Option<(String, Vec<u8>)>, Error> {
        match (path, data) {
            ("", []) => Ok(None),
            ("", data) => Ok(Some((format!("{field}-data"), data.into()))),
            (path, []) => Ok(Some((field.into(), self.read(field, path)?))),
            _ => Err(self.fault(field, format!("{field}-data is set too; remove one"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<File, String> {
        File::parse("/etc/kube/config".as_ref(), text.as_bytes()).map_err(|it| it.to_string())
    }

    #[test]
    fn a_fault_names_its_line_and_field_and_no_value() {
        for (text, expected) in [
            ("hunter2", "line 1: expected a mapping with clusters"),
            ("users:\n- name: a\n  user: hunter2", "line 3: users[0].user: expected a mapping"),
            ("users:\n- user: \"a, expected hunter2\"", "line 2: users[0].user: expected a"),
            ("users:\n- user:\n    token: 22", "line 3: users[0].user.token: expected text; put"),
            ("users:\n- user: {client-key-data: hunter2}", "client-key-data: expected a PEM file"),
            ("users:\n- name: a\n- name: a", "line 3: users[1].name: an earlier user has"),
            ("\nkind: Secret", "line 2: kind: expected Config"),
        ] {
            let message = parse(text).err().expect(text);
            assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn null_is_absent() {
        let file = parse("clusters: null\ncontexts: [null]\nusers:\n- name: a\n  user:\n").unwrap();
        assert!(file.contents.clusters.is_empty() && file.contents.contexts.is_empty());
        assert_eq!(file.entry::<NamedUser>("a").unwrap().token, "");
    }

    #[test]
    fn a_relative_path_starts_at_the_file() {
        let file = parse("users: [{name: a}]").unwrap();
        let user = file.entry::<NamedUser>("a").unwrap();
        for (path, expected) in [("a", "/etc/kube/a"), ("./x/../../a", "/etc/a"), ("/a", "/a")] {
            assert_eq!(user.resolve(path), Path::new(expected));
        }
    }
}
