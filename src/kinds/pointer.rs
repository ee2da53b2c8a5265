//! Where a value is in a JSON document.

use serde::Deserialize;
use serde_json::Value;

/// As in `/message/id`. An empty one is nowhere.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Pointer(String);

impl TryFrom<String> for Pointer {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        match text.is_empty() || text.starts_with('/') {
            true => Ok(Self(text)),
            false => Err(format!("`{text}` is not a JSON pointer, such as /{text}")),
        }
    }
}

impl Pointer {
    pub(super) fn to(path: &str) -> Self {
        Self(path.into())
    }

    pub fn get<'a>(&self, document: &'a Value) -> Option<&'a Value> {
        document.pointer(&self.0).filter(|value| !self.0.is_empty() && !value.is_null())
    }

    pub fn set(&self, document: &mut Value, value: impl Into<Value>) {
        if !self.0.is_empty() {
            let nested = self.0[1..].rsplit('/').fold(value.into(), |inner, key| serde_json::json!({key: inner}));
            super::merge(document, nested, |old, new| *old = new);
        }
    }

    pub fn name(&self) -> &str {
        self.0.trim_start_matches('/')
    }
}
