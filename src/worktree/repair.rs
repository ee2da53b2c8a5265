//! Mending what ties a worktree to its repository, after the repository was moved or copied, after
//! `git clean` took the links, and for trees that release 0.1 made.

use super::tree::{Stage, recorded_folder};
use super::{Repo, Tree, name_of, ports, scripts, submodules};
use crate::git::{WORKTREES, git_dir};
use crate::sys::{files, folders};
use anyhow::Result;
use std::io::Write;
use std::path::{Path, PathBuf};

const EXCLUDE_LINE: &str = "/.orca/";

enum Flaw {
    /// The tree and git's folder for it do not name each other.
    CutOffFromGit(Tree),
    NoLink(Tree),
    NoPorts(Tree),
    /// Its set-up was cut short, so nobody has been given it.
    NeverSetUp(Tree),
    StrayLink(PathBuf),
}

impl Repo {
    /// Takes the lock only if there is something to do.
    pub(super) fn mend(&self) -> Result<()> {
        if !self.has_unfinished_business() && self.flaws().is_empty() {
            return Ok(());
        }
        let lock = self.lock()?;
        let mend = |flaw| match flaw {
            Flaw::CutOffFromGit(tree) => self.reconnect(&tree),
            Flaw::NoLink(tree) => self.exclude_links().and_then(|()| self.make_link(&tree)),
            Flaw::NoPorts(tree) => Tree { port: Some(ports::claim(tree.port, &[&tree.path])?), ..tree }.write_record(),
            Flaw::NeverSetUp(tree) => self.discard(&lock, &tree),
            Flaw::StrayLink(link) => self.remove_link(&name_of(&link)),
        };
        // One that cannot be mended does not hold up the others.
        self.flaws().into_iter().map(mend).collect::<Vec<_>>().into_iter().collect()
    }

    fn flaws(&self) -> Vec<Flaw> {
        let (ready, unready): (Vec<Tree>, Vec<Tree>) =
            self.all_trees().into_iter().partition(|tree| tree.stage == Stage::Ready);
        let mut flaws = Vec::new();
        if !unready.is_empty() && !scripts::is_any_setup_running(&self.common) {
            flaws.extend(unready.into_iter().map(Flaw::NeverSetUp));
        }
        let present: Vec<Tree> = ready.into_iter().filter(Tree::is_present).collect();
        for tree in &present {
            if !is_connected(tree) {
                flaws.push(Flaw::CutOffFromGit(tree.clone()));
            }
            let link = self.link(&tree.slug);
            if self.can_hold_links() && !folders::is_same(&link, &tree.path) && (link.is_symlink() || !link.exists()) {
                flaws.push(Flaw::NoLink(tree.clone()));
            }
            if !tree.port.is_some_and(|port| ports::is_held_by(port, &tree.path)) {
                flaws.push(Flaw::NoPorts(tree.clone()));
            }
        }
        let is_stray = |link: &PathBuf| link.is_symlink() && !present.iter().any(|tree| tree.slug == name_of(link));
        let links = folders::children(&self.root.join(WORKTREES)).filter(|_| self.can_hold_links());
        flaws.extend(links.filter(is_stray).map(Flaw::StrayLink));
        flaws
    }

    fn reconnect(&self, tree: &Tree) -> Result<()> {
        // Only the tree's own record tells where a repository was that moved before it had a storage.
        if let Some(former) = recorded_folder(&tree.admin).filter(|former| tree.is_in_checkout() && !former.exists()) {
            former.ancestors().nth(3).map(|root| self.storage.note_former_root(root)).transpose()?;
        }
        submodules::reconnect(&tree.git(), &tree.admin)?;
        files::write(&tree.admin.join("gitdir"), format!("{}\n", tree.path.join(".git").display()))?;
        // Written aside, since a file that an interruption left in the tree would pass for work.
        let dot_git = self.storage.drafts().join(Self::new_draft_name());
        files::write(&dot_git, format!("gitdir: {}\n", tree.admin.display()))?;
        folders::move_file(&dot_git, &tree.path.join(".git"))
    }

    /// Whether `.orca/worktree` is, or can be, a real folder in the main checkout.
    pub(super) fn can_hold_links(&self) -> bool {
        !self.root.join(WORKTREES).ancestors().take(2).any(Path::is_symlink)
    }

    pub(super) fn make_link(&self, tree: &Tree) -> Result<()> {
        let link = self.link(&tree.slug);
        if self.can_hold_links() && (link.is_symlink() || !link.exists()) {
            folders::delete(&link)?;
            std::fs::create_dir_all(self.root.join(WORKTREES))?;
            std::os::unix::fs::symlink(&tree.path, &link)?;
        }
        Ok(())
    }

    /// `.orca` goes with the last link.
    pub(super) fn remove_link(&self, slug: &str) -> Result<()> {
        let link = self.link(slug);
        if self.can_hold_links() {
            if link.is_symlink() {
                folders::delete(&link)?;
            }
            link.ancestors().skip(1).take(2).for_each(|folder| drop(std::fs::remove_dir(folder)));
        }
        Ok(())
    }

    pub(super) fn exclude_links(&self) -> Result<()> {
        let exclude = self.common.join("info/exclude");
        if !std::fs::read_to_string(&exclude).unwrap_or_default().lines().any(|line| line == EXCLUDE_LINE) {
            std::fs::create_dir_all(self.common.join("info"))?;
            let mut file = std::fs::File::options().append(true).create(true).open(&exclude)?;
            file.write_all(format!("\n{EXCLUDE_LINE}\n").as_bytes())?;
        }
        Ok(())
    }
}

/// A `.git` folder in the file's place is somebody's repository, and is left alone.
fn is_connected(tree: &Tree) -> bool {
    let names_git = git_dir(&tree.path).is_some_and(|dir| folders::is_same(&dir, &tree.admin));
    let is_named = recorded_folder(&tree.admin).is_some_and(|folder| folders::is_same(&folder, &tree.path));
    names_git && is_named || folders::is_real(&tree.path.join(".git"))
}
