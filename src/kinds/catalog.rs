//! Finding kinds: the built-in manifests, and the person's, which add to them or change them.
//!
//! A manifest is read when its kind is asked for, so a hook pays for one however many there are.

use super::rules::Rules;
use super::{Kind, merge};
use crate::sys::{files, folders, text};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

macro_rules! embedded {
    ($($name:literal),* ; $ending:literal) => {
        &[$(($name, include_str!(concat!("manifests/", $name, $ending)))),*]
    };
}

/// In the order in which they are preferred as a lead.
const BUILT_IN: &[(&str, &str)] = embedded!("claude", "codex", "gemini", "opencode", "pi", "copilot", "qwen", "kimi", "vibe", "aider", "scripted"; ".toml");
const SCRIPTS: &[(&str, &str)] = embedded!("call-hook.js", "claude.js", "opencode.js", "pi.js"; "");

/// Each kind that has been read, and when the person's file for it had last been changed.
type Loaded = BTreeMap<String, (Option<SystemTime>, &'static Kind)>;
static LOADED: Mutex<Loaded> = Mutex::new(BTreeMap::new());

const COPY: &str = "ORCA_MANIFEST";

pub fn folder() -> PathBuf {
    files::xdg("XDG_CONFIG_HOME", ".config").join("orca/kinds")
}

fn own_file(name: &str) -> PathBuf {
    folder().join(format!("{name}.toml"))
}

fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, text)| *text)
}

fn own_names() -> Vec<String> {
    let files = folders::children(&folder())
        .filter_map(|file| Some(file.file_name()?.to_str()?.strip_suffix(".toml")?.to_owned()));
    let mut names: Vec<String> = files.filter(|name| !name.starts_with('.')).collect();
    names.sort();
    names
}

fn names() -> impl Iterator<Item = String> {
    BUILT_IN
        .iter()
        .map(|(name, _)| name.to_string())
        .chain(own_names().into_iter().filter(|name| built_in(name).is_none()))
}

/// The person's text over the built-in one. Tables are merged, and their screen rules come first.
fn parse(name: &str, base: Option<&str>, own: Option<&str>) -> Result<Kind> {
    let read = |text: &str| toml::from_str::<Kind>(text).map_err(|error| text::toml_mistake(text, &error));
    let mut kind = match (base, own) {
        (Some(base), Some(own)) => {
            let (mut all, rules) = (toml::from_str(base)?, read(own)?.screen);
            let mut more: serde_json::Value = toml::from_str(own)?;
            more.as_object_mut().map(|keys| keys.remove("screen"));
            merge(&mut all, more, |old, new| *old = new);
            Kind { own_screen: rules, ..serde_json::from_value(all)? }
        }
        (base, own) => read(base.or(own).unwrap_or_default())?,
    };
    kind.name = name.into();
    Ok(kind)
}

fn read(name: &str) -> Result<Kind> {
    read_from(name, &own_file(name))
}

fn read_from(name: &str, file: &Path) -> Result<Kind> {
    let text = std::fs::read_to_string(file)?;
    let kind = parse(name, built_in(name), Some(&text))?;
    match kind.mistake() {
        Some((words, problem)) => Err(text::mistake_at(&text, text.find(&words).unwrap_or(0), &problem)),
        None => Ok(kind),
    }
}

/// Copies the person's manifest into an agent's folder, for its hooks to fall back on. Gives the variable that names the copy.
pub(super) fn keep_copy(name: &str, dir: &Path) -> Result<Option<(String, String)>> {
    let copy = dir.join("kind").join(format!("{name}.toml"));
    if read(name).is_ok() {
        files::write(&copy, std::fs::read(own_file(name))?)?;
    }
    Ok(copy.exists().then(|| (COPY.into(), copy.display().to_string())))
}

fn read_copy(name: &str) -> Option<Kind> {
    let copy = PathBuf::from(crate::sys::env(COPY)?);
    read_from(name, Some(&copy).filter(|copy| copy.file_stem().is_some_and(|stem| stem == name))?).ok()
}

/// Fails, naming the file and the line, if one of the person's manifests has a mistake.
pub fn check() -> Result<()> {
    #[derive(Deserialize)]
    struct WithScreen {
        #[serde(rename = "screen")]
        _rules: Option<Rules>,
    }
    let check = |name: &String| {
        ensure!(crate::model::is_name(name), "a kind's name has only letters, digits, - and _; rename the file");
        let text = std::fs::read_to_string(own_file(name))?;
        toml::from_str::<WithScreen>(&text).map_err(|error| text::toml_mistake(&text, &error))?;
        read(name).map(drop)
    };
    own_names().iter().try_for_each(|name| check(name).with_context(|| own_file(name).display().to_string()))
}

