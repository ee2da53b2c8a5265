//! A manifest's texts with `{placeholders}`. What is put in is never looked at again, so it stays text.

use super::Env;
use crate::sys::files;
use serde::Deserialize;
use std::path::PathBuf;

/// Beside `{env.NAME}`. `docs/kinds.md` says what each stands for.
const NAMES: [&str; 11] =
    ["value", "short", "home", "checkout", "answers", "dir", "sign", "agent", "orca", "command", "events"];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Template(String);

/// The text before the next placeholder, its name, and the rest. Other braces, as in JSON, are text.
fn next(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices('{').find_map(|(at, _)| {
        let (name, rest) = text[at + 1..].split_once('}')?;
        let is_name = name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c));
        is_name.then_some((&text[..at], name, rest))
    })
}

impl TryFrom<String> for Template {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        let mut placeholders = std::iter::successors(next(&text), |(.., rest)| next(rest));
        match placeholders.find(|(_, name, _)| !NAMES.contains(name) && !name.starts_with("env.")) {
            Some((_, name, _)) => {
                Err(format!("there is no placeholder {{{name}}}; there are env.NAME, {}", NAMES.join(", ")))
            }
            None => Ok(Self(text)),
        }
    }
}

/// What the placeholders stand for.
#[derive(Clone)]
pub struct Values<'a> {
    own_env: &'a Env,
    named: Vec<(&'static str, String)>,
}

impl<'a> Values<'a> {
    pub fn new(own_env: &'a Env) -> Self {
        Self { own_env, named: vec![] }
    }

    pub fn with(&self, name: &'static str, value: impl ToString) -> Self {
        Self { named: [&self.named[..], &[(name, value.to_string())]].concat(), ..*self }
    }

    fn get(&self, name: &str) -> Option<String> {
        match name.strip_prefix("env.") {
            Some(variable) => super::var(self.own_env, variable),
            None => self.named.iter().rfind(|(known, _)| *known == name).map(|(_, value)| value.clone()),
        }
    }
}

impl Template {
    pub(super) fn of(text: &str) -> Self {
        Self(text.into())
    }

    fn fill_by(&self, value_of: impl Fn(&str) -> Option<String>) -> Option<String> {
        let (mut filled, mut rest) = (String::new(), self.0.as_str());
        if let Some(inner) = rest.strip_prefix("~/") {
            (filled, rest) = (value_of("~")? + "/", inner);
        }
        while let Some((before, name, after)) = next(rest) {
            (filled, rest) = (filled + before + &value_of(name)?, after);
        }
        Some(filled + rest)
    }

    /// `None` if a placeholder has no value here, such as a variable that is not set.
    pub fn fill(&self, values: &Values) -> Option<String> {
        self.fill_by(|name| values.with("~", files::home().display()).get(name))
    }

    pub(super) fn text(&self) -> &str {
        &self.0
    }

    pub(super) fn uses_only(&self, names: &[&str]) -> bool {
        self.fill_by(|name| (names.contains(&name) || name == "~" || name.starts_with("env.")).then(String::new))
            .is_some()
    }

    pub fn path(&self, values: &Values) -> Option<PathBuf> {
        self.fill(values).map(PathBuf::from)
    }

    /// The files that it names, where `*` stands for any name, and so does `{value}` if it has none.
    pub fn find(&self, values: &Values) -> Vec<PathBuf> {
        let values = values.with("~", files::home().display());
        let pattern = self.fill_by(|name| {
            values.get(name).map(|value| glob::Pattern::escape(&value)).or((name == "value").then(|| "*".into()))
        });
        pattern.and_then(|pattern| glob::glob(&pattern).ok()).into_iter().flatten().flatten().collect()
    }

    /// How many parts of a path come after the one that is `{value}`.
    pub(super) fn depth_below_value(&self) -> Option<usize> {
        self.0.rsplit('/').position(|part| part == "{value}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_text_and_other_braces_are_left_alone() {
        let env = Env::from([("SET".into(), "yes".into())]);
        let fill = |text: &str| {
            Template::try_from(text.to_owned())
                .map(|template| template.fill(&Values::new(&env).with("value", "{dir} ~/")))
        };
        assert_eq!(fill(r#"{"a": {value}} {env.SET} {}"#), Ok(Some(r#"{"a": {dir} ~/} yes {}"#.into())));
        assert_eq!(fill("{env.ORCA_NEVER_SET}/x"), Ok(None));
        assert!(fill("{valeu}").unwrap_err().contains("no placeholder {valeu}"));
    }
}
