//! Teams whose repository has been renamed or moved.

use super::Team;
use super::home::{Home, Spec};
use crate::git::Checkout;
use crate::worktree::{Repo, Users};
use anyhow::Result;
use std::path::{Path, PathBuf};

/// Gives the repository that holds `folder` the teams that were started in it under an earlier path.
pub fn follow(folder: &Path) -> Result<()> {
    let (here, mut homeless) = (Checkout::of(folder), Home::all());
    homeless.retain(|home| !home.info.root.exists());
    if homeless.is_empty() || !here.is_git {
        return Ok(());
    }
    let former_roots = Repo::open(folder, Users::new())?.storage().former_roots();
    homeless
        .into_iter()
        .filter(|home| former_roots.contains(&home.info.root))
        .try_for_each(|home| move_to(home, &here.root))
}

fn move_to(mut home: Home, root: &Path) -> Result<()> {
    let former = home.info.root.clone();
    let moved = |path: &Path| -> PathBuf {
        path.strip_prefix(&former).map_or(path.into(), |rest| root.join(rest).components().collect())
    };
    let team = Team::open(home.clone())?;
    for spec in home.specs() {
        team.store.change_agent(&spec.name, |agent| {
            agent.checkout = moved(&agent.checkout);
            Ok(())
        })?;
        home.save_spec(&Spec { checkout: moved(&spec.checkout), started_in: Some(spec.started_in().into()), ..spec })?;
    }
    // Last, so that an interrupted move is taken up again.
    (home.info.root, home.info.checkout) = (root.into(), moved(&home.info.checkout));
    home.save()
}