/// While the person's file has a mistake, it is the kind as this process last read it, as its agent was started, or as it is built in.
pub fn named(name: &str) -> Option<&'static Kind> {
    let changed_at =
        crate::model::is_name(name).then(|| own_file(name).metadata().and_then(|meta| meta.modified()).ok())?;
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    let last = loaded.get(name).copied();
    if let Some((_, kind)) = last.filter(|(then, _)| *then == changed_at) {
        return Some(kind);
    }
    let keep = |kind| &*Box::leak(Box::new(kind));
    let own = changed_at.and_then(|_| read(name).ok().map(keep).or(last.map(|(_, kind)| kind)));
    let own = own.or_else(|| read_copy(name).filter(|_| changed_at.is_some() || built_in(name).is_none()).map(keep));
    let kind = own.or_else(|| parse(name, Some(built_in(name)?), None).ok().map(keep))?;
    loaded.insert(name.into(), (changed_at, kind));
    Some(kind)
}

/// Those that people can run.
pub fn all() -> Vec<&'static Kind> {
    names().filter_map(|name| named(&name)).filter(|kind| kind.is_listed).collect()
}

/// What tells a kind's processes from others. It is at the head of a manifest, and is read without the rest.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Signs {
    #[serde(skip)]
    pub name: String,
    pub commands: Vec<String>,
    pub marker: String,
    pub session_vars: Vec<String>,
    pub project_settings: Vec<String>,
}

pub fn signs() -> impl Iterator<Item = Signs> {
    let own = own_names();
    names().filter_map(move |name| match own.contains(&name) {
        true => named(&name).map(Kind::signs),
        false => {
            let head = built_in(&name)?.split(HEAD_ENDS).next()?;
            Some(Signs { name, ..toml::from_str(head).ok()? })
        }
    })
}

const HEAD_ENDS: &str = "\n\n";

/// A file of this name beside the person's manifests, or else the built-in one.
pub(super) fn script(name: &str) -> Result<String> {
    let built_in = || SCRIPTS.iter().find(|(known, _)| *known == name).map(|(_, text)| text.to_string());
    std::fs::read_to_string(folder().join(name))
        .ok()
        .or_else(built_in)
        .with_context(|| format!("there is no {name} in {}", folder().display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_manifest_parses_and_has_its_signs_at_its_head() {
        for (name, text) in BUILT_IN {
            let kind = parse(name, Some(text), None).unwrap();
            assert!(kind.screen.clone().unwrap().try_into::<Rules>().is_ok() && kind.mistake().is_none(), "{name}");
            let (head, whole): (Signs, _) =
                (toml::from_str(text.split(HEAD_ENDS).next().unwrap()).unwrap(), kind.signs());
            assert_eq!(
                (head.commands, head.marker, head.session_vars, head.project_settings),
                (whole.commands, whole.marker, whole.session_vars, whole.project_settings)
            );
        }
    }

    #[test]
    fn a_file_changes_only_what_it_names() {
        let kind =
            parse("claude", built_in("claude"), Some("\u{feff}tested = '9'\r\n[hooks]\r\nevents.New = 'stop'\r\n"))
                .unwrap();
        assert_eq!((&*kind.tested, kind.hooks.unwrap().events.len(), &*kind.marker), ("9", 9, "CLAUDE_PID"));
    }

    #[test]
    fn so_does_one_that_only_shows_when_a_text_is_filled_in() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (text, wanted) in [
            ("[launch]\nargs = ['--root', '{checkout}']", "line 2: `{checkout}` has a placeholder"),
            ("[hooks]\nevents.a = 'stop'\nentry = '[{command}'", "line 3: `[{command}` is not JSON"),
        ] {
            std::fs::write(&file, text).unwrap();
            let error = read_from("x", file.path()).err().unwrap().to_string();
            assert!(error.starts_with(wanted), "{error}");
        }
    }

    #[test]
    fn a_mistake_names_its_line() {
        for (text, wanted) in [
            ("tested = '1'\nmarkr = 'X'", "line 2: unknown field `markr`"),
            ("[launch]\n\nmodel = ['--model', '{modle}']", "line 3: there is no placeholder {modle}"),
            ("[hooks.events]\nStop = 'end'", "line 2: unknown variant `end`"),
            ("[hooks.fields]\nsesion = '/id'", "line 2: unknown variant `sesion`"),
            ("[usage]\nid = 'id'", "line 2: `id` is not a JSON pointer"),
        ] {
            for base in [None, built_in("claude")] {
                let error = parse("x", base, Some(text)).err().unwrap().to_string();
                assert!(error.starts_with(wanted), "{error}");
            }
        }
    }
}
