//! Skills, completions and man pages.

use super::args::{Orca, SkillsCommand};
use super::caller;
use super::{bridge, output, worktree};
use crate::kinds;
use crate::model::Error;
use crate::service::primer::SKILLS;
use crate::sys::{files, text};
use anyhow::{Result, ensure};
use clap::CommandFactory;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// So many of the first kinds get the skills even if they are not installed.
const ALWAYS_PROVIDED: usize = 2;

/// What `skills install` has written, so that it can be undone exactly.
#[derive(Default, Serialize, Deserialize)]
struct Installed {
    /// With the digest of what each was given.
    files: BTreeMap<PathBuf, String>,
    folders: BTreeSet<PathBuf>,
}

impl Installed {
    /// Whether the file still holds what orca wrote.
    fn owns(&self, path: &Path) -> bool {
        std::fs::read(path).is_ok_and(|found| self.files.get(path) == Some(&text::sha256(found)))
    }
}

pub fn skills(command: SkillsCommand) -> Result<()> {
    let record = files::xdg("XDG_STATE_HOME", ".local/state").join("orca/installed.json");
    if let SkillsCommand::Get { name } = &command {
        let names = SKILLS.map(|(name, ..)| name).join(", ");
        let found = SKILLS.iter().find(|(known, ..)| known == name);
        return output::write(
            found
                .ok_or_else(|| Error::usage(format!("there is no skill {name}"), format!("choose one of {names}")))?
                .2
                .as_bytes(),
        );
    }
    ensure!(caller::launched().is_none(), "only the person can change what is installed; use `orca send human` to ask");
    let mut installed: Installed = if record.exists() { files::load(&record)? } else { Installed::default() };
    if matches!(command, SkillsCommand::Uninstall) {
        for path in installed.files.keys().filter(|path| path.exists()) {
            let ours = installed.owns(path);
            if ours {
                std::fs::remove_file(path)?;
            }
            output::say(format!("{} {}", if ours { "removed" } else { "kept, since it was edited:" }, path.display()))?;
        }
        // Only empty ones go.
        installed.folders.iter().rev().for_each(|folder| drop(std::fs::remove_dir(folder)));
        std::fs::remove_file(record).ok();
        return Ok(());
    }

    let (own_env, all) = (kinds::Env::new(), kinds::all());
    let wanted = all.iter().enumerate().filter(|(at, kind)| *at < ALWAYS_PROVIDED || which::which(&kind.name).is_ok());
    let folders: BTreeSet<PathBuf> = wanted
        .filter_map(|(_, kind)| kind.skill_folders(&own_env).into_iter().find(|folder| folder.is_absolute()))
        .collect();
    let skills = folders.iter().flat_map(|folder| SKILLS.map(|(_, path, text)| (folder.join(path), text.to_owned())));
    let hooks = all.iter().flat_map(|kind| kind.installs(&own_env));
    for (path, content) in skills.chain(hooks).collect::<Vec<_>>() {
        if path.symlink_metadata().is_ok() && !installed.owns(&path) {
            output::say(format!("kept your own {}", path.display()))?;
            continue;
        }
        installed.folders.extend(path.ancestors().skip(1).take_while(|folder| !folder.exists()).map(PathBuf::from));
        installed.files.insert(path.clone(), text::sha256(&content));
        files::save(&record, &installed)?;
        files::write(&path, content)?;
        output::say(format!("wrote {}", path.display()))?;
    }
    output::note("to undo this, run `orca skills uninstall`");
    Ok(())
}

fn commands() -> [clap::Command; 3] {
    [Orca::command(), bridge::Args::command(), worktree::Worktree::command()]
}

pub fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    for mut command in commands() {
        let name = command.get_name().to_owned();
        clap_complete::generate(shell, &mut command, name, &mut script);
    }
    output::write(&script)
}

pub fn man(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    commands().into_iter().try_for_each(|command| clap_mangen::generate_to(command, folder))?;
    output::say(folder.display().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The `orca` and bridge lines of code blocks, and in backticks.
    fn shown(text: &str) -> Vec<&str> {
        let is_command =
            |line: &&str| ["orca ", "orca-worktree ", "tmux-bridge "].iter().any(|start| line.starts_with(start));
        let pieces = text.split("```").enumerate().flat_map(|(index, piece)| match index % 2 {
            1 => piece.lines().flat_map(|line| line.split(" && ")).collect::<Vec<_>>(),
            _ => piece.split('`').skip(1).step_by(2).collect(),
        });
        pieces.filter(is_command).collect()
    }

    #[test]
    fn every_command_that_a_skill_shows_parses() {
        let lines: Vec<&str> = SKILLS.iter().flat_map(|(.., text)| shown(text)).collect();
        assert!(lines.len() > 40, "{lines:?}");
        for line in lines {
            let words =
                shlex::split(line).expect(line).into_iter().map(|word| if word == "ID" { "1".into() } else { word });
            let command =
                commands().into_iter().find(|command| line.split(' ').next() == Some(command.get_name())).unwrap();
            command.try_get_matches_from(words).unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }
}
