//! A plugin's environment variables.

use std::collections::BTreeMap;

/// Of the names and texts of `env` together.
const MAX_BYTES: usize = 32 << 10;

/// It has no `Debug`.
#[derive(Clone, PartialEq)]
pub enum Variable {
    Text(String),
    /// The value of this key of the config.
    Config(String),
}

/// Joins `env` and `envFromConfig`. An error is a field and its remedy.
pub(super) fn check(
    texts: BTreeMap<String, Option<String>>,
    keys: BTreeMap<String, String>,
    is_key: impl Fn(&str) -> bool,
) -> Result<BTreeMap<String, Variable>, (String, String)> {
    let texts = texts.into_iter().map(|(name, text)| (name, text.unwrap_or_default()));
    let texts = texts.map(|(name, text)| ("env", name, Variable::Text(text)));
    let keys = keys.into_iter().map(|(name, key)| ("envFromConfig", name, Variable::Config(key)));
    let (mut env, mut bytes) = (BTreeMap::new(), 0);
    for (section, name, variable) in texts.chain(keys) {
        let (Variable::Text(text) | Variable::Config(text)) = &variable;
        bytes += name.len() + text.len();
        let remedy = match &variable {
            _ if name.is_empty() || !name.chars().all(|c| c.is_ascii_graphic() && c != '=') => {
                // It may hold the value.
                let remedy = "a variable's name is ASCII without spaces or =; write NAME: value";
                return Err((section.into(), remedy.into()));
            }
            _ if env.contains_key(&name) => "env has this variable too; remove one".into(),
            _ if bytes > MAX_BYTES => {
                format!("the variables are over {} KiB; move some to config", MAX_BYTES >> 10)
            }
            Variable::Text(text) if text.contains('\0') => "a variable cannot hold NUL".into(),
            Variable::Config(key) if !is_key(key) => {
                "expected the name of a key in config or configFrom".into()
            }
            _ => {
                env.insert(name, variable);
                continue;
            }
        };
        return Err((format!("{section}.{name}"), remedy));
    }
    Ok(env)
}
