//! Filters and merge drivers. They are the person's commands, but they run in a folder that agents write,
//! where `./strip.sh` and `python -m strip` are an agent's code.

use super::Git;
use anyhow::{Result, bail};
use std::process::Output;
use std::sync::atomic::{AtomicBool, Ordering};

/// Programs that take no code from the folder they run in.
const HARMLESS: [&str; 4] = ["git-lfs", "git-crypt", "cat", "true"];
/// Commands that never run a driver, which saves looking them up.
const WITHOUT: &str = "config rev-parse rev-list merge-base for-each-ref symbolic-ref update-ref commit-tree log ls-files diff-tree check-attr";
const KEYS: &str = r"^(filter\..*\.(clean|smudge|process)|merge\..*\.driver|orca\.trust)$";

const REFUSAL: &str = "would run outside the sandbox; the person can allow it with: git config --add orca.trust";

static FOR_AGENTS: AtomicBool = AtomicBool::new(false);

/// Says that this process acts for agents from outside their sandboxes.
pub fn distrust() {
    FOR_AGENTS.store(true, Ordering::Relaxed);
}

/// Fails if git tried an untrusted driver. It would report a merge driver's failure as a conflict.
pub(super) fn check(output: Output) -> Result<Output> {
    match String::from_utf8_lossy(&output.stderr).lines().find(|line| line.contains(REFUSAL)) {
        Some(line) => bail!("{line}"),
        None => Ok(output),
    }
}

/// Settings that make every untrusted driver fail. Skipping one would commit what it is there to strip or encrypt.
pub(super) fn overrides(git: &Git, command: &str) -> Result<Vec<String>> {
    if !FOR_AGENTS.load(Ordering::Relaxed) || WITHOUT.split(' ').any(|name| name == command) {
        return Ok(vec![]);
    }
    let listing = git.ask(&["config", "-z", "--get-regexp", KEYS])?.unwrap_or_default();
    let entries: Vec<(&str, &str)> = listing.split('\0').filter_map(|entry| entry.split_once('\n')).collect();
    let refuse = |&(key, line): &(&str, &str)| {
        let (driver, _) = key.rsplit_once('.')?;
        let (name, program) = (driver.split_once('.')?.1, shlex::split(line).unwrap_or_default().into_iter().next());
        let harmless = program.is_some_and(|program| {
            HARMLESS
                .iter()
                .any(|known| program == *known || program.starts_with('/') && program.ends_with(&format!("/{known}")))
        });
        let why = format!("{driver} {REFUSAL} {name}");
        let refusal = format!("{key}=echo {} >&2; false", crate::sys::text::shell_word(&why));
        (!harmless && !entries.contains(&("orca.trust", name))).then(|| [refusal, format!("{driver}.required=true")])
    };
    Ok(entries.iter().filter_map(refuse).flatten().collect())
}
