//! `orca-worktree`, also `orca worktree`.

use super::caller::{self, Caller};
use super::output;
use crate::git;
use crate::service::crew::trees;
use crate::service::request::{Edit, Job};
use crate::sys::text;
use crate::worktree::survey::Row;
use crate::worktree::{Merged, Op, Outcome, SaveRow, check_slug};
use anyhow::{Result, ensure};
use clap::Parser;
use serde_json::json;

const CONFLICTS_SHOWN: usize = 8;
const KEPT_SHOWN: usize = 5;

const EXAMPLES: &str = "Examples:
  cd \"$(orca-worktree create fix-parser)\"
  git config orca.check 'cargo test'
  orca-worktree merge fix-parser add-export
  orca-worktree clean";

/// Git worktrees that are ready at once, merge in one command, and never lose work
#[derive(Parser)]
#[command(name = "orca-worktree", version, after_help = EXAMPLES)]
pub struct Worktree {
    #[command(subcommand)]
    op: Op,
    /// Print data as JSON
    #[arg(long, global = true)]
    json: bool,
}

pub fn main() -> Result<()> {
    let Worktree { op, json } = Worktree::parse();
    run(&op, json)
}

pub fn run(op: &Op, json: bool) -> Result<()> {
    op.slugs().iter().try_for_each(|slug| check_slug(slug))?;
    if matches!(op, Op::Purge { .. }) {
        caller::person_only("delete what is saved")?;
    }
    // An agent may be in a sandbox, so the courier acts for it.
    let agent = caller::launched().map(|_| Caller::find(None)).transpose()?;
    let outcome = match &agent {
        Some(agent) => agent.ask(Job::Worktree(op.clone()))?,
        None => trees::perform(&git::here()?, op)?,
    };
    match outcome {
        Outcome::Merged(merged) => print_merged(agent.as_ref(), &merged, json),
        Outcome::Listed { saves, .. } if matches!(op, Op::List { saved: true }) => print_saves(&saves, json),
        Outcome::Listed { trees, saves } => {
            print_trees(&trees, json)?;
            if json || saves.is_empty() {
                return Ok(());
            }
            output::say("\nSaved: `orca-worktree restore SLUG` brings one back, and `purge SLUG` deletes it.")?;
            print_saves(&saves, false)
        }
        Outcome::Site { site, remarks } => {
            remarks.iter().for_each(|remark| output::note(remark));
            match json {
                true => output::json(&json!({"slug": site.slug, "path": site.link})),
                false => output::say(site.link.to_string_lossy()),
            }
        }
        Outcome::Said(words) if json => output::json(&json!({"slug": op.slugs().first(), "outcome": words})),
        Outcome::Said(words) => output::say(words),
    }
}

fn print_trees(trees: &[Row], json: bool) -> Result<()> {
    output::list(json, trees, ["SLUG", "BRANCH", "BASE", "STATE", "AHEAD", "PORT", "AGENTS", "CONFLICTS"], |row| {
        [
            row.slug.clone(),
            row.branch.clone(),
            row.base.clone(),
            if row.dirty { "dirty" } else { "clean" }.into(),
            row.ahead.to_string(),
            row.port.map(|port| port.to_string()).unwrap_or_default(),
            row.agents.join(","),
            text::some(&row.conflicts, CONFLICTS_SHOWN),
        ]
    })
}

fn print_saves(saves: &[SaveRow], json: bool) -> Result<()> {
    output::list(json, saves, ["SLUG", "SAVE", "SIZE", "WORK", "IGNORED FILES"], |row| {
        let work = if row.work { "unmerged" } else { "merged" };
        [row.slug.clone(), row.save.to_string(), text::bytes(row.bytes), work.into(), text::some(&row.kept, KEPT_SHOWN)]
    })
}

/// With one slug, the JSON is one object.
fn print_merged(agent: Option<&Caller>, merged: &[Merged], json: bool) -> Result<()> {
    let (landed, refused): (Vec<&Merged>, Vec<&Merged>) = merged.iter().partition(|one| one.landed);
    match merged {
        [only] if json => output::json(only)?,
        _ if json => output::json(&merged)?,
        _ => landed.iter().try_for_each(|one| output::say(&one.outcome))?,
    }
    refused.iter().for_each(|one| output::note(&one.outcome));
    for (agent, &id) in merged.iter().flat_map(|one| &one.tasks).filter_map(|id| Some((agent?, id))) {
        agent.ask::<()>(Edit::CollectReport { id })?;
    }
    let slugs: Vec<&str> = refused.iter().map(|one| one.slug.as_str()).collect();
    ensure!(slugs.is_empty(), "{} did not land", text::some(&slugs, 10));
    Ok(())
}
