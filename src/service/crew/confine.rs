//! Starting a worker that is to run unattended. If it cannot be confined, it is not started.

use super::binaries;
use crate::config::Program;
use crate::fence::{self, AgentsOwn, Fence};
use crate::git::{Checkout, Git};
use crate::kinds::unattended::{Bounds, IS_FENCED};
use crate::kinds::{self, Env};
use crate::model::{Agent, Role};
use crate::service::folder::Folder;
use crate::service::home::Home;
use crate::sys::files;
use anyhow::{Context, Result};
use std::path::Path;
use std::time::Duration;

const FENCE: &str = "fence.json";
/// For a hook that cannot reach the store, and must then refuse.
pub const IS_UNATTENDED: &str = "ORCA_UNATTENDED";

/// The words that run a command in an agent's fence.
pub fn fenced(home: &Home, agent: &Agent) -> Result<Vec<String>> {
    let (orca, file) = (binaries::orca(home)?, home.agent_dir(&agent.name).join(FENCE));
    Ok([&orca.to_string_lossy(), "fenced", &file.to_string_lossy(), "--"].map(String::from).into())
}

pub fn applies_to(home: &Home, agent: &Agent) -> bool {
    home.info.unattended && agent.role == Role::Worker && agent.joined.is_none()
}

/// Fails, with the reason, if a program cannot be confined here. The sandboxes that agents bring need what the fence needs.
pub fn check(name: &str, program: &Program, checkout: &Path) -> Result<()> {
    let of_kind = || program.kind.map_or(Ok(()), |kind| kind.can_be_confined(&program.profile.env, checkout));
    fence::try_out().and_then(|_| of_kind()).with_context(|| format!("{name} cannot work unattended"))
}

fn fence_around(home: &Home, agent: &Agent) -> Result<Fence> {
    if Checkout::of(&home.info.checkout).is_git {
        let repo = super::trees::repo(home)?;
        return repo.fence_for_checkout(&repo.settings()?, &agent.checkout);
    }
    let reserved = kinds::project_settings().iter().map(|name| agent.checkout.join(name)).collect();
    let around = Fence::around(&agent.checkout, &crate::git::storage::data_dir().join("cache"), Duration::MAX);
    Ok(Fence { writable: vec![agent.checkout.clone()], reserved, ..around })
}

/// Writes down its fence, and changes `env`, the team's variables, to what the agent's own process gets.
pub fn prepare(home: &Home, agent: &Agent, program: &Program, env: &mut Env) -> Result<Bounds> {
    let (dir, folder) = (home.agent_dir(&agent.name), Folder::of(home, &agent.name));
    let is_git = Checkout::of(&home.info.checkout).is_git;
    let git_folder = is_git.then(|| Git::at(&home.info.checkout).common_dir()).transpose()?;
    let (file, temporary) = (dir.join(FENCE), dir.join("tmp"));
    let bounds = Bounds { checkout: agent.checkout.clone(), git_folder, fenced: fenced(home, agent)? };
    env.insert(IS_UNATTENDED.into(), "1".into());
    if program.kind.is_some_and(|kind| !kind.needs_fence()) {
        return Ok(bounds);
    }
    files::private_dir(&temporary)?;
    // Its tools hand things to its shell there.
    env.insert("TMPDIR".into(), temporary.display().to_string());
    let variables = env.clone().into_iter().chain([(IS_FENCED.into(), "1".into())]).collect();
    let own = AgentsOwn {
        readable: vec![dir, binaries::folder(home), home.fifo()],
        writable: vec![folder.outbox(), temporary],
        variables,
    };
    let mut fence = Fence { of_agent: Some(own), ..fence_around(home, agent)? };
    // A program of no known kind is in the fence whole, and has a model to reach.
    fence.has_network |= program.kind.is_none();
    fence.visible.push(program.executable(&home.info.checkout)?);
    files::write(&file, serde_json::to_vec(&fence)?)?;
    // What runs outside the fence must find no program that was put in the checkout.
    if let Some(path) = env.get_mut("PATH") {
        let is_outside = |entry: &&str| {
            entry.starts_with('/') && !files::resolve(Path::new("/"), entry.as_ref()).starts_with(&agent.checkout)
        };
        *path = path.split(':').filter(is_outside).collect::<Vec<_>>().join(":");
    }
    Ok(bounds)
}

/// `orca fenced`: runs a command here, in the fence that `file` describes.
pub fn run(file: &Path, argv: &[String]) -> Result<std::process::ExitStatus> {
    let fence = Fence { folder: crate::git::here()?, ..files::load(file)? };
    fence.status(&argv.iter().map(String::as_str).collect::<Vec<_>>())
}
