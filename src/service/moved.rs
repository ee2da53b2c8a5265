//! Teams whose repository has been renamed or moved.

use super::Team;
use super::folder::Folder;
use super::home::Home;
use crate::git::Checkout;
use crate::model::Agent;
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
        .try_for_each(|home| move_to(Team::open(home)?, &here.root))
}

fn move_to(mut team: Team, root: &Path) -> Result<()> {
    let former = team.home.info.root.clone();
    let moved = |path: &Path| -> PathBuf {
        path.strip_prefix(&former).map_or(path.into(), |rest| root.join(rest).components().collect())
    };
    for agent in team.store.agents()? {
        let agent = Agent { checkout: moved(&agent.checkout), started_in: Some(agent.started_in().into()), ..agent };
        team.write(|cx| cx.tx.put_agent(&agent))?;
        Folder::of(&team.home, &agent.name).describe(&agent)?;
    }
    // Last, so that an interrupted move is taken up again.
    let info = &mut team.home.info;
    (info.root, info.checkout) = (root.into(), moved(&info.checkout));
    team.home.save()
}
