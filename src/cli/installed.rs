//! `orca agents`: the kinds and profiles on this machine, and what each can do.

use super::output;
use crate::config::Config;
use crate::kinds;
use crate::kinds::hook::Moment;
use crate::sys::process;
use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;
use std::time::Duration;

#[derive(Serialize)]
pub struct Installed {
    pub name: String,
    kind: Option<&'static str>,
    pub installed: bool,
    pub version: Option<String>,
    pub tested: Option<&'static str>,
    pub hooks: bool,
    mid_turn: bool,
    resume: bool,
    tokens: bool,
    unattended: bool,
    pub problem: Option<String>,
}

pub fn survey(config: &Config) -> Result<Vec<Installed>> {
    let here = std::env::current_dir()?;
    let profiles =
        config.profiles.keys().map(|name| name.get_ref().as_str()).filter(|name| kinds::named(name).is_none());
    let names: Vec<&str> = kinds::all().into_iter().map(|kind| &*kind.name).chain(profiles).collect();
    let one = |name: &str| {
        let program = config.program(name)?;
        let (kind, executable) = (program.kind, program.executable(&here).ok());
        // Only a known kind is asked: another program might take --version as a job to do.
        let version = executable.as_ref().filter(|_| kind.is_some()).and_then(|path| {
            let output =
                process::run(std::process::Command::new(path).arg("--version"), b"", Duration::from_secs(60)).ok()?;
            let words = String::from_utf8_lossy(&output.stdout).into_owned();
            let version = words.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
            version.map(|version| version.trim_end_matches('.').into())
        });
        let hooks = kind.is_some_and(|kind| kind.has_hooks(&program.profile.env));
        let mid_turn = hooks && kind.is_some_and(|kind| kind.has_hook_at(Moment::AfterTool));
        let problem = program.check(&here).err().map(|error| error.to_string());
        Ok(Installed {
            name: name.into(),
            kind: kind.map(|kind| &*kind.name),
            installed: executable.is_some(),
            version,
            tested: kind.map(|kind| &*kind.tested).filter(|tested| !tested.is_empty()),
            hooks,
            mid_turn,
            resume: kind.is_some_and(|kind| kind.resumes()),
            tokens: kind.is_some_and(|kind| kind.counts_tokens()),
            unattended: kind.is_none_or(|kind| kind.unattended.is_some()),
            problem,
        })
    };
    names.into_par_iter().map(one).collect()
}

pub fn list(json: bool) -> Result<()> {
    output::list(
        json,
        &survey(&Config::load()?)?,
        ["NAME", "KIND", "INSTALLED", "VERSION", "TESTED", "HOOKS", "MID-TURN", "RESUME", "TOKENS", "UNATTENDED"],
        |row| {
            let (yes, text) = (
                |flag| if flag { "yes" } else { "no" }.to_owned(),
                |field: Option<&str>| field.unwrap_or_default().to_owned(),
            );
            [
                row.name.clone(),
                text(row.kind),
                yes(row.installed),
                text(row.version.as_deref()),
                text(row.tested),
                yes(row.hooks),
                yes(row.mid_turn),
                yes(row.resume),
                yes(row.tokens),
                yes(row.unattended),
            ]
        },
    )
}
