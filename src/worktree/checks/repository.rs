//! The repository that commands see in a scratch tree. It borrows the real one's objects, refs and settings, so a
//! check or a hook can run any git command. It is made anew each time, and orca runs git in it only inside the fence.

use crate::sys::{files, folders};
use crate::worktree::Repo;
use crate::worktree::update::copy_index;
use anyhow::Result;
use std::path::Path;

/// The one part that is kept, since the set-up makes it.
const SUBMODULES: &str = "modules";
const BORROWED: [&str; 3] = ["info", "shallow", "git-crypt"];
const SHA_256_DIGITS: usize = 64;

/// `dir` holds the scratch tree, `tree`, and orca's index of it.
pub(super) fn remove(dir: &Path, tree: &Path) -> Result<()> {
    let own = tree.join(".git");
    if folders::is_real(&own) && folders::is_real(&own.join(SUBMODULES)) {
        folders::delete(&dir.join(SUBMODULES))?;
        folders::rename(&own.join(SUBMODULES), &dir.join(SUBMODULES))?;
    }
    Ok(folders::delete(&own)?)
}

fn quoted(path: &Path) -> String {
    format!("\"{}\"", path.display().to_string().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

pub(super) fn make(repo: &Repo, dir: &Path, tree: &Path, (branch, head): (&str, &str)) -> Result<()> {
    let own = tree.join(".git");
    let format = if head.len() == SHA_256_DIGITS { "sha256" } else { "sha1" };
    let config = format!(
        "[include]\npath = {}\n[core]\nrepositoryFormatVersion = 1\nbare = false\nsparseCheckout = false\nfsmonitor = false\n\
         [extensions]\nobjectFormat = {format}\n[gc]\nauto = 0\n[maintenance]\nauto = false\n[commit]\ngpgSign = false\n",
        quoted(&repo.common.join("config"))
    );
    let refs = repo.git.bytes(
        &["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags"],
        b"",
    )?;
    files::write(&own.join("config"), config)?;
    files::write(&own.join("packed-refs"), refs)?;
    files::write(&own.join("refs/heads").join(branch), format!("{head}\n"))?;
    files::write(&own.join("HEAD"), format!("ref: refs/heads/{branch}\n"))?;
    files::write(&own.join("objects/info/alternates"), quoted(&repo.common.join("objects")) + "\n")?;
    copy_index(dir, &own.join("index"))?;
    for name in BORROWED.into_iter().filter(|name| repo.common.join(name).exists()) {
        std::os::unix::fs::symlink(repo.common.join(name), own.join(name))?;
    }
    if folders::is_real(&dir.join(SUBMODULES)) {
        folders::rename(&dir.join(SUBMODULES), &own.join(SUBMODULES))?;
    }
    Ok(())
}
