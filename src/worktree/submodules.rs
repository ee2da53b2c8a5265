//! Work in submodules. Their git folders go with the worktree's, and a saved commit cannot hold them.

use super::by_products::is_litter;
use super::changes::Changes;
use crate::git::{Git, git_dir};
use crate::sys::{files, folders};
use anyhow::Result;
use std::path::{Path, PathBuf};

/// The submodules of a checkout that have anything in their folders.
fn checked_out(git: &Git) -> Result<Vec<PathBuf>> {
    let paths = git.index()?.into_iter().filter(|entry| entry.is_submodule).map(|entry| entry.path);
    Ok(paths.filter(|path| folders::children(&git.dir.join(path)).next().is_some()).collect())
}

/// The first submodule with uncommitted files, counting ignored ones if `ignored_too`.
pub fn edited(git: &Git, admin: &Path, ignored_too: bool) -> Result<Option<PathBuf>> {
    for path in checked_out(git)? {
        if !is_untouched(&git.dir.join(&path), admin, ignored_too)? {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// A repository whose git folder is not under `admin` has a config that an agent may have written, so git is
/// never run in it, and it counts as edited.
pub fn is_untouched(folder: &Path, admin: &Path, ignored_too: bool) -> Result<bool> {
    let own = git_dir(folder).unwrap_or_default();
    let git = Git::pinned(folder, &own);
    Ok(folders::within(&admin.join("modules"), &own).is_some()
        && Changes::of(&git)?.all.is_empty()
        && (!ignored_too || git.ignored()?.iter().all(|ignored| is_litter(folder, ignored.components().as_path())))
        && edited(&git, admin, ignored_too)?.is_none())
}

/// A submodule and its git folder name each other by relative paths, which break when only the repository moves.
pub fn reconnect(git: &Git, admin: &Path) -> Result<()> {
    for inner in checked_out(git)?.into_iter().filter(|path| !folders::is_behind_link(&git.dir, &path.join(".git"))) {
        let inner = git.dir.join(inner);
        let Some(former) = git_dir(&inner).filter(|former| !former.exists()) else { continue };
        let former_admin =
            former.ancestors().find(|dir| dir.parent().is_some_and(|parent| parent.ends_with("worktrees")));
        let own = former_admin.and_then(|dir| former.strip_prefix(dir).ok()).map(|rest| admin.join(rest));
        if let Some(own) = own.filter(|own| own.starts_with(admin.join("modules")) && own.join("HEAD").is_file()) {
            let (config, folder) = (own.join("config").display().to_string(), inner.display().to_string());
            Git::at(Path::new("/")).run(&["config", "--file", &config, "core.worktree", &folder])?;
            files::write(&inner.join(".git"), format!("gitdir: {}\n", own.display()))?;
            reconnect(&Git::pinned(&inner, &own), admin)?;
        }
    }
    Ok(())
}

/// Whether a path is a submodule that is still at a commit which the branch has moved on from since `start`.
/// A merge never updates one, and committing it as it stands would undo that move.
pub fn lags(git: &Git, path: &Path, start: &str) -> Result<bool> {
    let inner = git.dir.join(path);
    let Some(own) = git_dir(&inner) else { return Ok(false) };
    let Some(at) = Git::pinned(&inner, &own).ask(&["rev-parse", "--quiet", "--verify", "HEAD"])? else {
        return Ok(false);
    };
    // One that has been at the branch's commit was rolled back on purpose.
    let recorded = git.ask(&["rev-parse", "--quiet", "--verify", &format!("HEAD:{}", path.display())])?;
    let visited = Git::pinned(&inner, &own).run(&["rev-list", "--walk-reflogs", "HEAD", "--"])?;
    if visited.lines().any(|commit| Some(commit) == recorded.as_deref()) {
        return Ok(false);
    }
    let search = [
        "log",
        "-1",
        "--format=%H",
        "--no-show-signature",
        &format!("--find-object={at}"),
        &format!("{start}..HEAD"),
        "--",
    ];
    Ok(!git.run(&[&search[..], &[&path.to_string_lossy()]].concat())?.is_empty())
}

/// The first submodule, checked out or not, with a commit that neither its remote nor the main checkout has.
pub fn unpublished(admin: &Path, common: &Path) -> Result<Option<PathBuf>> {
    let folders = walkdir::WalkDir::new(admin.join("modules")).into_iter().flatten().map(|entry| entry.into_path());
    for folder in folders.filter(|folder| folder.join("HEAD").is_file() && folder.join("objects").is_dir()) {
        let twin = common.join(folder.strip_prefix(admin)?);
        let known = Git::pinned(&twin, &twin).run(&["for-each-ref", "--format=^%(objectname)"]).unwrap_or_default();
        let unique = Git::pinned(&folder, &folder).feed(
            &["rev-list", "-1", "--ignore-missing", "--stdin", "HEAD", "--all", "--not", "--remotes"],
            known.as_bytes(),
        )?;
        if !unique.is_empty() {
            return Ok(Some(folder.strip_prefix(admin.join("modules"))?.into()));
        }
    }
    Ok(None)
}
