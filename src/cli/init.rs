//! `orca init`.

use super::caller::person_only;
use super::output;
use crate::core::project::Proposal;
use crate::git::{self, Checkout, settings::Settings};
use crate::model::Error;
use crate::sys::text;
use crate::worktree::{Repo, Users};
use anyhow::{Result, bail, ensure};
use std::path::Path;

const LOG_SHOWN: usize = 3000;

/// The commands that would save it.
fn by_hand(Proposal { check, setup, includes }: &Proposal) -> String {
    let settings = [("check", check), ("setup", setup)].into_iter();
    let settings = settings
        .filter_map(|(key, line)| Some(format!("  git config orca.{key} {}", text::shell_word(line.as_ref()?))));
    let includes = includes.iter().map(|pattern| format!("  echo {} >> .worktreeinclude", text::shell_word(pattern)));
    settings.chain(includes).collect::<Vec<_>>().join("\n")
}

pub fn run(yes: bool, json: bool) -> Result<()> {
    person_only("set the check")?;
    let mut repo = Repo::open(&git::here()?, Users::new())?;
    let proposal = repo.propose()?;
    ensure!(
        proposal.check.is_some(),
        Error::not_found(
            "no tests of Cargo, npm, pnpm, Yarn, Python, Go or Make are committed at the top of this checkout",
            "set your own with `git config orca.check LINE`, and run `orca init` to try it"
        )
    );
    let say = |words: &str| {
        output::note(if json { words } else { "" });
        output::say(if json { "" } else { words })
    };
    say(&format!("Proposed:\n{}\nTrying that on the last commit, in the fence ...", by_hand(&proposal)))?;
    let verdict = repo.try_out(&proposal)?;
    if let Some(failure) = verdict.failure {
        output::note(&text::ending(&verdict.log, LOG_SHOWN));
        bail!(Error::failed(
            format!("nothing was saved, since {failure}"),
            "see that it passes in your own shell, or set other lines as above, and run `orca init` again"
        ));
    }
    say("It passed.")?;
    let is_saved = yes || output::has_terminal() && output::prompt("Save it? [y/N]")?.to_lowercase().starts_with('y');
    if is_saved {
        repo.save_proposal(&proposal)?;
    }
    say(if is_saved {
        "Saved. Only work that passes this will land."
    } else {
        "Nothing was saved; `orca init --yes` saves it."
    })?;
    let Proposal { check, setup, includes } = proposal;
    let outcome = serde_json::json!({"check": check, "setup": setup, "includes": includes, "saved": is_saved});
    if json { output::json(&outcome) } else { Ok(()) }
}

/// For a repository's first team.
pub fn mention(checkout: &Path) {
    if Checkout::of(checkout).is_git && Settings::read(checkout).is_ok_and(|settings| settings.check.is_none()) {
        output::note("nothing checks the team's work here; `orca init` sets that up");
    }
}
