//! Filters and merge drivers. They are the person's commands, but they run in a folder that agents write,
//! where `./strip.sh` and `python -m strip` are an agent's code. So for agents, git is told to run them
//! through `orca driver`, which puts them in the fence.

use super::Git;
use super::settings::Settings;
use super::storage::Storage;
use crate::sys::{process, text};
use anyhow::{Context, Result, bail};
use regex::{Captures, Regex};
use std::path::Path;
use std::process::{ExitStatus, Output};
use std::sync::atomic::{AtomicBool, Ordering};

/// Programs that take no code from the folder they run in.
const HARMLESS: [&str; 4] = ["git-lfs", "git-crypt", "cat", "true"];
const SHELL_OPERATORS: [char; 9] = ['|', '&', ';', '<', '>', '$', '`', '(', '\n'];
/// Commands that never run a driver, which saves looking them up.
const WITHOUT: &str = "config rev-parse rev-list merge-base for-each-ref symbolic-ref update-ref commit-tree log ls-files diff-tree check-attr cat-file";
const KEYS: &str = r"^(filter\..*\.(clean|smudge|process)|merge\..*\.driver|orca\.trust)$";

/// The letters of git's placeholders. The first three of a merge driver's are files, and `%A` takes the result.
const OF_FILTERS: &str = "f";
const OF_MERGE_DRIVERS: &str = "OABLPSXY";
const MERGED_FILES: usize = 3;

/// How the error starts when a driver could not be started.
const NOT_RUN: &str = "cannot run the driver";

static FOR_AGENTS: AtomicBool = AtomicBool::new(false);

/// Says that this process acts for agents from outside their sandboxes.
pub fn distrust() {
    FOR_AGENTS.store(true, Ordering::Relaxed);
}

pub fn is_for_agents() -> bool {
    FOR_AGENTS.load(Ordering::Relaxed)
}

/// Fails if a driver could not be started. git would report a merge driver's failure as a conflict.
pub(super) fn check(output: Output) -> Result<Output> {
    match String::from_utf8_lossy(&output.stderr).lines().find_map(|line| line.find(NOT_RUN).map(|at| &line[at..])) {
        Some(line) => bail!("{line}"),
        None => Ok(output),
    }
}

fn placeholders(key: &str) -> &'static str {
    match key.rsplit('.').next() {
        Some("driver") => OF_MERGE_DRIVERS,
        Some("process") => "",
        _ => OF_FILTERS,
    }
}

/// Settings that fence every untrusted driver. A filter that fails there fails the command, since skipping it would
/// commit what it is there to strip or encrypt.
pub(super) fn overrides(git: &Git, command: &str) -> Result<Vec<String>> {
    if !is_for_agents() || WITHOUT.split(' ').any(|name| name == command) {
        return Ok(vec![]);
    }
    let listing = git.ask(&["config", "-z", "--get-regexp", KEYS])?.unwrap_or_default();
    let entries: Vec<(&str, &str)> = listing.split('\0').filter_map(|entry| entry.split_once('\n')).collect();
    let mut settings = Vec::new();
    for &(key, line) in &entries {
        let Some((driver, (_, name))) =
            key.rsplit_once('.').and_then(|(driver, _)| Some((driver, driver.split_once('.')?)))
        else {
            continue;
        };
        let program = shlex::split(line).unwrap_or_default().into_iter().next().unwrap_or_default();
        let is_it =
            |known: &&str| program == *known || program.starts_with('/') && program.ends_with(&format!("/{known}"));
        let is_harmless = HARMLESS.iter().any(is_it) && !line.contains(SHELL_OPERATORS);
        if line.is_empty() || is_harmless || entries.contains(&("orca.trust", name)) {
            continue;
        }
        let (orca, common, letters) = (process::orca()?, git.common_dir()?, placeholders(key));
        let words = [&orca.to_string_lossy(), "driver", "--", &common.to_string_lossy(), key, line];
        let fixed = words.map(text::shell_word).join(" ");
        // git fills in no placeholder for a long-running filter.
        let fixed = if letters.is_empty() { fixed } else { fixed.replace('%', "%%") };
        settings
            .push(format!("{key}={fixed}{}", letters.chars().map(|letter| format!(" %{letter}")).collect::<String>()));
        let is_paired = |side| entries.iter().any(|(other, _)| *other == format!("{driver}.{side}"));
        if is_paired("process") || is_paired("clean") {
            settings.push(format!("{driver}.required=true"));
            settings.extend((!is_paired("process") && !is_paired("smudge")).then(|| format!("{driver}.smudge=cat")));
        }
    }
    Ok(settings)
}

/// A driver's line with its placeholders filled in, as git does it.
fn expand(line: &str, letters: &str, values: &[String]) -> Result<String> {
    let value = |found: &Captures| match letters.find(&found[1]).and_then(|at| values.get(at)) {
        Some(value) => text::shell_word(value),
        None if &found[1] == "%" && !letters.is_empty() => "%".into(),
        None => found[0].to_owned(),
    };
    Ok(Regex::new("%(.)")?.replace_all(line, value).into_owned())
}

/// `orca driver`, which git starts in a driver's place. The driver can write none of the checkout.
pub fn run_fenced(common: &Path, key: &str, line: &str, values: &[String]) -> Result<ExitStatus> {
    let run = || -> Result<ExitStatus> {
        let storage = Storage::find(common).context("the repository has moved")?;
        let mut fence = Settings::read(common)?.fence(&super::here()?, common, &storage);
        let (letters, mut given, copies) = (placeholders(key), values.to_vec(), tempfile::tempdir()?);
        if letters == OF_MERGE_DRIVERS {
            for (file, letter) in given.iter_mut().zip(letters.chars()).take(MERGED_FILES) {
                let copy = copies.path().join(letter.to_string());
                std::fs::copy(&file, &copy)?;
                *file = copy.display().to_string();
            }
            fence.writable.push(copies.path().into());
        }
        let line = expand(line, letters, &given)?;
        let status = fence.status(&["/bin/sh", "-c", &line])?;
        if let (OF_MERGE_DRIVERS, [_, merged, ..], [_, wanted, ..]) = (letters, &given[..], values) {
            anyhow::ensure!(!Path::new(merged).is_symlink(), "it left a link");
            std::io::copy(&mut crate::sys::files::open_regular(merged.as_ref())?, &mut std::fs::File::create(wanted)?)?;
        }
        Ok(status)
    };
    run().with_context(|| format!("{NOT_RUN} {key}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_file_name_stays_text_in_a_drivers_line() {
        let line = super::expand("strip %f 100%% %x", "f", &["a; $(b)".into()]).unwrap();
        assert_eq!(shlex::split(&line).unwrap(), ["strip", "a; $(b)", "100%", "%x"]);
    }
}
