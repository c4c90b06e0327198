//! The function of an index that the plugin computes.

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

use crate::{Result, decode};

type Function = dyn Fn(&str) -> Result<Vec<String>> + Send + Sync;

/// Gives an object's values. A descriptor says only that there is one.
#[derive(Clone)]
pub(crate) struct Values(Arc<Function>);

impl Values {
    pub fn new<T: DeserializeOwned>(of: impl Fn(T) -> Vec<String> + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |json| decode::object(json).map(&of)))
    }

    pub fn of(&self, json: &str) -> Result<Vec<String>> {
        self.0(json)
    }

    /// An object that cannot be decoded may have any value.
    pub fn may_give(&self, json: &str, value: &str) -> bool {
        self.of(json).ok().is_none_or(|values| values.iter().any(|it| it == value))
    }
}

/// Functions cannot be compared, so an index's name stands for its function.
impl PartialEq for Values {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a function")
    }
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bool(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_candidate_is_dropped_only_if_it_is_known_to_lack_the_value() {
        let values = Values::new(|words: Vec<String>| words);
        let verdicts = [r#"["a", "b"]"#, r#"["a"]"#, "{}"].map(|json| values.may_give(json, "b"));
        assert_eq!(verdicts, [true, false, true]);
    }
}
